//! What is known of one server: its child or, if it is isolated, one for each principal.
//!
//! Guarantee: the child, the circuit breaker and the tokens of an isolated server are reached only by their principal's name.

use std::collections::HashMap;
use std::sync::Arc;

use super::breaker::Breaker;
use super::child::Child;
use super::remote::TokenExchange;
use super::settings::Settings;
use crate::config::Server;
use crate::secrets::Masker;

/// From so many principals on, those with no live child are forgotten.
const REMEMBERED_PRINCIPALS: usize = 1_024;
/// The key of a server that is not isolated.
const EVERYONE: &str = "";

pub struct Slot {
    pub server: Arc<Server>,
    instances: HashMap<String, Instance>,
    /// For each caller, by a hash of its names, the latest session that has given it a result.
    pub last_used: HashMap<u64, u64>,
}

/// The server, as one principal has it or all do.
pub struct Instance {
    pub breaker: Arc<Breaker>,
    pub exchange: Option<Arc<TokenExchange>>,
    /// The latest child, which may have ended.
    pub child: Option<Arc<Child>>,
}

impl Slot {
    pub fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            instances: HashMap::new(),
            last_used: HashMap::new(),
        }
    }

    /// Takes in a changed entry. The old children are retired, and are remembered so that the new ones can wait for them.
    pub fn change(&mut self, server: Arc<Server>, settings: &Settings, masker: &Masker) {
        self.retire();
        for instance in self.instances.values_mut() {
            *instance = Instance {
                child: instance.child.take(),
                ..Instance::new(&server, settings, masker)
            };
        }
        self.server = server;
    }

    pub fn retire(&self) {
        self.children().for_each(|child| child.retire());
    }

    pub fn children(&self) -> impl Iterator<Item = &Arc<Child>> {
        self.instances.values().filter_map(|instance| instance.child.as_ref())
    }

    pub fn instance(&self, principal: &str) -> Option<&Instance> {
        self.instances.get(self.server.owner(principal).unwrap_or(EVERYONE))
    }

    pub fn child(&self, principal: &str) -> Option<&Arc<Child>> {
        self.instance(principal)?.child.as_ref()
    }

    /// [`Self::instance`], which is made if there is none.
    pub fn instance_or_new(&mut self, principal: &str, settings: &Settings, masker: &Masker) -> &mut Instance {
        let key = self.server.owner(principal).unwrap_or(EVERYONE);
        if self.instances.len() >= REMEMBERED_PRINCIPALS && !self.instances.contains_key(key) {
            let is_live = |child: &Arc<Child>| !child.ended.is_cancelled();
            self.instances
                .retain(|_, instance| instance.child.as_ref().is_some_and(is_live));
        }
        let entry = self.instances.entry(key.to_owned());
        entry.or_insert_with(|| Instance::new(&self.server, settings, masker))
    }
}

impl Instance {
    fn new(server: &Server, settings: &Settings, masker: &Masker) -> Self {
        let exchange = server.token_exchange().cloned();
        Self {
            breaker: Arc::new(Breaker::new(settings)),
            exchange: exchange.map(|exchange| Arc::new(TokenExchange::new(exchange, masker.clone()))),
            child: None,
        }
    }
}
