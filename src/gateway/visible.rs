//! What a caller is shown: the servers, tools and Methods that some arguments could get allowed.

use std::sync::Arc;

use super::Gateway;
use super::caller::Caller;
use super::state::State;
use super::view::ServerView;
use crate::catalog::CachedListing;
use crate::config::Server;
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::method::Method;
use crate::policy::{Call, Requester, Visibility};
use crate::refusal::{Code, Hint, Refusal};
use crate::spelling::similar_names;
use crate::tool::{Listing, Tool};
use crate::workers::Pool;

impl Gateway {
    pub(super) fn view(&self, state: &State, requester: &Requester, server: &Server) -> ServerView {
        self.views.get(
            &state.policy,
            requester,
            server.into(),
            self.known_tools(state, server, &requester.principal.name),
        )
    }

    /// The tools that `server` had for `principal` when it was last listed, with its protocol tools.
    pub(super) fn known_tools(&self, state: &State, server: &Server, principal: &str) -> Option<Arc<CachedListing>> {
        let known = self.catalog.listing_of(server, principal)?;
        Some(known.with(state.protocol_tools(server)))
    }

    /// The Methods that `requester` may be able to run.
    pub(super) fn runnable(&self, state: &State, requester: &Requester) -> Vec<Arc<Method>> {
        let may_run = |method: &&Arc<Method>| {
            state.policy.may_run(requester, &method.facts) && !self.seems_certain_to_fail(state, method, requester)
        };
        state.methods().filter(may_run).cloned().collect()
    }

    /// [`Self::runnable`], for a thread that runs calls.
    pub async fn methods_for(self: &Arc<Self>, requester: &Arc<Requester>) -> Vec<Arc<Method>> {
        let gateway = self.clone();
        let requester = requester.clone();
        Pool::General
            .run(async move { gateway.runnable(&gateway.state(), &requester) })
            .await
    }

    pub(super) async fn unknown_server(self: &Arc<Self>, caller: &Caller, name: &str) -> Refusal {
        let gateway = self.clone();
        let requester = caller.requester.clone();
        let wanted = name.to_owned();
        let similar = Pool::General.run(async move {
            let state = gateway.state();
            let servers = &state.servers.active;
            let is_shown = |name: &str| {
                servers
                    .get(name)
                    .is_some_and(|server| gateway.view(&state, &requester, server).usable)
            };
            similar_names(&wanted, servers.keys().map(String::as_str), is_shown)
        });
        Refusal {
            similar_names: similar.await,
            hint: Some(Hint::ListServers),
            ..Refusal::not_sent(Code::UnknownServer, format!("There is no server `{name}`."))
        }
    }
}

/// The tools of `listing` that `caller` may have meant.
pub(super) fn similar_tools(
    state: &State,
    caller: &Caller,
    server: &Server,
    call: &Call,
    listing: &Listing,
) -> Vec<String> {
    let is_shown = |tool: &Tool| state.policy.visibility(&caller.requester, server.into(), tool) == Visibility::Shown;
    let names = listing.tools().iter().map(|tool| tool.name.as_str());
    similar_names(&call.tool, names, |name| listing.get(name).is_some_and(is_shown))
}

pub(super) fn unknown_tool(call: &Call, similar_names: Vec<String>) -> Refusal {
    let mut cause = format!("The server `{}` has no tool `{}`.", call.server, call.tool);
    if let Some(key) = ProtocolTool::named(&call.tool).map(ProtocolTool::key) {
        cause += &format!(
            r#" It gains that with "{key}": true in the policy folder's servers.json or, with no such folder, in its entry."#
        );
    }
    Refusal {
        similar_names,
        hint: Some(Hint::ListTools),
        ..Refusal::not_sent(Code::UnknownTool, cause)
    }
}
