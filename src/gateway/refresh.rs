//! Starting a server in order to list its tools. It is recorded, and calls no tool.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Gateway;
use super::caller::Caller;
use super::reply::Reply;
use super::settings::Settings;
use super::state::State;
use crate::children::CallOptions;
use crate::core::error::{Error, Result};
use crate::core::record::{GatewayTool, Status};
use crate::ledger::{Attempt, Completion, DecisionRef};
use crate::limits::STARTS_AT_ONCE;
use crate::method::Method;
use crate::refusal::{Code, Delivery, Refusal};
use crate::spelling::did_you_mean;
use crate::tool::Listing;
use crate::workers::Pool;

/// The tools of each of `names`, for a reviewer who pins them. Each listing is recorded as a refresh by `principal`.
///
/// No policy is asked, since a reviewer may pin a server that only others may call. The policy folder is not even loaded,
/// since pinning anew is how a broken pin file is mended.
pub async fn list_for_review(
    settings: Settings,
    principal: &str,
    names: &[String],
    stop: &CancellationToken,
) -> Result<Vec<Result<Arc<Listing>>>> {
    let state = State::of_servers_alone(&settings)?;
    // This gateway is handed to nobody, so it makes no call under the default policy that it has.
    let gateway = Gateway::with_state(settings, state);
    let servers = &gateway.state().servers.active;
    let listings = names.iter().map(async |name| {
        let Some(server) = servers.get(name) else {
            let config = gateway.settings.places.config.path.display();
            let suggestion = did_you_mean(name, servers.keys().map(String::as_str));
            return Err(Error::new(format!(
                "there is no server `{name}` in {config}.{suggestion}"
            )));
        };
        let attempt = Attempt::new(GatewayTool::Discover, principal, None);
        let recorded = gateway
            .list_on_record(attempt, name, &CallOptions::new(server.timeout, stop))
            .await;
        recorded
            .and_then(|(_, listed)| listed)
            .map_err(|refusal| Error::new(refusal.message()))
    });
    let listings = futures_util::stream::iter(listings)
        .buffered(STARTS_AT_ONCE)
        .collect()
        .await;
    gateway.children.stop().await;
    gateway
        .ledger
        .sync()
        .await
        .map_err(|refusal| Error::new(refusal.message()))?;
    Ok(listings)
}

impl Gateway {
    /// Records the attempt, starts `server`, lists its tools and records how that went. It fails if it cannot record.
    async fn list_on_record(
        &self,
        attempt: Attempt<'_>,
        server: &str,
        options: &CallOptions<'_>,
    ) -> Result<(DecisionRef, Result<Arc<Listing>, Refusal>), Refusal> {
        let decision = self
            .ledger
            .record_refresh(Attempt {
                server: Some(server),
                ..attempt
            })
            .await?;
        let started = Instant::now();
        let listed = async {
            self.children
                .lease(server, attempt.principal, options)
                .await?
                .tools(Some(started), options)
                .await
        }
        .await;
        let (status, error) = match listed {
            Ok(_) => (Status::Ok, None),
            Err(_) => (Status::Failed, Some("the server did not list its tools")),
        };
        let completion = Completion {
            status,
            duration: started.elapsed(),
            result: None,
            error,
            questions: 0,
        };
        self.ledger.record_outcome(&decision, completion).await;
        Ok((decision, listed))
    }

    /// `mcp_discover` with `refresh`, which is the one way in which discovery starts a server.
    pub(super) async fn refresh(
        self: &Arc<Self>,
        server: Option<&str>,
        caller: &Caller,
    ) -> Result<DecisionRef, Box<Reply>> {
        let attempt = Attempt {
            server,
            ..caller.attempt(GatewayTool::Discover)
        };
        let server = match self.may_refresh(server, caller).await {
            Ok(server) => server,
            Err(refusal) => return Err(self.refuse(attempt, refusal).await.into()),
        };
        let options = self.call_options(caller, server, None, None);
        let recorded = self.list_on_record(attempt, server, &options).await;
        let (decision, listed) = recorded.map_err(|unrecorded| self.refusal_reply(unrecorded, None))?;
        match listed {
            Ok(_) => {
                // The reply does not wait for it, and a search says if it has failed.
                drop(self.embedding(server, caller).map(tokio::spawn));
                Ok(decision)
            }
            Err(refusal) => Err(self.refusal_reply(refusal, Some(decision)).into()),
        }
    }

    /// The work of embedding the new tools of `server` with the local model. `None` if search does not use that.
    pub fn embedding(&self, server: &str, caller: &Caller) -> Option<impl Future<Output = Result<()>> + use<>> {
        let semantic = self.catalog.semantic()?.ok()?;
        let state = self.state();
        let known = self.known_tools(&state, state.servers.active.get(server)?, caller.principal())?;
        Some(Pool::General.run(semantic.embed_ahead(known, self.settings.masker.clone())?))
    }

    /// The tools of `server`, as last listed, that the default policy lets run though they may write.
    pub fn unguarded(&self, server: &str, caller: &Caller) -> Vec<String> {
        let state = self.state();
        let known = state
            .servers
            .active
            .get(server)
            .and_then(|it| self.known_tools(&state, it, caller.principal()));
        known
            .map(|known| state.policy.unguarded(server, &known.listing))
            .unwrap_or_default()
    }

    async fn may_refresh<'a>(self: &Arc<Self>, name: Option<&'a str>, caller: &Caller) -> Result<&'a str, Refusal> {
        let state = self.state();
        let requester = &caller.requester;
        let name = name.ok_or_else(|| {
            let cause = "`refresh` starts one server, so name it in `server`. Nothing was started.";
            Refusal::new(Code::InvalidArguments, Delivery::NotACall, cause)
        })?;
        let Some(server) = state.servers.active.get(name) else {
            return Err(self.unknown_server(caller, name).await);
        };
        let through = |method: &Arc<Method>| {
            let uses_it = method.steps.iter().any(|step| step.server == name);
            uses_it
                && state.policy.may_run(requester, &method.facts)
                && state
                    .policy
                    .may_use(requester, server.as_ref().into(), Some(&method.facts))
        };
        if self.view(&state, requester, server).usable || state.methods().any(through) {
            return Ok(name);
        }
        let message = format!(
            "Policy lets `{}` call nothing on `{name}`, so it was not started. A reviewer can change that.",
            requester.principal.name
        );
        Err(Refusal::new(Code::Denied, Delivery::NotACall, message))
    }
}
