//! Keeping a connection's request on the thread that read it.
//!
//! Hyper wakes its own task once for each request, when the body is dropped. Tokio takes a task that wakes itself for one that
//! wants to yield, and wakes another thread to take it over. That costs more than deciding the call does.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Context, Wake, Waker};

use futures_util::task::AtomicWaker;

const IN_FIRST_POLL: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Wakes {
    state: AtomicU8,
    task: AtomicWaker,
}

/// Awaits `future`. If that is woken while it is being polled, it is polled once more at once. A wake during that second poll
/// goes to the runtime, so a future that really yields still gives way.
pub async fn repolled<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let wakes = Arc::new(Wakes::default());
    let waker = Waker::from(wakes.clone());
    poll_fn(|task| {
        wakes.task.register(task.waker());
        let context = &mut Context::from_waker(&waker);
        wakes.state.swap(IN_FIRST_POLL, AcqRel);
        let polled = future.as_mut().poll(context);
        let was_woken = wakes.state.swap(0, AcqRel) & WOKEN != 0;
        if was_woken && polled.is_pending() {
            future.as_mut().poll(context)
        } else {
            polled
        }
    })
    .await
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.fetch_or(WOKEN, AcqRel) & IN_FIRST_POLL == 0 {
            self.task.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::Poll;

    use super::*;

    /// How often the runtime polls a future that wakes itself so many times.
    async fn polls(mut wakes: usize) -> usize {
        let future = pin!(poll_fn(|context| match wakes.checked_sub(1) {
            Some(left) => {
                wakes = left;
                context.waker().wake_by_ref();
                Poll::Pending
            }
            None => Poll::Ready(()),
        }));
        let mut future = pin!(repolled(future));
        let mut polls = 0;
        poll_fn(|context| {
            polls += 1;
            future.as_mut().poll(context)
        })
        .await;
        polls
    }

    #[tokio::test]
    async fn one_wake_is_taken_at_once_and_the_next_goes_to_the_runtime() {
        assert_eq!(
            [polls(0).await, polls(1).await, polls(2).await, polls(5).await],
            [1, 1, 2, 3]
        );
    }
}
