//! The one path to a child. `mcp_call`, each step of a Method and `metamcp call` all go through [`Gateway::govern`].
//!
//! The types keep it the only one: policy alone makes a [`Permit`], the ledger alone turns that into a
//! [`Recorded`](crate::ledger::Recorded), and a child's connection sends nothing without using one up.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::reply::{Relayed, Reply};
use super::state::State;
use super::surface::{CallInput, GatewayTool};
use super::visible::{near_tools, unknown_tool};
use super::{Caller, Gateway};
use crate::children::{self, CallOptions, Lease, Progress, ProgressSink};
use crate::config::Server;
use crate::json::{Json, JsonBuf};
use crate::ledger::{Attempt, Completion, Status};
use crate::limits::{KIB, NAME_BYTES, TIMEOUT_MS};
use crate::policy::{Arguments, Call, DecisionInputs, Denial, Permit};
use crate::refusal::{Code, Refusal};
use crate::tool::Listing;
use crate::{clock, text};

/// A tool that is not in a listing older than this may have been added since, by a child that did not say so.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl Gateway {
    /// Decide, record, send, mask, record.
    pub(super) async fn govern(
        self: &Arc<Self>,
        attempt: Attempt<'_>,
        call: Call,
        caller: &Caller,
        options: &CallOptions<'_>,
    ) -> Reply {
        let call = Arc::new(call);
        let attempt =
            Attempt { server: Some(&call.server), child_tool: Some(&call.tool), args: Some(&call.args), ..attempt };

        let (permit, child, listing) = match self.decide(&call, caller, options).await {
            Ok(permitted) => permitted,
            Err(denial) => return self.refuse(attempt, denial).await,
        };
        let (recorded, decision_ref) = match self.ledger.record(attempt, permit).await {
            Ok(recorded) => recorded,
            Err(unrecorded) => return self.refusal(unrecorded, None),
        };

        let sent_at = Instant::now();
        let answer = match child.send(recorded, &listing, options).await {
            Ok(result) => Ok(self.relay(result).await),
            Err(refusal) => Err(refusal),
        };

        self.ledger.record_outcome(&decision_ref, ending(&answer, sent_at.elapsed())).await;
        match answer {
            Ok(result) => {
                let was_restarted = self.children.note_use(&child, (&caller.requester.principal.name, &caller.client));
                Reply::relayed(result, decision_ref, was_restarted.then(|| call.server.clone()))
            }
            Err(refusal) => self.refusal(refusal, Some(decision_ref)),
        }
    }

    /// Resolves the names and asks policy. The child starts only if some definition of the tool would be allowed, and
    /// the verdict is on the definition that the running child gives.
    async fn decide(
        self: &Arc<Self>,
        call: &Arc<Call>,
        caller: &Caller,
        options: &CallOptions<'_>,
    ) -> Result<(Permit, Lease, Arc<Listing>), Denial> {
        let (state, arrived, masker) = (self.state(), Instant::now(), &self.settings.masker);
        let Some(server) = state.servers.active.get(&call.server) else {
            return Err(self.unknown_server(caller, &call.server).await.into());
        };
        if call.tool.len() > NAME_BYTES {
            return Err(unknown_tool(&state, caller, call, None).into());
        }
        if masker.name(&call.tool) != call.tool {
            let message = "The tool's name holds a credential of the config, so the ledger cannot name it. \
                Its owner must choose another credential. Nothing was sent.";
            return Err(Refusal::new(Code::UnknownTool, message).into());
        }
        if !self.children.has_listed(&call.server, &call.tool) {
            self.check_before_start(&state, server, call, caller).await?;
        }

        let child = self.children.lease(&call.server, options).await?;
        // A pinned server is asked every time, since a child need not announce a change.
        let pinned = state.policy.folder.pins.contains_key(&call.server);
        let mut listing = child.tools(pinned.then_some(arrived), options).await?;
        if listing.get(&call.tool).is_none() {
            listing = child.tools(arrived.checked_sub(LOOK_AGAIN_AFTER), options).await?;
        }

        // Starting the child may have taken long enough for a reload. A new policy was not written for an old entry.
        let state = self.state();
        let is_current =
            |now: &Arc<Server>| Arc::ptr_eq(now, child.server()) || now.endpoint == child.server().endpoint;
        if !state.servers.active.get(&call.server).is_some_and(is_current) {
            return Err(children::unavailable(&call.server, "was changed in the config while it started.").into());
        }
        let tool = listing.get(&call.tool).ok_or_else(|| unknown_tool(&state, caller, call, Some(&listing)))?;
        let permit = state.policy.permit(
            DecisionInputs { requester: &caller.requester, now: &clock::now(), masker },
            call,
            tool,
        )?;
        self.mask_guard.check(&permit)?;
        Ok((permit, child, listing))
    }

    /// Refuses a call that no definition of its tool would get allowed. The cache only helps to word the refusal.
    async fn check_before_start(
        &self,
        state: &State,
        server: &Server,
        call: &Call,
        caller: &Caller,
    ) -> Result<(), Denial> {
        let inputs = DecisionInputs { requester: &caller.requester, now: &clock::now(), masker: &self.settings.masker };
        let Err(mut denial) = state.policy.check_before_start(inputs, call) else { return Ok(()) };
        let Some(known) = self.catalog.load(&server.name, &server.fingerprint).await else { return Err(denial) };
        if let Some(tool) = known.listing.get(&call.tool) {
            return Err(state.policy.denial_as(inputs, call, tool).unwrap_or(denial));
        }
        // A policy that names its tools denies a misspelt one.
        let near = near_tools(state, caller, call, &known.listing);
        denial.refusal.message = denial.refusal.message.replace(" Nothing was", &(near + " Nothing was"));
        Err(denial)
    }

    /// `mcp_call`.
    pub(super) async fn call(self: &Arc<Self>, arguments: JsonBuf, caller: &Caller) -> Reply {
        let attempt = caller.attempt(GatewayTool::Call);
        match read_call(arguments.view()) {
            Ok((call, timeout)) => {
                // The call has its own copy, and may be long in flight.
                drop(arguments);
                let options = self.options(caller, &call.server, timeout, caller.progress.clone());
                self.govern(attempt, call, caller, &options).await
            }
            Err(refusal) => {
                let (server, tool) = (arguments.view().get_str("server"), arguments.view().get_str("tool"));
                self.refuse(
                    Attempt { server: server.as_deref(), child_tool: tool.as_deref(), ..attempt },
                    refusal.into(),
                )
                .await
            }
        }
    }

    /// The terms of a call to `server`. A child's progress is masked on its way to `progress`.
    pub(super) fn options<'a>(
        &self,
        caller: &'a Caller,
        server: &str,
        timeout: Option<Duration>,
        progress: Option<ProgressSink>,
    ) -> CallOptions<'a> {
        let timeout = timeout.or_else(|| Some(self.state().servers.active.get(server)?.timeout)).unwrap_or_default();
        let progress = progress.map(|sink| -> ProgressSink {
            let (masker, redact_patterns) = (self.settings.masker.clone(), self.settings.redact_patterns);
            Arc::new(move |report: Progress| {
                let masked = report.message.as_deref().map(|text| masker.message(text, redact_patterns));
                sink(Progress { message: masked.map(|text| text::cut(&text, 4 * KIB).into_owned()), ..report });
            })
        });
        CallOptions { progress, trace: &caller.trace, ..CallOptions::new(timeout, &caller.cancel) }
    }
}

fn read_call(arguments: Json<'_>) -> Result<(Call, Option<Duration>), Refusal> {
    let CallInput { server, tool, args, timeout_ms } = GatewayTool::Call.read(arguments)?;
    if timeout_ms.is_some_and(|ms| !(1..=TIMEOUT_MS).contains(&ms)) {
        return Err(Refusal::invalid(format!("`timeoutMs` must be from 1 to {TIMEOUT_MS}. Nothing was sent.")));
    }
    Ok((Call { server, tool, args: read_arguments(args)?, step_of: None }, timeout_ms.map(Duration::from_millis)))
}

/// An object, or a string that holds one, as some clients send it. It is parsed once, here, before policy.
pub fn read_arguments(given: Option<Json<'_>>) -> Result<Arguments, Refusal> {
    let given = given.unwrap_or(Json::EMPTY_OBJECT);
    match given.as_str() {
        Some(text) => Arguments::new(
            Json::parse(&text).map_err(|invalid| Refusal::unreadable("The string of arguments", &invalid))?.to_buf(),
        ),
        None => Arguments::new(given.to_buf()),
    }
}

fn ending(answer: &Result<Relayed, Refusal>, duration: Duration) -> Completion<'_> {
    let (status, error) = match answer.as_ref().map_err(|refusal| refusal.code) {
        Ok(result) if result.is_error => (Status::ToolError, Some("the tool reported an error")),
        Ok(_) => (Status::Ok, None),
        Err(Code::Unavailable) => (Status::Failed, Some("the call could not be sent")),
        Err(Code::ChildError) => (Status::Failed, Some("the server gave a protocol error")),
        Err(Code::TooLarge) => (Status::Unknown, Some("the call ran, and its reply was past a limit")),
        Err(_) => (Status::Unknown, Some("the call was sent, and no usable answer came")),
    };
    Completion { status, duration, result: answer.as_ref().ok().map(|result| &result.digest), error }
}
