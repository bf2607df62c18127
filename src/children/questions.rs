//! Finding the call that has raised a child's question. Up to 2025-11-25 the question is a request, which names no call.
//!
//! Guarantee: a question goes to a call only if it came on that call's own HTTP stream, or if every call that the child may
//! still be working on is from the same client. A call whose caller gave up is among those until the child answers it.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::form::{ClientId, Form};
use crate::core::json::{Json, JsonBuf};
use crate::limits::QUESTIONS_PER_CALL;

/// Past so many abandoned calls, they count as one of an unknown client, which the child never answers.
const ABANDONED_CALLS: usize = 1_024;
/// No request has this id.
const NO_REQUEST: u64 = 0;

#[derive(Default)]
pub struct Questions(Mutex<Calls>);

/// The calls that the child has not answered, by the id of their request.
#[derive(Default)]
struct Calls {
    open: BTreeMap<u64, OpenCall>,
    abandoned: HashMap<u64, Option<ClientId>>,
    is_blocked: bool,
}

struct OpenCall {
    client: Option<ClientId>,
    queue: mpsc::UnboundedSender<Question>,
    /// The id of each question that it has been given, and the means to withdraw that.
    given: Vec<(JsonBuf, CancellationToken)>,
}

pub struct Question {
    /// The child's id for it.
    pub id: JsonBuf,
    pub form: Form,
    /// Whether it is known to be this call's, and not that of another call of the same client.
    pub is_this_calls: bool,
    pub withdrawn: CancellationToken,
}

/// The questions that one call is given. If the call was `sent`, dropping this before its answer abandons it.
pub struct CallQuestions<'a> {
    pub queue: mpsc::UnboundedReceiver<Question>,
    questions: &'a Questions,
    request: u64,
    sent: &'a AtomicBool,
}

impl Questions {
    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a call of `client` that is about to be sent as `request`.
    pub fn expect<'a>(&'a self, request: u64, client: Option<ClientId>, sent: &'a AtomicBool) -> CallQuestions<'a> {
        let (sender, queue) = mpsc::unbounded_channel();
        let call = OpenCall {
            client,
            queue: sender,
            given: Vec::new(),
        };
        self.calls().open.insert(request, call);
        CallQuestions {
            queue,
            questions: self,
            request,
            sent,
        }
    }

    /// Gives the question `id` to its call, or says why it is refused. `stream` is the request on whose stream it came.
    pub fn take(&self, id: Json<'_>, form: Form, stream: Option<u64>) -> Result<(), String> {
        let mut calls = self.calls();
        let is_this_calls = stream.is_some() || calls.open.len() == 1;
        let request = stream.map_or_else(|| calls.of_the_one_client(), Ok)?;
        let call = calls.open.get_mut(&request).ok_or(NO_CALL)?;
        if call.given.len() == QUESTIONS_PER_CALL {
            return Err(format!(
                "the limit of {QUESTIONS_PER_CALL} questions for one call is reached"
            ));
        }
        let withdrawn = CancellationToken::new();
        call.given.push((id.to_buf(), withdrawn.clone()));
        let question = Question {
            id: id.to_buf(),
            form,
            is_this_calls,
            withdrawn,
        };
        call.queue.send(question).map_err(|_| NO_CALL.to_owned())
    }

    /// The child no longer waits for an answer to the question `id`.
    pub fn withdraw(&self, id: Json<'_>) {
        let calls = self.calls();
        let given = calls.open.values().flat_map(|call| &call.given);
        for (_, withdrawn) in given.filter(|(its_id, _)| its_id.text() == id.text()) {
            withdrawn.cancel();
        }
    }

    /// The child has answered `request`.
    pub fn end(&self, request: u64) {
        let mut calls = self.calls();
        calls.open.remove(&request);
        if request != NO_REQUEST {
            calls.abandoned.remove(&request);
        }
    }

    /// Whether an abandoned call has had a question refused. A child need never answer such a call, so only a new start
    /// ends that.
    pub fn is_blocked(&self) -> bool {
        self.calls().is_blocked
    }
}

const NO_CALL: &str = "metamcp passes on a question only during a call";

impl Calls {
    /// The open call that gets a question, if all calls are one client's: the latest of those that have had the fewest.
    fn of_the_one_client(&mut self) -> Result<u64, &'static str> {
        let (&request, call) = (self.open.iter().rev())
            .min_by_key(|(_, call)| call.given.len())
            .ok_or(NO_CALL)?;
        let is_the_same = |client: &Option<ClientId>| client.is_some() && *client == call.client;
        if self.open.len() > 1 && !self.open.values().all(|other| is_the_same(&other.client)) {
            return Err(
                "metamcp cannot tell which caller the question is for, as several have calls in flight; try again",
            );
        }
        if !self.abandoned.values().all(is_the_same) {
            self.is_blocked = true;
            return Err(
                "metamcp cannot tell which caller the question is for, as an earlier call was never answered; \
                 it restarts the server, so try again",
            );
        }
        Ok(request)
    }
}

impl Drop for CallQuestions<'_> {
    fn drop(&mut self) {
        let mut calls = self.questions.calls();
        let Some(call) = calls.open.remove(&self.request).filter(|_| self.sent.load(Relaxed)) else {
            return;
        };
        if calls.abandoned.len() >= ABANDONED_CALLS {
            calls.abandoned = HashMap::from([(NO_REQUEST, None)]);
        }
        calls.abandoned.insert(self.request, call.client);
    }
}
