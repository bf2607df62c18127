//! Putting policy's denials into words for the caller.

use crate::core::history::tallies::{AdditionError, Per};
use crate::core::json::JsonBuf;
use crate::core::limits::KIB;
use crate::core::policy::entities::Target;
use crate::core::text::{cut, quoted};
use crate::core::timestamp::Timestamp;
use crate::limits::POLICY_ARGS_BYTES;
use crate::policy::{
    ArgumentError, Denial, DenialCause, Evaluation, Explanation, Hold, MissingArguments, NotHeld, PermitInReach,
    SignedAnswer, TallyError, TallyUsage,
};
use crate::refusal::{Code, Refusal};

/// A refusal that has yet to be recorded.
#[derive(Debug)]
pub struct UnrecordedRefusal {
    pub refusal: Refusal,
    /// What Cedar was asked, if it came to that.
    pub evaluation: Option<Box<Evaluation>>,
}

impl From<Refusal> for UnrecordedRefusal {
    fn from(refusal: Refusal) -> Self {
        Self {
            refusal,
            evaluation: None,
        }
    }
}

impl From<Denial> for UnrecordedRefusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::ByPolicy {
                evaluation,
                explanation,
            } => Self {
                refusal: Refusal::from(*explanation),
                evaluation: Some(evaluation),
            },
            Denial::Held(hold) => Self {
                refusal: held(&hold),
                evaluation: Some(Box::new(hold.evaluation)),
            },
            Denial::Refused { resumption, .. } => refused_by(resumption.answer.as_ref()).into(),
            Denial::Arguments(error) => Refusal::from(error).into(),
            Denial::Tally(TallyError::Addition(error @ AdditionError::NoAmount { .. })) => {
                Refusal::invalid_arguments(format!("Give an amount of 0 or more: {error}.")).into()
            }
            Denial::Tally(error) => Refusal::not_sent(
                Code::PolicyError,
                format!("The request could not be put to policy: {error}."),
            )
            .into(),
            Denial::NotTurnedOn(tool) => {
                let cause = format!(
                    r#"The server has no `{}` under this policy folder. It gains that with "{}": true in servers.json."#,
                    tool.name(),
                    tool.key()
                );
                Refusal::not_sent(Code::UnknownTool, cause).into()
            }
            Denial::Unevaluable(error) => Refusal::not_sent(
                Code::PolicyError,
                format!("The request could not be put to policy: {error}."),
            )
            .into(),
        }
    }
}

/// How many approvers are named.
const APPROVERS_NAMED: usize = 10;

/// What the record of a held call says.
pub(super) fn held(hold: &Hold) -> Refusal {
    let needs = &hold.needs;
    let mut approvers = quoted(needs.approvers.iter().take(APPROVERS_NAMED));
    if needs.approvers.len() > APPROVERS_NAMED {
        approvers += " and others";
    }
    if needs.approvers.len() > 1 {
        approvers = format!("one of {approvers}");
    }
    let wanted = match (needs.confirmation, needs.approvers.is_empty()) {
        (_, true) => "the user's confirmation".to_owned(),
        (false, false) => format!("the approval of {approvers}"),
        (true, false) => format!("the user's confirmation and the approval of {approvers}"),
    };
    let policies = cut(&quoted(&needs.policies), 1000).into_owned();
    let cause = format!(
        "The policy {policies} holds {} for {wanted}.",
        describe_target(&hold.target)
    );
    Refusal {
        policies: needs.policies.clone(),
        ..Refusal::not_sent(Code::ApprovalRequired, cause)
    }
}

/// With no `answer`, it was the caller's own user who did not accept.
pub(super) fn refused_by(answer: Option<&SignedAnswer>) -> Refusal {
    let what_happened = match answer {
        None => "The user did not confirm the call.".to_owned(),
        Some(SignedAnswer {
            approver, note: None, ..
        }) => format!("`{approver}` refused the call."),
        Some(SignedAnswer {
            approver,
            note: Some(note),
            ..
        }) => format!(
            "`{approver}` refused the call, with the note {}.",
            JsonBuf::of(note).text()
        ),
    };
    let cause = format!("{what_happened} Do not send it again unless the user asks for that.");
    Refusal::not_sent(Code::ApprovalRefused, cause)
}

impl From<ArgumentError> for Refusal {
    fn from(error: ArgumentError) -> Self {
        let read_by_policy = |why: String| Self::invalid_arguments(format!("Policy reads this argument: {why}."));
        match error {
            ArgumentError::NotAnObject => Self::invalid_arguments("The arguments must be a JSON object."),
            ArgumentError::DuplicateKey(key) => {
                Self::invalid_arguments(format!("The key `{key}` appears twice in one object; give it once."))
            }
            ArgumentError::TooLarge => {
                let limit = POLICY_ARGS_BYTES / KIB;
                let cause = format!("The arguments that policy reads are over the limit of {limit} KiB; shorten them.");
                Self::not_sent(Code::TooLarge, cause)
            }
            ArgumentError::WrongCase(error) => read_by_policy(error.to_string()),
            ArgumentError::NotAParameter(name) => {
                read_by_policy(format!("`{name}` is not a parameter of the tool, so leave it out"))
            }
            ArgumentError::HoldsCredential(name) => {
                read_by_policy(format!("`{name}` holds a credential, so remove that from it"))
            }
            ArgumentError::WrongValue { name, fault } => read_by_policy(format!("`{name}` {fault}")),
        }
    }
}

impl From<Explanation> for Refusal {
    fn from(explanation: Explanation) -> Self {
        let code = match explanation.cause {
            DenialCause::EvaluationError => Code::PolicyError,
            _ => Code::Denied,
        };
        let mut cause = cut(&describe_cause(&explanation), 2000).into_owned();
        if let Some(usage) = &explanation.usage {
            cause += " ";
            cause += &cut(&describe_usage(usage), 1000);
        }
        if let Some(missing) = &explanation.missing {
            cause += " ";
            cause += &cut(&describe_missing(missing), 1000);
        }
        Self {
            policies: explanation.policies,
            ..Self::not_sent(code, cause)
        }
    }
}

fn describe_target(target: &Target) -> String {
    match target {
        Target::Call { tool, .. } => format!("`{}/{}`", tool.server, tool.name),
        Target::Run(method) => format!("the Method `{}`", method.name),
    }
}

fn describe_cause(explanation: &Explanation) -> String {
    let what = describe_target(&explanation.target);
    match explanation.not_held {
        None => describe_denial(explanation, &what),
        Some(NotHeld::ClientCannotConfirm) => format!(
            "Policy allows {what} only if the user confirms it, and this client cannot ask: it has no form elicitation, or \
             no terminal. Use a client that has, or `metamcp call` in a terminal."
        ),
        Some(NotHeld::IsStep) => format!(
            "Policy allows {what} only with a person's yes, and a step of a Method cannot wait for one. Call the tool \
             directly, or have a reviewer ask at the Method's run instead."
        ),
        Some(NotHeld::HoldsCredential) => format!(
            "Policy allows {what} only with a person's yes, and a call whose arguments hold a credential is never shown \
             to a person. Remove the credential."
        ),
        Some(NotHeld::NoApprover) => format!(
            "{} A policy here asks for an approval, and nobody in approvers.json could give one that allows this call.",
            describe_denial(explanation, &what)
        ),
    }
}

fn describe_denial(explanation: &Explanation, what: &str) -> String {
    let policies = quoted(&explanation.policies);
    let not_permitted = format!(
        "No policy permits {what} for `{}` as it was asked.",
        explanation.principal
    );
    match &explanation.cause {
        DenialCause::EvaluationError => format!(
            "The policy {policies} failed to evaluate for {what}, and any failure denies. A reviewer must correct it."
        ),
        DenialCause::Forbidden { reasons } if reasons.is_empty() && explanation.usage.is_some() => {
            format!("The policy {policies} forbids {what}.")
        }
        DenialCause::Forbidden { reasons } if reasons.iter().all(String::is_empty) => {
            format!("The policy {policies} forbids {what}. Only a reviewer can change that.")
        }
        DenialCause::Forbidden { reasons } => format!("The policy {policies} forbids {what}. {}", reasons.join(" ")),
        DenialCause::PermitsNotMet(permits) => {
            let permits = permits.iter().map(describe_permit).collect::<Vec<_>>().join(" or ");
            format!("{not_permitted} With other arguments or at another time, it may be permitted by {permits}.")
        }
        DenialCause::NeedsAllowWrites => {
            format!("{not_permitted} It needs a gateway that was started with --allow-writes.")
        }
        DenialCause::NeedsSandbox => {
            format!("{not_permitted} Its server needs a sandbox in the config, or one that leaves less open.")
        }
        DenialCause::NoPermit => format!("{not_permitted} A reviewer would have to add a permit to the policy folder."),
    }
}

fn describe_usage(usage: &TallyUsage) -> String {
    let used = usage.used.iter().map(|tally| {
        let whose = match tally.per {
            Per::Principal => "this caller",
            Per::All => "all callers",
        };
        format!(
            "The tally `{}` stands at {} for {whose} in the last {}.",
            tally.name,
            tally.before.plain(),
            tally.window
        )
    });
    let room = usage
        .room_at
        .map(|time| format!("There is room for this call again at {}.", Timestamp::new(time)));
    used.chain(room).collect::<Vec<_>>().join(" ")
}

fn describe_permit(permit: &PermitInReach) -> String {
    match &permit.reason {
        Some(reason) => format!("`{}` ({})", permit.name, reason.trim_end_matches('.')),
        None => format!("`{}`", permit.name),
    }
}

fn describe_missing(missing: &MissingArguments) -> String {
    match missing {
        MissingArguments::RequiredByTool { required, missing } => {
            format!(
                "The tool requires {}, and the call lacks {}.",
                quoted(required),
                quoted(missing)
            )
        }
        MissingArguments::ReadByPolicy(names) => format!("Policy reads {}, which the call lacks.", quoted(names)),
    }
}
