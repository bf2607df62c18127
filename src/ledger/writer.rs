//! Recording decisions and outcomes. This file alone can make a [`Recorded`].

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::RecordType;
use super::entry::{Attempt, Decision, Ending, Outcome, Subject};
use super::file::{LedgerFile, Lock};
use super::sync::Syncer;
use crate::policy::{Call, Denial, Effect, Grounds, Permit};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

/// Another process holds the lock for microseconds, unless it has been suspended.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Settings {
    pub path: PathBuf,
    /// Sync every decision before anything follows from it.
    pub sync_always: bool,
    pub record_args: bool,
    pub masker: Masker,
}

pub struct Ledger {
    settings: Settings,
    instance: String,
    file: Mutex<LedgerFile>,
    syncer: Syncer,
}

/// Where a decision stands in the ledger.
#[derive(Debug, Clone)]
pub struct Receipt {
    pub seq: u64,
    pub hash: String,
    epoch: u64,
    subject: Subject,
}

/// Proof that a [`Permit`] is in the ledger, and on disk unless its tool only reads. Sending the call uses it up.
#[derive(Debug)]
#[must_use]
pub struct Recorded(Permit);

impl Recorded {
    pub fn call(&self) -> &Call {
        self.0.call()
    }
}

impl Ledger {
    /// Touches nothing until the first record or [`Self::check`].
    pub fn new(settings: Settings) -> Self {
        let instance = format!("{:016x}", getrandom::u64().unwrap_or_else(|_| std::process::id().into()));
        Self { file: Mutex::new(LedgerFile::new(settings.path.clone())), settings, instance, syncer: Syncer::default() }
    }

    /// Records the decision that `permit` stands for. The record names the permit's own call, whatever `attempt` says.
    pub async fn record(&self, attempt: Attempt<'_>, permit: Permit) -> Result<(Recorded, Receipt), Refusal> {
        let Call { server, tool, args, .. } = permit.call();
        let attempt = Attempt { server: Some(server), child_tool: Some(tool), args: Some(args), ..attempt };
        let receipt = self.decision(attempt, Some(permit.grounds()), None).await?;
        if permit.effect() != Effect::Read && !self.settings.sync_always {
            self.flush().await?;
        }
        Ok((Recorded(permit), receipt))
    }

    /// Records that a Method may start or, with no grounds, that a server may be listed. It lets no call through.
    pub async fn record_start(&self, attempt: Attempt<'_>, grounds: Option<&Grounds>) -> Result<Receipt, Refusal> {
        self.decision(attempt, grounds, None).await
    }

    pub async fn record_denial(&self, attempt: Attempt<'_>, denial: &Denial) -> Result<Receipt, Refusal> {
        self.decision(attempt, denial.grounds.as_deref(), Some(&denial.refusal)).await
    }

    /// The call has run, so its caller gets the result even if this fails. The decision then stays open.
    pub async fn record_outcome(&self, receipt: &Receipt, ending: Ending<'_>) {
        #[derive(Serialize)]
        #[serde(untagged, rename_all_fields = "camelCase")]
        enum Body<'a> {
            Outcome {
                call: u64,
                #[serde(flatten)]
                outcome: &'a Outcome<'a>,
            },
            /// `call` would point at a stranger in the new file.
            Orphan {
                reason: &'a str,
                decision_hash: &'a str,
                #[serde(flatten)]
                outcome: &'a Outcome<'a>,
            },
        }
        let outcome = &Outcome::new(&self.settings, &receipt.subject, &ending);
        let written = self.locked(|file, lock| match file.epoch == receipt.epoch {
            true => file.append(lock, RecordType::Outcome, &Body::Outcome { call: receipt.seq, outcome }),
            false => file.append(
                lock,
                RecordType::Recovery,
                &Body::Orphan { reason: "orphan_outcome", decision_hash: &receipt.hash, outcome },
            ),
        });
        if let Err(cause) = written.await {
            tracing::error!("the outcome of decision {} could not be recorded: {cause}", receipt.seq);
        }
    }

    /// Opens and repairs the ledger, and says whether it can be written to.
    pub async fn check(&self) -> Result<(), Refusal> {
        self.locked(LedgerFile::check_room).await.map_err(|cause| self.unavailable(&cause))
    }

    /// Waits until every record is on disk.
    pub async fn flush(&self) -> Result<(), Refusal> {
        self.syncer.synced().await.map_err(|cause| self.unavailable(&cause))
    }

    async fn decision(
        &self,
        attempt: Attempt<'_>,
        grounds: Option<&Grounds>,
        refusal: Option<&Refusal>,
    ) -> Result<Receipt, Refusal> {
        let decision = Decision::new(&self.settings, &self.instance, attempt, grounds, refusal);
        let written = self.locked(|file, lock| {
            if attempt.step.is_some_and(|(run, _)| run.epoch != file.epoch) {
                return Err(io::Error::other("it was moved or replaced while the Method ran, so the Method stops"));
            }
            if let Some(policy) =
                grounds.map(|grounds| &grounds.policy).filter(|policy| !file.policies.contains(&policy.digest))
            {
                file.append(lock, RecordType::Policy, policy)?;
                file.policies.insert(policy.digest.clone());
            }
            file.append(lock, RecordType::Decision, &decision)?;
            Ok((file.head().clone(), file.epoch))
        });
        let (chain, epoch) = written.await.map_err(|cause| self.unavailable(&cause))?;
        if self.settings.sync_always {
            self.flush().await?;
        }
        Ok(Receipt { seq: chain.next - 1, hash: chain.head, epoch, subject: decision.subject })
    }

    /// Runs `write` under the file's lock. It waits for the lock without holding up other calls.
    async fn locked<T>(&self, write: impl Fn(&mut LedgerFile, &Lock) -> io::Result<T>) -> io::Result<T> {
        let started = Instant::now();
        loop {
            self.syncer.check()?;
            {
                let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some(lock) = file.try_lock()? {
                    let written = write(&mut file, &lock);
                    drop(lock);
                    return self.syncer.written(file.handle()?).and(written);
                }
            }
            match started.elapsed() {
                waited if waited < Duration::from_micros(200) => std::thread::yield_now(),
                waited if waited < LOCK_PATIENCE => tokio::time::sleep(Duration::from_millis(1)).await,
                _ => return Err(io::Error::other("another process holds its lock; resume or end that process")),
            }
        }
    }

    fn unavailable(&self, cause: &io::Error) -> Refusal {
        let error = crate::error::Error::io("write the ledger", &self.settings.path, cause);
        Refusal::new(
            Code::LedgerUnavailable,
            format!("No call is sent without its record, and the gateway {error}. Nothing was sent."),
        )
    }
}

#[cfg(test)]
mod tests {
    /// A type that is `Clone` would fit both impls, and the call below would not compile.
    trait NotClone<Which> {
        const HOLDS: bool = true;
    }
    impl<T> NotClone<()> for T {}
    impl<T: Clone> NotClone<u8> for T {}

    const _: () = assert!(<super::Permit as NotClone<_>>::HOLDS && <super::Recorded as NotClone<_>>::HOLDS);
}
