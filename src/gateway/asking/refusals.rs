//! What a caller is told about a held call that does not run.

use crate::core::approval::requests::{HeldRequest, refusals};
use crate::core::timestamp::Timestamp;
use crate::policy::SignedAnswer;
use crate::refusal::{Code, Hint, Refusal, RequestRef};

/// `held`, as a caller is told it while `request` has no answer.
pub fn pending(held: Refusal, request: &HeldRequest) -> Refusal {
    let expires = Timestamp::new(request.lapses);
    let cause = format!(
        "{} Request {} is open until {expires}. Tell the user, and send the same call again, with the same arguments, once a \
         person has answered.",
        held.cause, request.id
    );
    Refusal {
        cause,
        approval: Some(Box::new(RequestRef {
            id: request.id,
            expires,
        })),
        ..held
    }
}

pub fn used_by_another(request: &HeldRequest, seq: u64) -> Refusal {
    let cause = format!(
        "An identical call has used the approval of request {}, and was allowed in record {seq}. Check what that call did. \
         Sending this one again asks for a new approval.",
        request.id
    );
    Refusal {
        approval: Some(Box::new(RequestRef {
            id: request.id,
            expires: Timestamp::new(request.lapses),
        })),
        ..Refusal::not_sent(Code::ApprovalRequired, cause)
    }
}

pub fn erased() -> Refusal {
    Refusal::not_sent(
        Code::ApprovalRefused,
        "An operator has erased the call, which ends its request.",
    )
}

pub fn keeps_changing() -> Refusal {
    Refusal {
        hint: Some(Hint::Retry),
        ..Refusal::not_sent(
            Code::Unavailable,
            "The call, its tool or its request kept changing while it was held.",
        )
    }
}

/// For the wording of a refusal that another call has recorded, and whose signature that call has checked.
pub fn last_refusal(request: &HeldRequest) -> Option<SignedAnswer> {
    let (seq, refusal) = refusals(&request.answers).last()?;
    Some(SignedAnswer::new(seq, refusal))
}
