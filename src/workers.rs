//! Threads for slow work, so that it never holds up the threads that run everybody's calls.

use std::num::NonZero;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::sync::Notify;

use crate::core::limits::STACK_BYTES;
use crate::limits::LARGE_BYTES;

/// The threads for large messages. Their number bounds the memory that such work takes at once.
const BULK_THREADS: usize = 2;

/// Each kind of work has its own threads, so that a large message does not keep a search waiting.
#[derive(Clone, Copy)]
pub enum Pool {
    /// Messages of [`LARGE_BYTES`] or more.
    Bulk,
    /// Work that grows with the tools and the policies: searches, and the runs of Methods.
    General,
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
        static BULK: LazyLock<Option<Runtime>> = LazyLock::new(|| new(BULK_THREADS));
        static GENERAL: LazyLock<Option<Runtime>> = LazyLock::new(|| new(cores()));
        match self {
            Self::Bulk => BULK.as_ref(),
            Self::General => GENERAL.as_ref(),
        }
    }

    /// Runs `work` on this pool. Each poll takes a thread, and a wait takes none. The timers, sockets and tasks that
    /// `work` makes belong to the caller's runtime.
    pub async fn run<T: Send + 'static>(self, work: impl Future<Output = T> + Send + 'static) -> T {
        let mut work: Pin<Box<dyn Future<Output = T> + Send>> = Box::pin(work);
        let Some(pool) = self.runtime() else { return work.await };
        let woken = Arc::new(Woken::default());
        loop {
            let home = Handle::current();
            let waker = Waker::from(woken.clone());
            let polled = pool.spawn_blocking(move || {
                let _home = home.enter();
                match work.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Ready(done) => Ok(done),
                    Poll::Pending => Err(work),
                }
            });
            // The pool is never shut down, so a job can only have ended in a panic, which is passed on.
            match polled
                .await
                .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            {
                Ok(done) => return done,
                Err(pending) => work = pending,
            }
            woken.0.notified().await;
        }
    }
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

/// Runs a slow `job` here. Where the runtime has several threads, another takes over this one's calls meanwhile.
pub fn block_in_place<T>(job: impl FnOnce() -> T) -> T {
    if Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread) {
        tokio::task::block_in_place(job)
    } else {
        job()
    }
}

/// [`block_in_place`], for a step in reading or writing a message of so many `bytes`, if that is large.
pub fn step_by_size<T>(bytes: usize, job: impl FnOnce() -> T) -> T {
    if bytes < LARGE_BYTES {
        job()
    } else {
        block_in_place(job)
    }
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
