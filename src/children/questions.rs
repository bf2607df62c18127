//! Finding the call that has raised a child's question. Up to 2025-11-25 the question is a request, which names no call.
//!
//! Guarantee: a question goes to a call only if it came on that call's own HTTP stream, or if every call that the child may
//! still be working on is from the same client. A call that has ended with no reply is among those until the child gives one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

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
    asked: Vec<Asked>,
    is_blocked: bool,
}

struct OpenCall {
    client: Option<ClientId>,
    queue: mpsc::UnboundedSender<Turn>,
    questions: usize,
}

/// A question that may still be open.
struct Asked {
    id: JsonBuf,
    /// The open calls that may have raised it.
    raised_by: BTreeSet<u64>,
    withdrawn: CancellationToken,
    closed: CancellationToken,
}

/// What a call is to do next, while its clock stands still.
pub enum Turn {
    Ask(Question),
    /// Another call of its client puts a question that may be this one's. The token is cancelled once that is closed.
    Wait(CancellationToken),
}

pub struct Question {
    /// The child's id for it.
    pub id: JsonBuf,
    pub form: Form,
    /// The child wants no reply any more.
    pub withdrawn: CancellationToken,
    /// It is cancelled once the question is withdrawn, is of no more use to its call, or is dropped.
    pub closed: DropGuard,
}

/// Why a question goes to no caller. The child is told.
#[derive(Debug, thiserror::Error)]
pub enum Unasked {
    #[error("metamcp passes on a question only during a call")]
    NoCall,
    #[error("metamcp cannot tell which caller the question is for, as several have calls in flight; try again")]
    SeveralCallers,
    #[error(
        "metamcp cannot tell which caller the question is for, as an earlier call was never answered; \
         it restarts the server, so try again"
    )]
    AbandonedCall,
    #[error("the limit of {QUESTIONS_PER_CALL} questions for one call is reached")]
    TooMany,
    #[error("the caller cannot be asked, which takes a client that shows forms, or a terminal")]
    NoForms,
}

/// The turns that one call is given. If the call was `sent`, dropping this before its reply abandons it.
pub struct Turns<'a> {
    pub queue: mpsc::UnboundedReceiver<Turn>,
    questions: &'a Questions,
    request: u64,
    sent: &'a AtomicBool,
}

impl Questions {
    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a call of `client` that is about to be sent as `request`.
    pub fn expect<'a>(&'a self, request: u64, client: Option<ClientId>, sent: &'a AtomicBool) -> Turns<'a> {
        let (sender, queue) = mpsc::unbounded_channel();
        let call = OpenCall {
            client,
            queue: sender,
            questions: 0,
        };
        self.calls().open.insert(request, call);
        Turns {
            queue,
            questions: self,
            request,
            sent,
        }
    }

    /// Gives the question `id` to a call. `stream` is the request on whose stream it came.
    pub fn take(&self, id: Json<'_>, form: Form, stream: Option<u64>) -> Result<(), Unasked> {
        let mut calls = self.calls();
        let raised_by = match stream {
            Some(request) => BTreeSet::from([request]),
            None => calls.all_of_one_client()?,
        };
        let mut candidates = Vec::from_iter(calls.open.iter_mut().filter(|(request, _)| raised_by.contains(request)));
        // The latest of those that have had the fewest is the likeliest.
        candidates.sort_by_key(|(request, call)| (std::cmp::Reverse(call.questions), **request));
        let (_, call) = candidates.pop().ok_or(Unasked::NoCall)?;
        if call.questions == QUESTIONS_PER_CALL {
            return Err(Unasked::TooMany);
        }
        call.questions += 1;

        let withdrawn = CancellationToken::new();
        let closed = withdrawn.child_token();
        let question = Question {
            id: id.to_buf(),
            form,
            withdrawn: withdrawn.clone(),
            closed: closed.clone().drop_guard(),
        };
        call.queue.send(Turn::Ask(question)).map_err(|_| Unasked::NoCall)?;
        for (_, other) in candidates {
            let _ = other.queue.send(Turn::Wait(closed.clone()));
        }
        calls.asked.retain(|asked| !asked.closed.is_cancelled());
        calls.asked.push(Asked {
            id: id.to_buf(),
            raised_by,
            withdrawn,
            closed,
        });
        Ok(())
    }

    /// The child no longer waits for an answer to the question `id`.
    pub fn withdraw(&self, id: Json<'_>) {
        for asked in self.calls().asked.iter().filter(|asked| asked.id.text() == id.text()) {
            asked.withdrawn.cancel();
        }
    }

    /// The child has replied to `request`.
    pub fn note_reply(&self, request: u64) {
        let mut calls = self.calls();
        calls.open.remove(&request);
        if request != NO_REQUEST {
            calls.abandoned.remove(&request);
        }
        for asked in &mut calls.asked {
            if asked.raised_by.remove(&request) && asked.raised_by.is_empty() {
                asked.closed.cancel();
            }
        }
    }

    /// Whether an abandoned call has had a question refused. A child need never answer such a call, so only a new start
    /// ends that.
    pub fn is_blocked(&self) -> bool {
        self.calls().is_blocked
    }
}

impl Calls {
    /// The open calls, if those and the abandoned ones are all one client's.
    fn all_of_one_client(&mut self) -> Result<BTreeSet<u64>, Unasked> {
        let first = self.open.values().next().ok_or(Unasked::NoCall)?;
        let is_the_same = |client: &Option<ClientId>| client.is_some() && *client == first.client;
        if self.open.len() > 1 && !self.open.values().all(|other| is_the_same(&other.client)) {
            return Err(Unasked::SeveralCallers);
        }
        if !self.abandoned.values().all(is_the_same) {
            self.is_blocked = true;
            return Err(Unasked::AbandonedCall);
        }
        Ok(self.open.keys().copied().collect())
    }
}

impl Drop for Turns<'_> {
    fn drop(&mut self) {
        let mut calls = self.questions.calls();
        let Some(call) = calls.open.remove(&self.request) else {
            return;
        };
        // No yes may reach the child for a call whose caller has been told that it ended.
        for asked in calls
            .asked
            .iter()
            .filter(|asked| asked.raised_by.contains(&self.request))
        {
            asked.closed.cancel();
        }
        if self.sent.load(Relaxed) {
            if calls.abandoned.len() >= ABANDONED_CALLS {
                calls.abandoned = HashMap::from([(NO_REQUEST, None)]);
            }
            calls.abandoned.insert(self.request, call.client);
        }
    }
}
