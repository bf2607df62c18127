//! A call that takes several requests. From 2026-07-28, a client gets a server's question as the result of its request, and
//! sends that again with the answer. Meanwhile the call stays in flight here, so the second request sends nothing anew.

use std::sync::Arc;

use super::Gateway;
use super::caller::Caller;
use super::confirm::Question;
use super::reply::Reply;
use super::running::{Event, RunningCall};
use super::suspended::Owner;
use crate::children::{ClientId, FormAnswer};
use crate::core::digest::Digest;
use crate::core::json::JsonBuf;
use crate::core::record::GatewayTool;
use crate::refusal::{Code, Delivery, Refusal};

/// What one request comes to.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every round is a reply, and none is kept"
)]
pub enum Round {
    Reply(Reply),
    Question(Question),
}

impl Gateway {
    /// Whether any server may ask a question. If none may, no call needs [`Self::begin_rounds`].
    pub fn relays_questions(&self) -> bool {
        self.state().servers.active.values().any(|server| server.may_ask)
    }

    /// [`Self::answer`], up to the call's end or its first question.
    pub async fn begin_rounds(
        self: &Arc<Self>,
        tool: GatewayTool,
        arguments: &JsonBuf,
        caller: &Caller,
        client: Option<ClientId>,
    ) -> Round {
        let gateway = self.clone();
        let its_arguments = arguments.clone();
        let run = |caller| async move { gateway.answer(tool, Ok(its_arguments), &caller).await };
        let call = RunningCall::start(caller, client, self.stopping.child_token(), run);
        self.follow(call, tool, arguments, caller).await
    }

    /// Gives the call that is suspended under `state` its `answer`, and goes on up to its end or its next question.
    pub async fn resume(
        &self,
        state: &str,
        answer: FormAnswer,
        tool: GatewayTool,
        arguments: &JsonBuf,
        caller: &Caller,
    ) -> Round {
        let Some((call, to_the_server)) = self.suspended.take(state, &owner(tool, arguments, caller)) else {
            return Round::Reply(self.refuse(caller.attempt(tool), nobody_waits()).await);
        };
        let _ = to_the_server.send(answer);
        self.follow(call, tool, arguments, caller).await
    }

    async fn follow(&self, mut call: RunningCall, tool: GatewayTool, arguments: &JsonBuf, caller: &Caller) -> Round {
        loop {
            let (form, answer) = match call.next(caller).await {
                Event::Ended(reply) => return Round::Reply(*reply),
                Event::Asked(form, answer) => (form, answer),
            };
            match self.suspended.suspend(owner(tool, arguments, caller), call, answer) {
                Ok(state) => return Round::Question(Question { form, state }),
                Err(unasked) => call = unasked,
            }
        }
    }
}

fn owner(tool: GatewayTool, arguments: &JsonBuf, caller: &Caller) -> Owner {
    Owner {
        principal: caller.principal().to_owned(),
        request: Digest::of(&[tool.name(), arguments.view().digest().as_str()]),
        bytes: arguments.text().len(),
    }
}

fn nobody_waits() -> Refusal {
    let cause = "This answers a server's question, and no call of yours with these arguments waits for that here. The question \
        has expired, has been answered, or was asked by another gateway. The call was sent before the question, and may have \
        taken effect, so check before you repeat it.";
    Refusal::new(Code::OutcomeUnknown, Delivery::NotACall, cause)
}
