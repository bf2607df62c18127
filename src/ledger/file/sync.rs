//! Group commit: one thread syncs the ledger for everyone who is waiting.
//!
//! Guarantee: after one failed sync, nothing more is written. The system may have dropped the pages and would report
//! success next time, so only a new process, which reads the file afresh, can know what is there.

use std::fs::File;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::ledger::store::StoreError;

/// How long a record that nobody waits for stays unsynced. The promise is 100 ms, the sync included.
const SYNC_DELAY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Syncer {
    shared: Arc<(Mutex<Pending>, Condvar)>,
}

#[derive(Default)]
struct Pending {
    /// More than one only just after the ledger was moved or rotated.
    files: Vec<Arc<File>>,
    waiters: Vec<oneshot::Sender<()>>,
    failure: Option<Arc<io::Error>>,
    running: bool,
    closed: bool,
}

impl Syncer {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a sync ever has.
    pub fn check(&self) -> Result<(), StoreError> {
        match &self.pending().failure {
            Some(cause) => Err(StoreError::SyncFailed(cause.clone())),
            None => Ok(()),
        }
    }

    /// Notes that `file` has been written to.
    pub fn note_write(&self, file: &Arc<File>) -> io::Result<()> {
        let mut pending = self.pending();
        if !pending.running {
            let shared = self.shared.clone();
            std::thread::Builder::new()
                .name("ledger-sync".to_owned())
                .spawn(move || run(&shared))?;
            pending.running = true;
        }
        if !pending.files.iter().any(|known| Arc::ptr_eq(known, file)) {
            pending.files.push(file.clone());
            self.shared.1.notify_one();
        }
        Ok(())
    }

    /// Syncs `file` on this thread.
    pub fn sync_now(&self, file: &File) -> Result<(), StoreError> {
        if let Err(cause) = file.sync_data() {
            self.pending().failure.get_or_insert(Arc::new(cause));
        }
        self.check()
    }

    /// Waits until all that has been written is on disk.
    pub async fn synced(&self) -> Result<(), StoreError> {
        let (waiter, done) = oneshot::channel();
        {
            let mut pending = self.pending();
            if !pending.running {
                return Ok(());
            }
            pending.waiters.push(waiter);
        }
        // Calls that are ready to run write their records first, and so share this sync.
        tokio::task::yield_now().await;
        self.shared.1.notify_one();
        done.await.map_err(|_| StoreError::Abandoned)?;
        self.check()
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.pending().closed = true;
        self.shared.1.notify_one();
    }
}

fn run((lock, wake): &(Mutex<Pending>, Condvar)) {
    let mut pending = lock.lock().unwrap_or_else(PoisonError::into_inner);
    while !pending.closed {
        let nobody_waits = |pending: &mut Pending| pending.waiters.is_empty() && !pending.closed;
        pending = wake
            .wait_while(pending, |pending| nobody_waits(pending) && pending.files.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        pending = wake
            .wait_timeout_while(pending, SYNC_DELAY, nobody_waits)
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        let files = std::mem::take(&mut pending.files);
        let waiters = std::mem::take(&mut pending.waiters);
        drop(pending);
        let synced = files.iter().try_for_each(|file| file.sync_data());
        pending = lock.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(cause) = synced {
            tracing::error!("the ledger could not be synced, so no more calls are sent: {cause}");
            pending.failure.get_or_insert(Arc::new(cause));
        }
        for waiter in waiters {
            let _ = waiter.send(());
        }
    }
}
