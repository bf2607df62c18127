//! What a child says, routed to whoever waits for it. Whatever is not JSON-RPC is ignored.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{RwLock, SetOnce, oneshot};

use super::link::{Fault, Progress, ProgressSink};
use super::offer::{INVALID_REQUEST, Offer, Wanted};
use crate::core::json::{Invalid, Json, JsonBuf, Kind};
use crate::core::limits::MIB;
use crate::limits::MESSAGE_BYTES;
use crate::{wire, workers};

pub struct Inbox {
    pub offer: Offer,
    waiting: Mutex<HashMap<u64, Waiter>>,
    last_id: AtomicU64,
    /// How often the child has said that its tools changed.
    changes: AtomicU64,
    /// It is held for reading while a message is taken in.
    taking: RwLock<()>,
    closed: SetOnce<Fault>,
}

struct Waiter {
    answer: oneshot::Sender<Result<JsonBuf, Fault>>,
    progress: Option<ProgressSink>,
}

/// A request's id, and its answer to come. Dropping it stops the wait.
pub struct Pending<'a> {
    pub id: u64,
    answer: oneshot::Receiver<Result<JsonBuf, Fault>>,
    inbox: &'a Inbox,
}

impl Inbox {
    pub fn new(offer: Offer) -> Self {
        Self {
            offer,
            waiting: Mutex::default(),
            last_id: AtomicU64::new(0),
            changes: AtomicU64::new(0),
            taking: RwLock::default(),
            closed: SetOnce::new(),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, Waiter>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    pub fn expect(&self, progress: Option<ProgressSink>) -> Result<Pending<'_>, Fault> {
        let mut waiting = self.waiting();
        match self.closed.get() {
            Some(Fault::Lost(why)) => return Err(Fault::NotSent(why.clone())),
            Some(_) => return Err(Fault::NotSent("the connection has ended".to_owned())),
            None => {}
        }
        let id = self.new_id();
        let (sender, answer) = oneshot::channel();
        waiting.insert(
            id,
            Waiter {
                answer: sender,
                progress,
            },
        );
        Ok(Pending {
            id,
            answer,
            inbox: self,
        })
    }

    /// Takes in one message, and gives the reply that the child is owed, if any. A large one is read on another thread.
    /// `stream` is the request on whose own HTTP stream it came.
    pub async fn take(self: &Arc<Self>, text: String, stream: Option<u64>) -> Option<String> {
        let _taking = self.taking.read().await;
        let inbox = self.clone();
        workers::run_by_size(text.len(), move || inbox.receive(&text, stream)).await
    }

    /// Waits until the message that is being taken in has been, and says whether there was one.
    pub async fn finish_taking(&self) -> bool {
        let was_taking = self.taking.try_write().is_err();
        drop(self.taking.write().await);
        was_taking
    }

    fn receive(&self, text: &str, stream: Option<u64>) -> Option<String> {
        let text = text.trim_start_matches(crate::core::files::BOM);
        let message = match Json::parse(text) {
            Ok(message) => message,
            Err(invalid) => {
                let is_reply = Json::salvage(text, "jsonrpc").is_some() && Json::salvage(text, "method").is_none();
                let fault = match invalid {
                    Invalid::TooDeep => Fault::TooLarge(invalid.to_string()),
                    Invalid::Syntax(_) => Fault::Lost(format!("the reply is {invalid}")),
                };
                if is_reply && let Some(id) = wire::leading_id(text) {
                    self.take_reply(id.view(), Err(fault));
                }
                return None;
            }
        };
        let [version, id, method, params, result, error] =
            message.pick(["jsonrpc", "id", "method", "params", "result", "error"]);
        version?;
        match (id.and_then(Json::present), method.and_then(Json::as_str).as_deref()) {
            (Some(id), Some(method)) => return self.reply_to(id, self.offer.read(method, params), stream),
            (None, Some("notifications/cancelled")) => {
                self.offer.questions.as_ref()?.withdraw(params?.get("requestId")?)
            }
            (None, Some("notifications/tools/list_changed")) => self.tools_changed(),
            (None, Some("notifications/progress")) => drop(self.progress(params?)),
            (Some(id), None) => self.take_reply(
                id,
                match (error.and_then(Json::present), result) {
                    (Some(error), _) => Err(Fault::Refused(error.to_buf())),
                    (None, Some(result)) if result.kind() == Kind::Object => Ok(result.to_buf()),
                    (None, _) => Err(Fault::Lost("the reply has no result object".to_owned())),
                },
            ),
            (None, _) => {}
        }
        None
    }

    /// The reply to the child's request `id`, unless that is a question which a call now has.
    fn reply_to(&self, id: Json<'_>, wanted: Wanted<'_>, stream: Option<u64>) -> Option<String> {
        match wanted {
            Wanted::Result(result) => Some(wire::response(id, result.text())),
            Wanted::Question(form, questions) => {
                let why = questions.take(id, form, stream).err()?;
                tracing::warn!(
                    "server `{}` asked a question that went to no caller: {why}",
                    self.offer.server
                );
                Some(wire::error_response(id, INVALID_REQUEST, &why.to_string()))
            }
            Wanted::Refused(code, why) => Some(wire::error_response(id, code, &why)),
        }
    }

    /// A message was too long to read. Without its `id`, it can be pinned on a request only if just one is waiting.
    pub fn oversized(&self, id: Option<Json<'_>>) {
        let only = || {
            Some(self.waiting())
                .filter(|waiting| waiting.len() == 1)?
                .keys()
                .next()
                .map(JsonBuf::of)
        };
        if let Some(id) = id.map(Json::to_buf).or_else(only) {
            self.settle(id.view(), Err(Self::too_long()));
        }
    }

    pub fn too_long() -> Fault {
        Fault::TooLarge(format!("over the limit of {} MiB for one message", MESSAGE_BYTES / MIB))
    }

    /// Only a message that is known to be the reply shows that the child has finished with request `id`.
    fn take_reply(&self, id: Json<'_>, answer: Result<JsonBuf, Fault>) {
        if let Some(questions) = &self.offer.questions
            && let Some(request) = our_id(id)
        {
            questions.note_reply(request);
        }
        self.settle(id, answer);
    }

    fn settle(&self, id: Json<'_>, answer: Result<JsonBuf, Fault>) {
        if let Some(waiter) = our_id(id).and_then(|id| self.waiting().remove(&id)) {
            let _ = waiter.answer.send(answer);
        }
    }

    fn progress(&self, params: Json<'_>) -> Option<()> {
        let [token, progress, total, message] = params.pick(["progressToken", "progress", "total", "message"]);
        let sink = self.waiting().get(&our_id(token?)?)?.progress.clone()?;
        let message = message.and_then(Json::as_str).map(Into::into);
        sink(Progress {
            progress: progress?.to().ok()?,
            total: total.and_then(|total| total.to().ok()),
            message,
        });
        Some(())
    }

    /// Whether request `id` is still without an answer.
    pub fn awaits(&self, id: u64) -> bool {
        self.waiting().contains_key(&id)
    }

    pub fn tools_changed(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// Nothing more will come. Every request that is waiting fails with `fault`.
    pub fn close(&self, fault: Fault) {
        let mut waiting = self.waiting();
        let _ = self.closed.set(fault.clone());
        for (_, waiter) in waiting.drain() {
            drop(waiter.answer.send(Err(fault.clone())));
        }
    }

    pub fn is_open(&self) -> bool {
        !self.closed.initialized()
    }

    pub async fn closed(&self) -> &Fault {
        self.closed.wait().await
    }
}

/// Some servers give a number back as a string or as `7.0`.
fn our_id(id: Json<'_>) -> Option<u64> {
    id.text().trim_matches('"').trim_end_matches(".0").parse().ok()
}

impl Pending<'_> {
    pub async fn answer(&mut self) -> Result<JsonBuf, Fault> {
        (&mut self.answer)
            .await
            .unwrap_or_else(|_| Err(Fault::Lost("the connection ended".to_owned())))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.inbox.waiting().remove(&self.id);
    }
}
