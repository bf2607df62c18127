//! Recording outcomes, also of the calls that end while the database is away, or another process keeps the turn.
//!
//! No call is sent meanwhile, so the outcomes that wait are no more than the calls that were in flight.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::sequencer::{Position, Sequencer, Work};
use super::store::StoreError;
use crate::core::record::Outcome;
use crate::core::text::count;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How long a gateway that is ending waits for the last tries.
const LAST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Outcomes {
    sequencer: Arc<Sequencer>,
    retries: TaskTracker,
    ending: CancellationToken,
}

impl Outcomes {
    pub fn new(sequencer: Arc<Sequencer>) -> Self {
        Self {
            sequencer,
            retries: TaskTracker::new(),
            ending: CancellationToken::new(),
        }
    }

    /// It returns after the first try. There is another only if the record is known not to be in the store.
    pub async fn record(&self, outcome: Outcome, decision: &Position) {
        match self.submit(&outcome, decision).await {
            Ok(_) => {}
            Err(StoreError::Unavailable(_) | StoreError::Locked) => {
                drop(self.retries.spawn(self.clone().retry(outcome, decision.clone())))
            }
            Err(cause) => give_up(decision, &cause),
        }
    }

    /// Gives each that waits one last try.
    pub async fn finish(&self) {
        self.ending.cancel();
        self.retries.close();
        if tokio::time::timeout(LAST_WAIT, self.retries.wait()).await.is_err() {
            tracing::error!("{} could not be recorded", count(self.retries.len(), "outcome"));
        }
    }

    async fn retry(self, outcome: Outcome, decision: Position) {
        loop {
            self.ending
                .run_until_cancelled(tokio::time::sleep(RETRY_INTERVAL))
                .await;
            match self.submit(&outcome, &decision).await {
                Ok(_) => return,
                Err(StoreError::Unavailable(_) | StoreError::Locked) if !self.ending.is_cancelled() => {}
                Err(cause) => return give_up(&decision, &cause),
            }
        }
    }

    async fn submit(&self, outcome: &Outcome, decision: &Position) -> Result<Position, StoreError> {
        let work = Work::Outcome {
            outcome: Box::new(outcome.clone()),
            decision: decision.clone(),
        };
        self.sequencer.submit(work).await
    }
}

fn give_up(decision: &Position, cause: &StoreError) {
    tracing::error!(
        "the outcome of decision {} could not be recorded: {cause}",
        decision.seq
    );
}
