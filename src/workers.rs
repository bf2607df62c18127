//! Threads for slow work, so that it never holds up the threads that run everybody's calls.

use std::cell::Cell;
use std::future::poll_fn;
use std::num::NonZero;
use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::Notify;

use crate::core::error::{self, Error};
use crate::core::limits::STACK_BYTES;
use crate::limits::LARGE_BYTES;

/// Large messages get half the cores, but no more threads than this, which bounds the memory that such work takes at once.
const BULK_THREADS: usize = 4;
/// How long a thread moves a large message before it offers its core. Linux may leave a thread that has just woken waiting for
/// its next tick, which is ten times what a call takes.
const TIME_SLICE: Duration = Duration::from_micros(300);

/// Each kind of work has its own threads, so that a large message does not keep a search waiting.
#[derive(Clone, Copy)]
pub enum Pool {
    /// Messages of [`LARGE_BYTES`] or more.
    Bulk,
    /// Work that grows with the tools and the policies: searches, and the runs of Methods.
    General,
    /// Work of either kind, while it is [`holding_up_others`].
    Urgent,
}

thread_local! {
    /// Whether the work that this thread has just polled waits within [`holding_up_others`].
    static IS_URGENT: Cell<bool> = const { Cell::new(false) };
}

impl Pool {
    /// Only its pool of blocking threads is used. They start on demand.
    fn runtime(self) -> Option<&'static Runtime> {
        fn new(threads: usize) -> Option<Runtime> {
            let mut builder = Builder::new_current_thread();
            builder
                .max_blocking_threads(threads)
                .thread_stack_size(STACK_BYTES)
                .thread_name("worker")
                .build()
                .ok()
        }
        static BULK: LazyLock<Option<Runtime>> = LazyLock::new(|| new(BULK_THREADS.min(cores() / 2)));
        static GENERAL: LazyLock<Option<Runtime>> = LazyLock::new(|| new(cores()));
        static URGENT: LazyLock<Option<Runtime>> = LazyLock::new(|| new(cores()));
        match self {
            Self::Bulk => BULK.as_ref(),
            Self::General => GENERAL.as_ref(),
            Self::Urgent => URGENT.as_ref(),
        }
    }

    /// Runs `work` on this pool. Each poll takes a thread, and a wait takes none. The timers, sockets and tasks that
    /// `work` makes belong to the caller's runtime.
    pub async fn run<T: Send + 'static>(self, work: impl Future<Output = T> + Send + 'static) -> T {
        let mut work: Pin<Box<dyn Future<Output = T> + Send>> = Box::pin(work);
        let mut next = self;
        let woken = Arc::new(Woken::default());
        loop {
            let Some(pool) = next.runtime() else { return work.await };
            let home = Handle::current();
            let waker = Waker::from(woken.clone());
            let polled = pool.spawn_blocking(move || {
                let _home = home.enter();
                IS_URGENT.set(false);
                match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(done) => Ok(done),
                    Poll::Pending if IS_URGENT.get() => Err((work, Self::Urgent)),
                    Poll::Pending => Err((work, self)),
                }
            });
            // The pool is never shut down, so a job can only have ended in a panic, which is passed on.
            match polled
                .await
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            {
                Ok(done) => return done,
                Err(pending) => (work, next) = pending,
            }
            woken.0.notified().await;
        }
    }
}

/// Awaits `work`, which gets a lock that other calls need. On a pool, it then goes on without waiting behind slow jobs.
pub async fn holding_up_others<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let polled = work.as_mut().poll(context);
        IS_URGENT.set(polled.is_pending());
        polled
    })
    .await
}

/// How many cores this process may use. One counts as two, so that a single slow job never keeps all others waiting.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).max(2)
}

/// Runs `job`, which works through `bytes`. A small one runs at once, since that costs less than handing it over.
pub async fn run_by_size<T: Send + 'static>(bytes: usize, job: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < LARGE_BYTES {
        job()
    } else {
        Pool::Bulk.run(async move { job() }).await
    }
}

/// Runs `aside` on a new thread while this one runs `here`.
pub fn side_by_side<A: Send, H>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> H) -> error::Result<(A, H)> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, aside);
        let thread = thread.map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?;
        let here = here();
        let aside = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((aside, here))
    })
}

fn has_several_threads() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Runs a slow `job` here. Where the runtime has several threads, another takes over this one's calls meanwhile.
pub fn block_in_place<T>(job: impl FnOnce() -> T) -> T {
    if has_several_threads() {
        tokio::task::block_in_place(job)
    } else {
        job()
    }
}

/// Takes one step in reading or writing a message of so many `bytes`. If that is large, other callers' calls go first.
pub fn step_by_size<T>(bytes: usize, job: impl FnOnce() -> T) -> T {
    thread_local!(static SLICE_BEGAN: Cell<Instant> = Cell::new(Instant::now()));
    if bytes < LARGE_BYTES || !has_several_threads() {
        return job();
    }
    tokio::task::block_in_place(|| {
        if SLICE_BEGAN.get().elapsed() > TIME_SLICE {
            std::thread::yield_now();
            SLICE_BEGAN.set(Instant::now());
        }
        job()
    })
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{RwLock, oneshot};

    use super::*;

    #[tokio::test]
    async fn work_that_holds_up_others_goes_on_while_its_pool_is_busy() {
        let (has_begun, begun) = oneshot::channel();
        let (grant, lock) = oneshot::channel();
        let work = tokio::spawn(Pool::Bulk.run(async {
            holding_up_others(async {
                has_begun.send(()).unwrap();
                lock.await
            })
            .await
        }));
        begun.await.unwrap();
        let gate = Arc::new(RwLock::new(()));
        let closed = gate.write().await;
        for gate in std::iter::repeat_n(gate.clone(), BULK_THREADS) {
            Pool::Bulk
                .runtime()
                .unwrap()
                .spawn_blocking(move || drop(gate.blocking_read()));
        }
        grant.send("granted").unwrap();
        let done = tokio::time::timeout(Duration::from_secs(120), work).await;
        drop(closed);
        assert_eq!(done.unwrap().unwrap(), Ok("granted"));
    }
}
