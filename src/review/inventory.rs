//! The servers, tools and Methods that a policy can be about, as far as files tell. It needs no secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::config::{Config, Places};
use crate::core::error::Result;
use crate::core::policy::entities::SandboxFacts;
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::method::{self, Methods};
use crate::tool::{Listing, Tool};

#[derive(Default)]
pub struct Inventory {
    /// Each configured server, with its cached listing if it has one.
    pub servers: BTreeMap<String, Option<Arc<Listing>>>,
    /// Of those that have one.
    pub sandboxes: BTreeMap<String, SandboxFacts>,
    /// As the config asks for them.
    pub protocol_tools: BTreeMap<String, ProtocolTools>,
    pub methods: Methods,
}

impl Inventory {
    pub fn read(places: &Places) -> Result<Self> {
        let catalog = Catalog::new(places.cache());
        let entries = Config::load(places)?.entries;
        let sandboxes = entries
            .iter()
            .filter_map(|(name, entry)| Some((name.clone(), entry.sandbox()?.facts())))
            .collect();
        let protocol_tools = entries
            .iter()
            .map(|(name, entry)| (name.clone(), entry.protocol_tools()))
            .collect();
        let servers = entries.into_iter().map(|(name, entry)| {
            let listing = catalog
                .listing_of_entry(&name, &entry, &places.principal)
                .map(|known| known.listing.clone());
            (name, listing)
        });
        Ok(Self {
            servers: servers.collect(),
            sandboxes,
            protocol_tools,
            ..Self::of_methods(places)?
        })
    }

    /// Without the config and the cache, for answers that must be the same on every machine.
    pub fn of_methods(places: &Places) -> Result<Self> {
        Ok(Self {
            methods: method::load(places.methods.present())?,
            ..Self::default()
        })
    }

    pub fn listing(&self, server: &str) -> Option<&Listing> {
        self.servers.get(server)?.as_deref()
    }

    pub fn tool(&self, server: &str, tool: &str) -> Option<&Tool> {
        self.listing(server)?.get(tool)
    }
}
