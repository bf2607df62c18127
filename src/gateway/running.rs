//! A call that runs in a task of its own, so that it can outlast the request which began it.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::caller::Caller;
use super::reply::Reply;
use crate::children::{Asker, ClientId, Form, FormAnswer, Progress, ProgressSink};

/// Dropping it cancels the call, whose outcome is still recorded.
pub struct RunningCall {
    reply: JoinHandle<Reply>,
    questions: mpsc::UnboundedReceiver<(Form, oneshot::Sender<FormAnswer>)>,
    /// That of the request which waits for it now.
    progress: Arc<Mutex<Option<ProgressSink>>>,
    cancel: DropGuard,
}

pub enum Event {
    Ended(Box<Reply>),
    /// Dropping the sender tells the call that its question did not reach the user.
    Asked(Form, oneshot::Sender<FormAnswer>),
}

impl RunningCall {
    /// Gives `run` a caller that is like `caller`, and is tied to none of its requests. `cancel` is that one's own token.
    pub fn start<F: Future<Output = Reply> + Send + 'static>(
        caller: &Caller,
        client: Option<ClientId>,
        cancel: CancellationToken,
        run: impl FnOnce(Caller) -> F,
    ) -> Self {
        let (queue, questions) = mpsc::unbounded_channel();
        let ask = move |form| {
            let (answer, answered) = oneshot::channel();
            let _ = queue.send((form, answer));
            answered.map(Result::ok).boxed()
        };
        let progress = Arc::new(Mutex::new(caller.progress.clone()));
        let current = progress.clone();
        let report = move |report: Progress| {
            if let Some(sink) = &*current.lock().unwrap_or_else(PoisonError::into_inner) {
                sink(report);
            }
        };
        let lasting = Caller {
            asker: Some(Asker {
                client,
                ask: Arc::new(ask),
            }),
            progress: caller.progress.as_ref().map(|_| Arc::new(report) as ProgressSink),
            cancel: cancel.clone(),
            ..caller.clone()
        };
        Self {
            reply: tokio::spawn(run(lasting)),
            questions,
            progress,
            cancel: cancel.drop_guard(),
        }
    }

    /// Waits for the call's end or its next question. Meanwhile the request of `caller` gets its progress, and can cancel it.
    pub async fn next(&mut self, caller: &Caller) -> Event {
        self.report_to(caller.progress.clone());
        let event = loop {
            tokio::select! {
                biased;
                reply = &mut self.reply => {
                    // The task is never aborted, so it can only have ended in a panic, which is passed on.
                    let reply = reply.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    break Event::Ended(Box::new(reply));
                }
                () = caller.cancel.cancelled(), if !self.cancel.token().is_cancelled() => self.cancel.token().cancel(),
                Some((form, answer)) = self.questions.recv() => {
                    if !answer.is_closed() {
                        break Event::Asked(form, answer);
                    }
                }
            }
        };
        // Over HTTP, a request's response does not end while anything can still send progress to it.
        self.report_to(None);
        event
    }

    fn report_to(&self, sink: Option<ProgressSink>) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) = sink;
    }
}
