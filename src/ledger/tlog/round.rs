//! One round of `checkpoint`: grow the tree, sign it, ask every witness, and keep what has a quorum.

use std::sync::Arc;

use ed25519_dalek::SigningKey;
use futures_util::future::join_all;
use time::UtcDateTime;

use super::checkpoints::{self, KeptCheckpoint};
use super::signing::{checkpoint_text, log_line, signed_note};
use super::state::Log;
use super::witness::{Cosignature, Request, WitnessError};
use crate::core::bundle::signature::key_name;
use crate::core::error::{Error, Result};
use crate::core::timestamp::Timestamp;
use crate::core::tlog::checkpoint::Checkpoint;
use crate::core::tlog::note::NoteKey;
use crate::core::tlog::trust::{Member, Quorum, Trust, Witness};
use crate::core::verify::quorums::{CLOCK_SLACK, seconds_up};
use crate::ledger::blocks::BlockIndex;
use crate::ledger::scan::Scan;
use crate::ledger::store::{Lock, Store};

pub struct Checkpointer {
    store: Arc<dyn Store>,
    key: SigningKey,
    /// The trust file's entry for that key. Its name is the origin.
    log_key: NoteKey,
    trust: Trust,
}

#[derive(Default)]
pub struct Round {
    pub origin: String,
    /// With 0, there was nothing to sign.
    pub size: u64,
    pub root: String,
    pub note: String,
    pub has_a_quorum: bool,
    pub cosigned: Vec<String>,
    pub failed: Vec<(String, WitnessError)>,
    pub warnings: Vec<String>,
}

impl Round {
    pub fn is_contradicted(&self) -> bool {
        self.failed.iter().any(|(_, error)| error.is_a_contradiction())
    }
}

impl Checkpointer {
    pub fn new(store: Arc<dyn Store>, key: SigningKey, trust: Trust) -> Result<Self> {
        let public = key.verifying_key();
        let Some(log_key) = trust.logs.iter().find(|log| log.key == public).cloned() else {
            let origin = trust.logs.first().map_or("ORIGIN", |log| &log.name);
            let help = format!("if it is the right key, add the line `{}`", log_line(origin, public));
            return Err(Error::new("no `log` line of the trust file has the key that --sign-key names").help(help));
        };
        Ok(Self {
            store,
            key,
            log_key,
            trust,
        })
    }

    /// It works on files without yielding, so it needs a thread of its own.
    pub async fn round(&self) -> Result<Round> {
        let store = &*self.store;
        // Nothing is made beside a ledger that is not there.
        if Log::open(store)?.head.size == 0 {
            store.read()?;
        }
        // Without the lock, a witness could hear of a later tree first, and this one would look cut.
        let lock = store.lock(Lock::Tree)?;
        let mut log = Log::open(store)?;
        let head_before = log.head.clone();
        let tree = log.grow()?;
        let mut round = Round {
            origin: self.log_key.name.clone(),
            size: tree.size(),
            root: log.head.root.clone(),
            ..Round::default()
        };
        if round.size == 0 {
            return Ok(round);
        }

        let text = checkpoint_text(&self.log_key, round.size, &round.root);
        round.note = signed_note(&text, &self.log_key, &self.key);
        let request = Request {
            tree: &tree,
            text: &text,
            note: &round.note,
        };
        let known_size = |witness| log.head.cosigned.get(&self.name_of(witness)).copied().unwrap_or(0);
        let answers = join_all(
            self.witnesses()
                .map(|it| request.send(it, known_size(it).min(round.size))),
        )
        .await;
        for (witness, answer) in self.witnesses().zip(answers) {
            match answer {
                Ok(cosignature) => self.take(witness, &cosignature, &mut log, &mut round),
                Err(error) => round.failed.push((witness.name.clone(), error)),
            }
        }

        if round.is_contradicted() && round.cosigned.is_empty() {
            // The new leaves are not the log's, and must not stand in the way once the true ledger is back.
            log.head = head_before;
        } else if let Some(quorum) = self.quorum_of(&round.note) {
            self.keep(&round, quorum, &mut log)?;
            round.has_a_quorum = true;
        }
        log.save()?;
        drop(lock);
        // A receipt, or an export of the last records, will want the index.
        BlockIndex::current(store, &mut Scan::new(store.read()?))?;
        Ok(round)
    }

    fn witnesses(&self) -> impl Iterator<Item = &Witness> {
        self.trust.members.iter().filter_map(|member| match member {
            Member::Witness(witness) => Some(&**witness),
            Member::Group { .. } => None,
        })
    }

    /// What the log's head calls a witness of this origin.
    fn name_of(&self, witness: &Witness) -> String {
        format!("{} {}", self.log_key.name, key_name(&witness.key.key))
    }

    fn take(&self, witness: &Witness, cosignature: &Cosignature, log: &mut Log<'_>, round: &mut Round) {
        let name = &witness.name;
        let cosigned_before = log.head.cosigned.insert(self.name_of(witness), round.size);
        if let Some(size) = cosigned_before.filter(|size| *size > cosignature.old_size) {
            round.warnings.push(format!(
                "the witness `{name}` had cosigned {size} records and knew of only {}, so it has lost its state",
                cosignature.old_size
            ));
        }
        if (cosignature.time - UtcDateTime::now()).abs() > CLOCK_SLACK {
            let time = Timestamp::new(cosignature.time);
            round.warnings.push(format!(
                "the witness `{name}` says that it is {time}, so its clock or this one is wrong, and `verify` may fail"
            ));
        }
        round.note += &cosignature.line;
        round.cosigned.push(name.clone());
    }

    /// It is worked out as the verifier will.
    fn quorum_of(&self, note: &str) -> Option<Quorum> {
        self.trust.check(&Checkpoint::parse(note)?).ok()?.quorum
    }

    fn keep(&self, round: &Round, quorum: Quorum, log: &mut Log<'_>) -> Result<()> {
        let checkpoint = KeptCheckpoint {
            size: round.size,
            witnesses: round.cosigned.clone(),
            quorum_at: match quorum {
                Quorum::Reached(span) => Some(Timestamp::new(span.first)),
                Quorum::NotAskedFor => None,
            },
            note: round.note.clone(),
        };
        if round.size > log.witnessed_size() {
            let oldest = Scan::new(self.store.read()?).skip_to(log.witnessed_size())?;
            let times = checkpoint.quorum_at.as_ref().zip(oldest);
            let delay = times.map(|(quorum, oldest)| seconds_up(quorum.time() - oldest.timestamp.time()));
            log.head.max_delay_seconds = log.head.max_delay_seconds.max(delay);
            checkpoints::keep(&*self.store, &checkpoint)?;
        }
        log.head.latest = Some(checkpoint);
        Ok(())
    }
}
