//! Giving a ledger's lines to a [`History`]. Only the fields that it needs are read, and no hash is worked out again.

use std::collections::HashMap;

use time::UtcDateTime;

use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::core::history::amount::Additions;
use crate::core::history::tallies::{self, Definitions, TALLIES_FILE};
use crate::core::history::totals::{History, millis};
use crate::core::json::Json;
use crate::core::policy::request::time_of;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Record, RecordType};
use crate::core::timestamp::Timestamp;
use crate::ledger::policies::kept_policies;
use crate::ledger::store::{Reader, Store, start_of};
use crate::policy::ShadowDecision;

#[derive(Default)]
pub struct Fold {
    pub head: ChainHead,
    /// The tallies of each policy that has any.
    pub definitions: HashMap<Digest, Definitions>,
    pub enforced: History,
    pub shadow: History,
    /// The time of the first record after the last one that was missing or unreadable.
    pub damaged_at: Option<Timestamp>,
    /// Whether such a record has been met, and none after it yet.
    pub is_in_damage: bool,
    /// The `seq` of the last `recovery` record that has told of lost records.
    pub last_loss: Option<u64>,
}

impl Fold {
    /// One that is ready for the first record of `reader`. No call that has been pruned still counts.
    pub fn at_the_start(store: &dyn Store, reader: &dyn Reader) -> Result<Self> {
        let mut fold = Self {
            head: start_of(reader),
            ..Self::default()
        };
        for snapshot in kept_policies(store, reader)? {
            fold.define(&snapshot);
        }
        Ok(fold)
    }

    pub fn take(&mut self, line: Json<'_>) {
        if self.try_take(line).is_none() {
            self.is_in_damage = true;
        }
    }

    /// `None` if the line may hide an addition.
    fn try_take(&mut self, line: Json<'_>) -> Option<()> {
        let [
            seq,
            hash,
            prev,
            timestamp,
            r#type,
            request,
            principal,
            policy,
            tallies,
            shadow,
        ] = line.pick([
            "seq",
            "hash",
            "prev",
            "timestamp",
            "type",
            "request",
            "principal",
            "policy",
            "tallies",
            "shadow",
        ]);
        let stamped = || Timestamp::parse(&timestamp?.as_str()?);
        if self.is_in_damage || prev?.as_str()? != self.head.hash.as_str() {
            self.damaged_at = Some(stamped()?);
            self.is_in_damage = false;
        }
        self.head = ChainHead {
            next_seq: (seq?.as_number()? as u64).saturating_add(1),
            hash: Digest::stated(hash?.as_str()?),
        };
        match RecordType::read(r#type) {
            Ok(RecordType::Decision) => {}
            Ok(RecordType::Policy) => return self.take_policy(line),
            Ok(RecordType::Recovery) => {
                if line.get("lastSeq").is_some() {
                    self.last_loss = Some(self.head.next_seq - 1);
                }
                return Some(());
            }
            Ok(RecordType::Outcome | RecordType::Approval | RecordType::Erasure) | Err(_) => return Some(()),
        }
        if self.definitions.is_empty() && tallies.is_none() {
            return Some(());
        }
        if let Some(request) = request {
            let now = time_of(request.get("context")?)?;
            self.enforced.advance(now);
            self.shadow.advance(now);
            if let Some(additions) = tallies {
                let definitions = self.definitions.get(&Digest::stated(policy?.as_str()?))?;
                let additions: Additions = additions.to().ok()?;
                self.enforced.add(definitions, &principal?.as_str()?, now, &additions);
            }
        }
        if let Some(shadow) = shadow {
            // A shadow decides nothing, so a fault in one is no damage.
            self.take_shadow(shadow, principal, stamped().map(|it| it.time()));
        }
        Some(())
    }

    fn take_policy(&mut self, line: Json<'_>) -> Option<()> {
        if line.follow(&["sources", TALLIES_FILE]).is_some()
            && let Record::Policy(snapshot) = Record::read(RecordType::Policy, line).ok()?
        {
            self.define(&snapshot);
        }
        Some(())
    }

    fn define(&mut self, snapshot: &PolicySnapshot) {
        if let Ok(Some(definitions)) = tallies::definitions(&snapshot.sources) {
            self.definitions.insert(snapshot.digest.clone(), definitions);
        }
    }

    /// Forgets the calls that it has taken in, and says whether one of them still counts at the time `now`.
    pub fn drain_counts_any_call(&mut self, now: UtcDateTime) -> bool {
        let histories = [std::mem::take(&mut self.enforced), std::mem::take(&mut self.shadow)];
        let mut series = histories.iter().flat_map(|history| history.series.values());
        series.any(|series| series.units_at(millis(now)) > 0)
    }

    fn take_shadow(&mut self, shadow: Json<'_>, principal: Option<Json<'_>>, now: Option<UtcDateTime>) -> Option<()> {
        let shadow: ShadowDecision = shadow.to().ok()?;
        self.shadow.add(
            self.definitions.get(&shadow.policy)?,
            &principal?.as_str()?,
            now?,
            &shadow.tallies,
        );
        Some(())
    }
}
