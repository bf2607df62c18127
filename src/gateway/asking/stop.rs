//! Why a call has not been cleared to run.

use std::sync::Arc;

use crate::core::policy::snapshot::PolicySnapshot;
use crate::gateway::denial::UnrecordedRefusal;
use crate::ledger::NotRecorded;
use crate::policy::{Denial, Hold, Resumption};
use crate::refusal::Refusal;

pub(in crate::gateway) enum Stop {
    Refused(UnrecordedRefusal),
    Held(Box<Hold>),
    RefusedByApprover(Box<Resumption>, Arc<PolicySnapshot>),
    NotRecorded(NotRecorded),
}

impl From<Denial> for Stop {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Held(hold) => Self::Held(hold),
            Denial::Refused { resumption, policy } => Self::RefusedByApprover(resumption, policy),
            denial => Self::Refused(denial.into()),
        }
    }
}

impl From<UnrecordedRefusal> for Stop {
    fn from(refused: UnrecordedRefusal) -> Self {
        Self::Refused(refused)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl From<NotRecorded> for Stop {
    fn from(cause: NotRecorded) -> Self {
        Self::NotRecorded(cause)
    }
}
