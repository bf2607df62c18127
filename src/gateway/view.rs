//! One server as one caller sees it, and a cache of those views.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::catalog::CachedListing;
use crate::core::policy::entities::SandboxFacts;
use crate::policy::{Policy, Requester, ServerFacts, Visibility};
use crate::tool::Tool;

/// How many pairs of a caller and a server are remembered before all are forgotten.
const MAX_VIEWS: usize = 16_384;

/// One server, as one caller sees it.
#[derive(Clone)]
pub struct ServerView {
    /// Whether it could have a tool that the caller may call.
    pub usable: bool,
    pub known: Option<Arc<CachedListing>>,
    /// Whether each tool of `known` is shown, in the order of the listing.
    visibility: Arc<[Visibility]>,
}

impl ServerView {
    fn new(policy: &Policy, requester: &Requester, server: ServerFacts<'_>, known: Option<Arc<CachedListing>>) -> Self {
        let tools = known.iter().flat_map(|known| known.listing.tools());
        let visibility: Arc<[_]> = tools.map(|tool| policy.visibility(requester, server, tool)).collect();
        let usable = visibility.contains(&Visibility::Shown) || policy.may_use(requester, server, None);
        Self {
            usable,
            known,
            visibility,
        }
    }

    pub fn tool(&self, index: usize) -> Option<&Tool> {
        self.known
            .as_ref()?
            .listing
            .tools()
            .get(index)
            .filter(|_| self.visibility(index) == Visibility::Shown)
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

/// A view holds until the policy, the listing or the sandbox changes.
#[derive(Default)]
pub struct ViewCache(Mutex<HashMap<(Requester, String), CachedView>>);

struct CachedView {
    policy: Weak<Policy>,
    sandbox: Option<SandboxFacts>,
    view: ServerView,
}

impl ViewCache {
    pub fn get(
        &self,
        policy: &Arc<Policy>,
        requester: &Requester,
        server: ServerFacts<'_>,
        known: Option<Arc<CachedListing>>,
    ) -> ServerView {
        let key = (requester.clone(), server.name.to_owned());
        if let Some(cached) = self.views().get(&key)
            && cached.policy.as_ptr() == Arc::as_ptr(policy)
            && cached.sandbox == server.sandbox
            && cached.view.known.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr)
        {
            return cached.view.clone();
        }
        let view = ServerView::new(policy, requester, server, known);
        let mut views = self.views();
        if views.len() >= MAX_VIEWS {
            views.clear();
        }
        views.insert(
            key,
            CachedView {
                policy: Arc::downgrade(policy),
                sandbox: server.sandbox,
                view: view.clone(),
            },
        );
        view
    }

    fn views(&self) -> MutexGuard<'_, HashMap<(Requester, String), CachedView>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
