//! What a caller is shown: all but what policy denies them whatever the arguments.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::state::State;
use super::{Caller, Gateway};
use crate::catalog::Known;
use crate::config::Server;
use crate::method::Method;
use crate::policy::{Asker, Policy};
use crate::refusal::{Code, Refusal};
use crate::text;
use crate::tool::Tool;

/// How many pairs of a caller and a server are remembered before all are forgotten.
const REMEMBERED: usize = 16_384;

/// One server, as one caller sees it.
#[derive(Clone)]
pub struct View {
    /// Whether it could have a tool that the caller may call.
    pub usable: bool,
    pub known: Option<Arc<Known>>,
    /// For each tool of `known`, whether it is shown.
    shown: Arc<[bool]>,
}

impl View {
    pub fn tool(&self, index: usize) -> Option<&Tool> {
        self.known.as_ref()?.listing.tools().get(index).filter(|_| self.shown.get(index) == Some(&true))
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        (0..self.shown.len()).filter_map(|index| self.tool(index))
    }
}

/// Views, which hold until the policy or the listing changes.
#[derive(Default)]
pub struct Memo(Mutex<HashMap<(Asker, String), Remembered>>);

struct Remembered {
    policy: Weak<Policy>,
    view: View,
}

impl Gateway {
    pub(super) fn view(&self, state: &State, asker: &Asker, server: &Server) -> View {
        let known = self.catalog.get(&server.name, &server.fingerprint);
        let key = (asker.clone(), server.name.clone());
        let mut memo = self.visibility.0.lock().unwrap_or_else(PoisonError::into_inner);
        let holds = |found: &&Remembered| {
            found.policy.as_ptr() == Arc::as_ptr(&state.policy)
                && found.view.known.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr)
        };
        if let Some(found) = memo.get(&key).filter(holds) {
            return found.view.clone();
        }
        let tools = known.iter().flat_map(|known| known.listing.tools());
        let shown: Arc<[bool]> = tools.map(|tool| state.policy.may_call(asker, &server.name, tool)).collect();
        let view =
            View { usable: shown.contains(&true) || state.policy.may_use(asker, &server.name, None), known, shown };
        if memo.len() >= REMEMBERED {
            memo.clear();
        }
        memo.insert(key, Remembered { policy: Arc::downgrade(&state.policy), view: view.clone() });
        view
    }

    /// The Methods that `asker` may be able to run.
    pub fn runnable(&self, asker: &Asker) -> Vec<Arc<Method>> {
        let state = self.state();
        let may_run = |method: &&Arc<Method>| {
            state.policy.may_run(asker, &method.facts) && self.doomed_step(&state, method, asker, None).is_none()
        };
        state.methods().filter(may_run).cloned().collect()
    }

    pub(super) fn unknown_server(&self, state: &State, caller: &Caller, name: &str) -> Refusal {
        let visible = state.servers.active.values().filter(|server| self.view(state, &caller.asker, server).usable);
        let near = text::did_you_mean(name, visible.map(|server| server.name.as_str()));
        Refusal::new(
            Code::UnknownServer,
            format!("There is no server `{name}`.{near} `mcp_discover` lists them. Nothing was sent."),
        )
    }

    /// A sentence that offers the tools which `caller` may have meant by `name`, with a leading space; or nothing.
    pub(super) fn near_tools(&self, state: &State, caller: &Caller, server: &Server, name: &str) -> String {
        text::did_you_mean(name, self.view(state, &caller.asker, server).tools().map(|tool| tool.name.as_str()))
    }

    pub(super) fn unknown_tool(&self, state: &State, caller: &Caller, server: &Server, name: &str) -> Refusal {
        let near = self.near_tools(state, caller, server, name);
        let message = format!(
            "The server `{}` has no tool `{name}`.{near} `mcp_discover` lists its tools. Nothing was sent.",
            server.name
        );
        Refusal::new(Code::UnknownTool, message)
    }
}
