//! `mcp_discover` with `refresh`: the one way in which discovery starts a server.

use std::sync::Arc;

use tokio::time::Instant;

use crate::children::{CallOptions, Children};
use crate::gateway::reply::Reply;
use crate::gateway::surface::GatewayTool;
use crate::gateway::{Caller, Gateway};
use crate::ledger::{Attempt, Completion, DecisionRef, Ledger, Status};
use crate::method::Method;
use crate::refusal::{Code, Refusal};
use crate::tool::Listing;

/// Records the attempt, starts `server`, lists its tools and records how that went. It fails if it cannot record.
pub async fn list_on_record(
    ledger: &Ledger,
    children: &Arc<Children>,
    attempt: Attempt<'_>,
    server: &str,
    options: &CallOptions<'_>,
) -> Result<(DecisionRef, Result<Arc<Listing>, Refusal>), Refusal> {
    let decision_ref = ledger.record_start(Attempt { server: Some(server), ..attempt }, None).await?;
    let started = Instant::now();
    let listed = async { children.lease(server, options).await?.tools(Some(started), options).await }.await;
    let (status, error) = match listed {
        Ok(_) => (Status::Ok, None),
        Err(_) => (Status::Failed, Some("the server did not list its tools")),
    };
    ledger.record_outcome(&decision_ref, Completion { status, duration: started.elapsed(), result: None, error }).await;
    Ok((decision_ref, listed))
}

impl Gateway {
    pub(super) async fn refresh(
        self: &Arc<Self>,
        server: Option<&str>,
        caller: &Caller,
    ) -> Result<DecisionRef, Box<Reply>> {
        let attempt = Attempt { server, ..caller.attempt(GatewayTool::Discover) };
        let server = match self.may_refresh(server, caller).await {
            Ok(server) => server,
            Err(refusal) => return Err(self.refuse(attempt, refusal.into()).await.into()),
        };
        let options = self.options(caller, server, None, None);
        let recorded = list_on_record(&self.ledger, &self.children, attempt, server, &options).await;
        let (decision_ref, listed) = recorded.map_err(|unrecorded| self.refusal(unrecorded, None))?;
        match listed {
            Ok(_) => Ok(decision_ref),
            Err(refusal) => Err(self.refusal(refusal, Some(decision_ref)).into()),
        }
    }

    /// The tools of `server`, as last listed, that the default policy lets run though they may write.
    pub fn unguarded(&self, server: &str) -> Vec<String> {
        let state = self.state();
        let known = state.servers.active.get(server).and_then(|it| self.catalog.get(server, &it.fingerprint));
        known.map(|known| state.policy.unguarded(server, &known.listing)).unwrap_or_default()
    }

    async fn may_refresh<'a>(self: &Arc<Self>, name: Option<&'a str>, caller: &Caller) -> Result<&'a str, Refusal> {
        let (state, requester) = (self.state(), &caller.requester);
        let name = name.ok_or_else(|| {
            Refusal::invalid("`refresh` starts one server, so name it in `server`. Nothing was started.")
        })?;
        let Some(server) = state.servers.active.get(name) else { return Err(self.unknown_server(caller, name).await) };
        let through = |method: &Arc<Method>| {
            let uses_it = method.steps.iter().any(|step| step.server == name);
            uses_it
                && state.policy.may_run(requester, &method.facts)
                && state.policy.may_use(requester, name, Some(&method.facts))
        };
        if self.view(&state, requester, server).usable || state.methods().any(through) {
            return Ok(name);
        }
        let message = format!(
            "Policy lets `{}` call nothing on `{name}`, so it was not started. A reviewer can change that.",
            requester.principal.name
        );
        Err(Refusal::new(Code::Denied, message))
    }
}
