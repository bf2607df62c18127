//! What a caller is shown: all but what policy denies them whatever the arguments.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::state::State;
use super::{Caller, Gateway};
use crate::catalog::CachedListing;
use crate::config::Server;
use crate::method::Method;
use crate::policy::{Call, Policy, Requester, Visibility};
use crate::refusal::{Code, Refusal};
use crate::text;
use crate::tool::{Listing, Tool};
use crate::workers::Pool;

/// How many pairs of a caller and a server are remembered before all are forgotten.
const REMEMBERED: usize = 16_384;

/// One server, as one caller sees it.
#[derive(Clone)]
pub struct ServerView {
    /// Whether it could have a tool that the caller may call.
    pub usable: bool,
    pub known: Option<Arc<CachedListing>>,
    /// For each tool of `known`.
    visibility: Arc<[Visibility]>,
}

impl ServerView {
    pub fn tool(&self, index: usize) -> Option<&Tool> {
        self.known.as_ref()?.listing.tools().get(index).filter(|_| self.visibility(index) == Visibility::Shown)
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        (0..self.visibility.len()).filter_map(|index| self.tool(index))
    }

    pub fn visibility(&self, index: usize) -> Visibility {
        self.visibility.get(index).copied().unwrap_or(Visibility::Hidden)
    }

    /// How many of its tools have `visibility`.
    pub fn count(&self, visibility: Visibility) -> usize {
        self.visibility.iter().filter(|its| **its == visibility).count()
    }
}

/// Views, which hold until the policy or the listing changes.
#[derive(Default)]
pub struct ViewCache(Mutex<HashMap<(Requester, String), CachedView>>);

struct CachedView {
    policy: Weak<Policy>,
    view: ServerView,
}

impl Gateway {
    pub(super) fn view(&self, state: &State, requester: &Requester, server: &Server) -> ServerView {
        let known = self.catalog.get(&server.name, &server.fingerprint);
        let key = (requester.clone(), server.name.clone());
        let memo = || self.visibility.0.lock().unwrap_or_else(PoisonError::into_inner);
        let holds = |found: &&CachedView| {
            found.policy.as_ptr() == Arc::as_ptr(&state.policy)
                && found.view.known.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr)
        };
        if let Some(found) = memo().get(&key).filter(holds) {
            return found.view.clone();
        }
        let tools = known.iter().flat_map(|known| known.listing.tools());
        let visibility: Arc<[_]> = tools.map(|tool| state.policy.visibility(requester, &server.name, tool)).collect();
        let usable = visibility.contains(&Visibility::Shown) || state.policy.may_use(requester, &server.name, None);
        let (view, mut memo) = (ServerView { usable, known, visibility }, memo());
        if memo.len() >= REMEMBERED {
            memo.clear();
        }
        memo.insert(key, CachedView { policy: Arc::downgrade(&state.policy), view: view.clone() });
        view
    }

    /// The Methods that `requester` may be able to run.
    pub(super) fn runnable(&self, state: &State, requester: &Requester) -> Vec<Arc<Method>> {
        let may_run = |method: &&Arc<Method>| {
            state.policy.may_run(requester, &method.facts) && !self.seems_certain_to_fail(state, method, requester)
        };
        state.methods().filter(may_run).cloned().collect()
    }

    /// [`Self::runnable`], for the thread that runs the calls.
    pub async fn methods_for(self: &Arc<Self>, requester: &Arc<Requester>) -> Vec<Arc<Method>> {
        let (gateway, requester) = (self.clone(), requester.clone());
        Pool::General.run(async move { gateway.runnable(&gateway.state(), &requester) }).await
    }

    pub(super) async fn unknown_server(self: &Arc<Self>, caller: &Caller, name: &str) -> Refusal {
        let (gateway, requester, wanted) = (self.clone(), caller.requester.clone(), name.to_owned());
        let near = Pool::General.run(async move {
            let state = gateway.state();
            let servers = &state.servers.active;
            let is_shown =
                |name: &str| servers.get(name).is_some_and(|server| gateway.view(&state, &requester, server).usable);
            text::did_you_mean_if(&wanted, servers.keys().map(String::as_str), is_shown)
        });
        let message =
            format!("There is no server `{name}`.{} `mcp_discover` lists them. Nothing was sent.", near.await);
        Refusal::new(Code::UnknownServer, message)
    }
}

/// A sentence that offers the tools of `listing` which `caller` may have meant, with a leading space; or nothing.
pub(super) fn near_tools(state: &State, caller: &Caller, call: &Call, listing: &Listing) -> String {
    let is_shown = |tool: &Tool| state.policy.visibility(&caller.requester, &call.server, tool) == Visibility::Shown;
    let names = listing.tools().iter().map(|tool| tool.name.as_str());
    text::did_you_mean_if(&call.tool, names, |name| listing.get(name).is_some_and(is_shown))
}

pub(super) fn unknown_tool(state: &State, caller: &Caller, call: &Call, listing: Option<&Listing>) -> Refusal {
    let near = listing.map(|listing| near_tools(state, caller, call, listing)).unwrap_or_default();
    let Call { server, tool, .. } = call;
    let message =
        format!("The server `{server}` has no tool `{tool}`.{near} `mcp_discover` lists its tools. Nothing was sent.");
    Refusal::new(Code::UnknownTool, message)
}
