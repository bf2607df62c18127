//! Why a call has not been cleared to run.

use std::sync::Arc;

use crate::core::policy::snapshot::PolicySnapshot;
use crate::gateway::denial::UnrecordedRefusal;
use crate::ledger::{NotRecorded, Transaction};
use crate::policy::{Denial, Hold, Resumption};
use crate::refusal::Refusal;

/// Each decision comes with the transaction in which it was made, and must be recorded.
pub(in crate::gateway) enum Stop {
    Refused(Box<(UnrecordedRefusal, Transaction)>),
    Held(Box<Hold>, Box<Transaction>),
    RefusedByApprover(Box<Resumption>, Arc<PolicySnapshot>),
    NotRecorded(NotRecorded),
}

impl Stop {
    pub fn denied(denial: Denial, transaction: Transaction) -> Self {
        match denial {
            Denial::Held(hold) => Self::Held(hold, Box::new(transaction)),
            Denial::Refused { resumption, policy } => Self::RefusedByApprover(resumption, policy),
            denial => Self::refused(denial.into(), transaction),
        }
    }

    pub fn refused(refused: UnrecordedRefusal, transaction: Transaction) -> Self {
        Self::Refused(Box::new((refused, transaction)))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::refused(refusal.into(), Transaction::without_history())
    }
}

impl From<NotRecorded> for Stop {
    fn from(cause: NotRecorded) -> Self {
        Self::NotRecorded(cause)
    }
}
