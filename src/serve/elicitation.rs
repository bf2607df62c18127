//! Putting a form to a client: the gateway's confirmation, or a server's question.
//!
//! Up to 2025-11-25, the question is a request of ours, sent while the call runs. From 2026-07-28, it is the call's result,
//! and the client sends the call again with the answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use rmcp::model::ClientCapabilities;
use serde_json::json;
use tokio::sync::oneshot;

use crate::children::{Ask, Form, FormAnswer};
use crate::core::json::{Json, JsonBuf};
use crate::gateway::{ClientAnswer, Question, STATE_PREFIX};
use crate::random;

/// The name of our one entry in `inputRequests` and `inputResponses`, for each kind of form.
const CONFIRMATION: &str = "confirm";
const SERVERS_QUESTION: &str = "question";

/// Sends a message ahead of the response, and says whether it could.
pub type SendAhead = Arc<dyn Fn(String) -> bool + Send + Sync>;

/// The questions that clients have yet to answer, by their JSON-RPC id, which nobody can guess.
#[derive(Clone, Default)]
pub struct OpenQuestions(Arc<Mutex<HashMap<String, OpenQuestion>>>);

struct OpenQuestion {
    principal: String,
    answer: oneshot::Sender<FormAnswer>,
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
    pub answer: FormAnswer,
}

/// What a client of 2026-07-28 sends with a call that it makes again.
pub enum Retry {
    Confirmation(ClientAnswer),
    /// The answer to a server's question, for the call that is suspended under this state.
    Answer(String, FormAnswer),
}

impl OpenQuestions {
    /// The way to ask `principal`, whose client gets what is given to `send`.
    pub fn way_to(&self, principal: &str, send: SendAhead) -> Ask {
        let questions = self.clone();
        let principal = principal.to_owned();
        Arc::new(move |form| questions.clone().ask(principal.clone(), form, send.clone()).boxed())
    }

    async fn ask(self, principal: String, form: Form, send: SendAhead) -> Option<FormAnswer> {
        let id = format!("form-{}", random::id::<16>().ok()?);
        let (answer, answered) = oneshot::channel();
        self.lock().insert(id.clone(), OpenQuestion { principal, answer });
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":"{id}","method":"elicitation/create","params":{}}}"#,
            form.params().text()
        );
        let withdrawal = Withdrawal {
            questions: self,
            id,
            send,
        };
        if !(withdrawal.send)(request) {
            return None;
        }
        answered.await.ok()
    }

    /// Takes a `response` from `principal`, and says whether it answers a question that was put to them.
    pub fn answer(&self, principal: &str, response: Response) -> bool {
        let mut questions = self.lock();
        let is_theirs = |id: &&String| questions.get(*id).is_some_and(|open| open.principal == principal);
        let question = response
            .id
            .as_ref()
            .filter(is_theirs)
            .and_then(|id| questions.remove(id));
        question.is_some_and(|question| question.answer.send(response.answer).is_ok())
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

/// The result that asks a question of a client from 2026-07-28 on.
pub fn input_required(Question { form, state }: &Question) -> JsonBuf {
    let request = JsonBuf::object([
        ("method", JsonBuf::of(&"elicitation/create").view()),
        ("params", form.params().view()),
    ]);
    JsonBuf::object([
        ("resultType", JsonBuf::of(&"input_required").view()),
        (
            "inputRequests",
            JsonBuf::object([(input_name(state), request.view())]).view(),
        ),
        ("requestState", JsonBuf::of(&state).view()),
    ])
}

/// The answer that such a client sends with the call, if it sends one. The state alone says what it answers, so a yes to a
/// server's question is never one to the gateway's.
pub fn retry_in(request_state: Option<Json<'_>>, input_responses: Option<Json<'_>>) -> Option<Retry> {
    let state = request_state?.as_str()?.into_owned();
    let response = input_responses.and_then(|responses| responses.get(input_name(&state)));
    if state.starts_with(STATE_PREFIX) {
        return Some(Retry::Answer(state, FormAnswer::read(response)));
    }
    Some(Retry::Confirmation(ClientAnswer {
        state,
        is_accepted: FormAnswer::read(Some(response?)).is_accepted(),
    }))
}

fn input_name(state: &str) -> &'static str {
    if state.starts_with(STATE_PREFIX) {
        SERVERS_QUESTION
    } else {
        CONFIRMATION
    }
}
