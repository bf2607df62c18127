//! Putting the gateway's question to a client, as a form elicitation with no fields.
//!
//! Up to 2025-11-25, the question is a request of ours, sent while the call runs. From 2026-07-28, it is the call's result,
//! and the client sends the call again with the answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use rmcp::model::ClientCapabilities;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::core::json::{Json, JsonBuf};
use crate::gateway::{ClientAnswer, Confirmer, Question};

/// The name of our one entry in `inputRequests` and `inputResponses`.
const INPUT_NAME: &str = "confirm";

/// Sends a message ahead of the response, and says whether it could.
pub type SendAhead = Arc<dyn Fn(String) -> bool + Send + Sync>;

/// The questions that clients have yet to answer, by their JSON-RPC id, which nobody can guess.
#[derive(Clone, Default)]
pub struct OpenQuestions(Arc<Mutex<HashMap<String, OpenQuestion>>>);

struct OpenQuestion {
    principal: String,
    answer: oneshot::Sender<bool>,
}

/// Withdraws a question when it is dropped, unless that has been answered.
struct Withdrawal {
    questions: OpenQuestions,
    id: String,
    send: SendAhead,
}

/// A client's response to a request.
pub struct Response {
    pub id: Option<String>,
    pub is_accepted: bool,
}

impl OpenQuestions {
    /// The way to ask `principal`, whose client gets what is given to `send`.
    pub fn confirmer(&self, principal: &str, send: SendAhead) -> Confirmer {
        let questions = self.clone();
        let principal = principal.to_owned();
        Confirmer::DuringTheCall(Arc::new(move |message| {
            questions.clone().ask(principal.clone(), message, send.clone()).boxed()
        }))
    }

    async fn ask(self, principal: String, message: String, send: SendAhead) -> Option<bool> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).ok()?;
        let id = format!("confirm-{}", hex::encode(random));
        let (answer, answered) = oneshot::channel();
        self.lock().insert(id.clone(), OpenQuestion { principal, answer });
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params(&message)});
        let withdrawal = Withdrawal {
            questions: self,
            id,
            send,
        };
        if !(withdrawal.send)(request.to_string()) {
            return None;
        }
        answered.await.ok()
    }

    /// Takes a `response` from `principal`, and says whether it answers a question that was put to them.
    pub fn answer(&self, principal: &str, response: &Response) -> bool {
        let mut questions = self.lock();
        let is_theirs = |id: &&String| questions.get(*id).is_some_and(|open| open.principal == principal);
        let question = response
            .id
            .as_ref()
            .filter(is_theirs)
            .and_then(|id| questions.remove(id));
        question.is_some_and(|question| question.answer.send(response.is_accepted).is_ok())
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, OpenQuestion>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if self.questions.lock().remove(&self.id).is_some() {
            let params = json!({"requestId": self.id, "reason": "The call no longer waits for an answer."});
            (self.send)(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).to_string());
        }
    }
}

pub fn has_forms(capabilities: &ClientCapabilities) -> bool {
    capabilities.elicitation.as_ref().is_some_and(|it| it.supports_form())
}

/// Only the one word accepts. An error, a decline, a dismissal and nonsense all refuse.
pub fn is_accepted(result: Option<Json<'_>>) -> bool {
    result.and_then(|result| result.get_str("action")).as_deref() == Some("accept")
}

/// The result that asks `question` of a client from 2026-07-28 on.
pub fn input_required(question: &Question) -> JsonBuf {
    JsonBuf::of(&json!({
        "resultType": "input_required",
        "inputRequests": {INPUT_NAME: {"method": "elicitation/create", "params": params(&question.message)}},
        "requestState": question.state,
    }))
}

/// The answer that such a client sends with the call, if it sends one.
pub fn answer_in(request_state: Option<Json<'_>>, input_responses: Option<Json<'_>>) -> Option<ClientAnswer> {
    Some(ClientAnswer {
        state: request_state?.as_str()?.into_owned(),
        is_accepted: is_accepted(Some(input_responses?.get(INPUT_NAME)?)),
    })
}

fn params(message: &str) -> Value {
    json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}})
}
