//! Records that are ready at the same moment share one turn at the file's lock, and one write.
//!
//! Guarantee: [`Queue::append`] succeeds only once its record is in the file and the syncer knows of it.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::file::{Batch, LedgerFile, Lock, Place};
use super::sync::Syncer;

/// Another process holds the lock for microseconds, unless it has been suspended.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub struct Queue {
    waiting: Mutex<Vec<Waiting>>,
    file: Mutex<LedgerFile>,
    pub syncer: Syncer,
}

type Add = dyn Fn(&mut Batch<'_>) -> io::Result<Place> + Send;

struct Waiting {
    add: Box<Add>,
    done: oneshot::Sender<io::Result<Place>>,
}

impl Queue {
    pub fn new(path: PathBuf) -> Self {
        Self { waiting: Mutex::default(), file: Mutex::new(LedgerFile::new(path)), syncer: Syncer::default() }
    }

    /// Writes what `add` puts in the next batch.
    pub async fn append(
        &self,
        add: impl Fn(&mut Batch<'_>) -> io::Result<Place> + Send + 'static,
    ) -> io::Result<Place> {
        let (done, mut told) = oneshot::channel();
        self.waiting().push(Waiting { add: Box::new(add), done });
        // The other calls that are ready get this far too. The first to come back writes for all.
        to_the_back().await;
        let place = tokio::select! {
            biased;
            place = &mut told => place,
            written = self.write_waiting() => written.map(|()| told)?.await,
        };
        place.map_err(io::Error::other)?
    }

    /// Fails only if it did not get as far as taking the records, which then wait on for their own callers.
    async fn write_waiting(&self) -> io::Result<()> {
        let mut taken = Vec::new();
        let written = self.locked(|file, lock| {
            taken = std::mem::take(&mut *self.waiting());
            let mut batch = file.batch(lock);
            let places: Vec<_> = taken.iter().map(|waiting| (waiting.add)(&mut batch)).collect();
            batch.write().map(|()| places)
        });
        match written.await {
            Ok(places) => taken.into_iter().zip(places).for_each(|(waiting, place)| drop(waiting.done.send(place))),
            Err(cause) if taken.is_empty() => return Err(cause),
            Err(cause) => {
                for waiting in taken {
                    let _ = waiting.done.send(Err(io::Error::new(cause.kind(), cause.to_string())));
                }
            }
        }
        Ok(())
    }

    /// The records whose callers still wait. One that was refused is never written afterwards.
    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|waiting| !waiting.done.is_closed());
        waiting
    }

    /// Runs `write` under the file's lock. It waits for the lock without holding up other calls.
    pub async fn locked<T>(&self, write: impl FnOnce(&mut LedgerFile, &Lock) -> io::Result<T>) -> io::Result<T> {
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
}

/// Goes on after the tasks that are ready now. Tokio's `yield_now` would resume them in reverse, and so reorder calls.
async fn to_the_back() {
    let mut has_waited = false;
    std::future::poll_fn(|context| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}
