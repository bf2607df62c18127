//! The one path to a child. `mcp_call`, each step of a Method and `metamcp call` all go through [`Gateway::govern`].
//!
//! The types keep it the only one: policy alone makes a [`Permit`], the ledger alone turns that into a
//! [`Recorded`], and a child's connection sends nothing without using one up.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Gateway;
use super::asking::{Asking, Stop};
use super::caller::Caller;
use super::deciding::on_server;
use super::denial::UnrecordedRefusal;
use super::input::read_call;
use super::questions::Relay;
use super::reply::{MaskedResult, Reply};
use super::state::State;
use super::visible::{similar_tools, unknown_tool};
use crate::children::{self, CallOptions, Lease, ProgressSink};
use crate::config::Server;
use crate::core::json::JsonBuf;
use crate::core::limits::NAME_BYTES;
use crate::core::record::{GatewayTool, Status};
use crate::ledger::{Attempt, Completion, DecisionRef, Recorded, Transaction};
use crate::policy::{Answers, Call, Denial, Permit};
use crate::refusal::{Code, Delivery, Refusal};
use crate::tool::{Listing, Tool};

/// A tool that is not in a listing older than this may have been added since, by a child that did not say so.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// A call that policy has permitted, and the child that is to get it.
struct Permitted {
    transaction: Transaction,
    permit: Permit,
    child: Lease,
    /// The child's tools, as they were when policy decided.
    listing: Arc<Listing>,
}

/// The same, once the permit is on record.
struct Cleared {
    recorded: Recorded,
    decision: DecisionRef,
    child: Lease,
    listing: Arc<Listing>,
}

impl Gateway {
    /// Decide, record, send, mask, record. A call that is held starts over each time that a person has answered.
    #[tracing::instrument(level = "debug", name = "call", skip_all, fields(principal = attempt.principal))]
    pub(super) async fn govern(
        self: &Arc<Self>,
        attempt: Attempt<'_>,
        call: Call,
        caller: &Caller,
        options: &CallOptions<'_>,
    ) -> Reply {
        let call = Arc::new(call);
        let attempt = Attempt {
            server: Some(&call.server),
            child_tool: Some(&call.tool),
            args: Some(&call.args),
            ..attempt
        };

        let mut asking = Asking::new(self, attempt, caller);
        let mut renewed = Cow::Borrowed(options);
        let Cleared {
            recorded,
            decision,
            child,
            listing,
        } = loop {
            let stop = match self.clear(attempt, &call, caller, &renewed, asking.answers()).await {
                Ok(cleared) => break cleared,
                Err(stop) => stop,
            };
            if let ControlFlow::Break(reply) = Box::pin(asking.after(stop)).await {
                return reply;
            }
            // The wait for a person does not count against the call's own time.
            renewed = Cow::Owned(CallOptions {
                deadline: Instant::now() + options.timeout,
                progress: asking.wait.continued(options.progress.clone()),
                ..*options
            });
        };

        let asker = caller.asker.as_ref().filter(|_| child.server().may_ask);
        let relay = asker.map(|asker| self.relay(child.server(), caller.principal(), asker));
        if let Some(relay) = &relay {
            renewed.to_mut().asker = Some(&relay.asker);
        }
        let sent_at = Instant::now();
        let answer = match child.send(recorded, &listing, &renewed).await {
            Ok(result) => Ok(self.mask_result(result).await),
            Err(refusal) => Err(refusal),
        };

        let completion = completion(&answer, sent_at.elapsed(), relay.as_ref().map_or(0, Relay::asked));
        self.ledger.record_outcome(&decision, completion).await;
        match answer {
            Ok(result) => {
                let was_restarted = self.children.note_use(&child, (caller.principal(), &caller.client));
                Reply::relayed(result, decision, was_restarted.then(|| call.server.clone()))
            }
            Err(refusal) => self.refusal_reply(refusal, Some(decision)),
        }
    }

    async fn clear(
        self: &Arc<Self>,
        attempt: Attempt<'_>,
        call: &Arc<Call>,
        caller: &Caller,
        options: &CallOptions<'_>,
        answers: Answers<'_>,
    ) -> Result<Cleared, Stop> {
        let Permitted {
            transaction,
            permit,
            child,
            listing,
        } = self.decide(call, caller, options, answers).await?;
        let (recorded, decision) = self.ledger.record_permit(transaction, attempt, permit).await?;
        Ok(Cleared {
            recorded,
            decision,
            child,
            listing,
        })
    }

    /// Resolves the names and asks policy. The child starts only if some definition of the tool would be allowed, and
    /// the decision is on the definition that the running child gives.
    async fn decide(
        self: &Arc<Self>,
        call: &Arc<Call>,
        caller: &Caller,
        options: &CallOptions<'_>,
        answers: Answers<'_>,
    ) -> Result<Permitted, Stop> {
        let arrived = Instant::now();
        let state = self.state();
        let Some(server) = state.servers.active.get(&call.server) else {
            return Err(Box::pin(self.unknown_server(caller, &call.server)).await.into());
        };
        self.check_tool_name(call)?;
        if !self.children.has_listed(&call.server, caller.principal(), &call.tool) {
            Box::pin(self.check_before_start(&state, server, call, caller)).await?;
        }

        let child = self.children.lease(&call.server, caller.principal(), options).await?;
        // A pinned server is asked for its tools every time, since a child need not announce a change.
        let is_pinned = state.policy.folder.pins.contains_key(&call.server);
        let mut listing = child.tools(is_pinned.then_some(arrived), options).await?;
        if state.tool(server, &listing, &call.tool).is_none() {
            listing = child.tools(arrived.checked_sub(LOOK_AGAIN_AFTER), options).await?;
        }

        // Starting the child may have taken long enough for a reload, so the state is taken anew.
        let state = self.state();
        check_entry_is_current(&state, &child)?;
        let Some(tool) = state.tool(child.server(), &listing, &call.tool) else {
            return Err(unknown_tool(call, similar_tools(&state, caller, child.server(), call, &listing)).into());
        };
        check_protocol_arguments(tool, call)?;
        let mut transaction = self.begin(&state).await?;
        let inputs = on_server(self.inputs(&transaction, caller, answers), child.server());
        let permitted = state.policy.permit(inputs, call, tool);
        // Nobody is asked about a call that this would refuse afterwards.
        if matches!(permitted, Ok(_) | Err(Denial::Held(_))) {
            let effect = state.policy.effect(&call.server, tool);
            self.mask_guard.refuse_written_mask(effect, &call.args)?;
        }
        let allowed = permitted.as_ref().ok().map(Permit::evaluation);
        self.add_shadow(&mut transaction, &state, caller, allowed, |shadow, inputs| {
            shadow.rehearse(on_server(inputs, child.server()), call, Some(tool))
        });
        match permitted {
            Ok(permit) => Ok(Permitted {
                transaction,
                permit,
                child,
                listing,
            }),
            Err(denial) => Err(Stop::denied(denial, transaction)),
        }
    }

    /// A decision names its tool exactly, so the name must fit a record and hold no credential.
    fn check_tool_name(&self, call: &Call) -> Result<(), Refusal> {
        if call.tool.len() > NAME_BYTES {
            return Err(unknown_tool(call, Vec::new()));
        }
        if self.settings.masker.name(&call.tool) != call.tool {
            let cause = "The tool's name holds a credential of the config, so the ledger cannot name it. \
                Its owner must choose another credential.";
            return Err(Refusal::not_sent(Code::UnknownTool, cause));
        }
        Ok(())
    }

    /// Refuses a call that no definition of its tool would get allowed. The cached listing only improves the message.
    async fn check_before_start(
        &self,
        state: &State,
        server: &Server,
        call: &Call,
        caller: &Caller,
    ) -> Result<(), Stop> {
        let check = |transaction: &Transaction| {
            let inputs = on_server(self.inputs(transaction, caller, Answers::None), server);
            state.policy.check_before_start(inputs, call)
        };
        if check(&self.begin(state).await?).is_ok() {
            return Ok(());
        }
        // No transaction may wait for the cache, so the call is decided again in a new one.
        let catalog = self.catalog.of(server, caller.principal());
        let cached = catalog.load(&server.name, &server.fingerprint).await;
        let cached = cached.map(|cached| cached.with(state.protocol_tools(server)));
        let listing = cached.as_ref().map(|cached| &cached.listing);
        let tool = listing.and_then(|listing| listing.get(&call.tool));
        // A policy that names its tools denies a misspelt one.
        let similar_names = listing
            .filter(|_| tool.is_none())
            .map(|listing| similar_tools(state, caller, server, call, listing));

        let mut transaction = self.begin(state).await?;
        let Err(denial) = check(&transaction) else {
            return Ok(());
        };
        let inputs = on_server(self.inputs(&transaction, caller, Answers::None), server);
        let as_defined = tool.and_then(|tool| state.policy.denial_if_defined_as(inputs, call, tool));
        let mut refused = UnrecordedRefusal::from(as_defined.unwrap_or(denial));
        refused.refusal.similar_names = similar_names.unwrap_or_default();
        self.add_shadow(&mut transaction, state, caller, None, |shadow, inputs| {
            shadow.rehearse(on_server(inputs, server), call, tool)
        });
        Err(Stop::refused(refused, transaction))
    }

    /// Records an attempt that was refused before policy decided.
    pub(super) async fn refuse(&self, attempt: Attempt<'_>, refusal: Refusal) -> Reply {
        self.refuse_in(Transaction::without_history(), attempt, refusal.into())
            .await
    }

    /// Records a refused attempt. If even that fails, the caller is told so instead.
    pub(super) async fn refuse_in(
        &self,
        transaction: Transaction,
        attempt: Attempt<'_>,
        refused: UnrecordedRefusal,
    ) -> Reply {
        let UnrecordedRefusal { refusal, evaluation } = refused;
        match self
            .ledger
            .record_refusal(transaction, attempt, &refusal, evaluation.as_deref())
            .await
        {
            Ok(decision) => self.refusal_reply(refusal, Some(decision)),
            Err(unrecorded) => self.refusal_reply(unrecorded, None),
        }
    }

    /// `mcp_call`.
    pub(super) async fn call(self: &Arc<Self>, arguments: JsonBuf, caller: &Caller) -> Reply {
        let attempt = caller.attempt(GatewayTool::Call);
        match read_call(arguments.view()) {
            Ok((call, timeout)) => {
                // The call has its own copy, and may be long in flight.
                drop(arguments);
                let options = self.call_options(caller, &call.server, timeout, caller.progress.clone());
                self.govern(attempt, call, caller, &options).await
            }
            Err(refusal) => {
                let server = arguments.view().get_str("server");
                let tool = arguments.view().get_str("tool");
                self.refuse(
                    Attempt {
                        server: server.as_deref(),
                        child_tool: tool.as_deref(),
                        ..attempt
                    },
                    refusal,
                )
                .await
            }
        }
    }

    /// With no `timeout`, a call has that of its `server`.
    pub(super) fn call_options<'a>(
        &self,
        caller: &'a Caller,
        server: &str,
        timeout: Option<Duration>,
        progress: Option<ProgressSink>,
    ) -> CallOptions<'a> {
        let timeout = timeout
            .or_else(|| Some(self.state().servers.active.get(server)?.timeout))
            .unwrap_or_default();
        let progress = progress.map(|sink| self.masked_progress(sink));
        CallOptions {
            progress,
            trace: &caller.trace,
            token: caller.token.as_ref(),
            ..CallOptions::new(timeout, &caller.cancel)
        }
    }
}

/// A policy that was loaded together with a new entry for a server was not written for a child of the old entry.
fn check_entry_is_current(state: &State, child: &Lease) -> Result<(), Refusal> {
    let started_from = child.server();
    match state.servers.active.get(&started_from.name) {
        Some(entry) if Arc::ptr_eq(entry, started_from) => Ok(()),
        Some(entry) if entry.starts_the_same_child_as(started_from) => Ok(()),
        _ => Err(children::unavailable(
            &started_from.name,
            "was changed in the config while it started.",
        )),
    }
}

/// A child checks the arguments of its own tools. Those of the gateway's become a request, so they are checked here.
fn check_protocol_arguments(tool: &Tool, call: &Call) -> Result<(), Refusal> {
    match tool.protocol.map(|tool| tool.params(call.args.json())) {
        Some(Err(error)) => {
            let cause = format!("The arguments of `{}` are wrong: {error}.", tool.name);
            Err(Refusal::invalid_arguments(cause))
        }
        Some(Ok(_)) | None => Ok(()),
    }
}

/// What the ledger is told of a child's `answer`.
fn completion(answer: &Result<MaskedResult, Refusal>, duration: Duration, questions: u32) -> Completion<'_> {
    let (status, error) = match answer {
        Ok(result) if result.is_error => (Status::ToolError, Some("the tool reported an error")),
        Ok(_) => (Status::Ok, None),
        Err(refusal) => match refusal.code {
            _ if refusal.delivery == Delivery::NotSent => (Status::Failed, Some("the call could not be sent")),
            Code::ChildError => (Status::Failed, Some("the server gave a protocol error")),
            Code::TooLarge => (Status::Unknown, Some("the call ran, and its reply was past a limit")),
            _ => (Status::Unknown, Some("the call was sent, and no usable answer came")),
        },
    };
    Completion {
        status,
        duration,
        result: answer.as_ref().ok().map(|result| (result.json.view(), &result.digest)),
        error,
        questions,
    }
}
