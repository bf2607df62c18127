//! One decision, from the moment at which it is made until it is on record.

use std::sync::Arc;

use super::history::HistoryTurn;
use super::sequencer::{DecisionWork, Position};
use crate::clock;
use crate::core::history::totals::History;
use crate::core::json::JsonBuf;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::Decision;
use crate::core::timestamp::Timestamp;
use crate::policy::ShadowDecision;

/// Under a policy with tallies, it holds the store's turn, so it must be recorded or dropped without waiting for anything.
/// Under any other it holds nothing.
pub struct Transaction {
    now: Timestamp,
    turn: Option<HistoryTurn>,
    shadow: Option<(JsonBuf, Arc<PolicySnapshot>)>,
}

impl Transaction {
    pub fn without_history() -> Self {
        Self {
            now: clock::now(),
            turn: None,
            shadow: None,
        }
    }

    pub(super) fn in_turn(turn: HistoryTurn) -> Self {
        Self {
            now: turn.now.clone(),
            turn: Some(turn),
            shadow: None,
        }
    }

    pub fn now(&self) -> &Timestamp {
        &self.now
    }

    pub fn history(&self) -> Option<&History> {
        self.turn.as_ref().map(|turn| turn.follower().history())
    }

    pub fn shadow_history(&self) -> Option<&History> {
        self.turn.as_ref().map(|turn| turn.follower().shadow_history())
    }

    /// Makes the record say what the shadow `policy` would have decided.
    pub fn add_shadow(&mut self, decision: &ShadowDecision, policy: Arc<PolicySnapshot>) {
        self.shadow = Some((JsonBuf::of(decision), policy));
    }

    /// The work that puts `decision` on record, and the turn in which that must be done, if it must be done in this one.
    pub(super) fn into_work(
        self,
        decision: Decision,
        policy: Option<Arc<PolicySnapshot>>,
        run: Option<Position>,
    ) -> (DecisionWork, Option<HistoryTurn>) {
        let (shadow, shadow_policy) = self.shadow.unzip();
        let work = DecisionWork {
            decision: Box::new(Decision { shadow, ..decision }),
            policies: [policy, shadow_policy],
            run,
        };
        (work, self.turn)
    }
}
