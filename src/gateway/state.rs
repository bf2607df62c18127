//! The servers, policies and Methods in force.

use std::sync::Arc;

use super::settings::Settings;
use crate::children;
use crate::config::{self, Config, Server, Servers};
use crate::core::error::Result;
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::method::{self, Method, Methods};
use crate::policy::Policy;
use crate::tool::{Listing, Tool};
use crate::workers;

#[derive(Clone)]
pub struct State {
    pub servers: Arc<Servers>,
    pub policy: Arc<Policy>,
    pub(super) shadow: Option<Arc<Policy>>,
    pub(super) methods: Arc<Methods>,
}

impl State {
    pub(super) fn load(settings: &Settings) -> Result<Self> {
        // These two are most of a start, and neither needs the other.
        let (servers, policy) = workers::side_by_side(
            || load_servers(settings),
            || Policy::load(settings.places.policies.present()),
        )?;
        let state = Self {
            servers: Arc::new(servers?),
            policy: Arc::new(policy?),
            shadow: settings
                .places
                .shadow
                .as_deref()
                .map(|path| Policy::load(Some(path)).map(Arc::new))
                .transpose()?,
            methods: Arc::new(method::load(settings.places.methods.present())?),
        };
        state.warn_of_ignored_keys();
        Ok(state)
    }

    pub(super) fn warn_of_ignored_keys(&self) {
        for (name, server) in &self.servers.active {
            if let Some(warning) = self.policy.ignores(name, server.protocol_tools) {
                tracing::warn!("{warning}");
            }
        }
    }

    /// The config's servers, with the built-in policy and no Methods.
    pub(super) fn of_servers_alone(settings: &Settings) -> Result<Self> {
        let places = &settings.places;
        let servers =
            Config::load(places)?.resolve(places, &settings.toolsets, &*settings.secrets, &settings.masker)?;
        Ok(Self {
            servers: Arc::new(servers),
            policy: Arc::new(Policy::load(None)?),
            shadow: None,
            methods: Arc::default(),
        })
    }

    pub(super) fn protocol_tools(&self, server: &Server) -> ProtocolTools {
        self.policy.protocol_tools(&server.name, server.protocol_tools)
    }

    /// What `name` means on `server`, whose child has given `listing`.
    pub(super) fn tool<'a>(&self, server: &Server, listing: &'a Listing, name: &str) -> Option<&'a Tool> {
        match self.protocol_tools(server).get(name) {
            Some(protocol_tool) => protocol_tool.definition(),
            None => listing.get(name),
        }
    }

    /// The Methods that exist for this process: none that uses a server which `--toolsets` left out.
    pub fn methods(&self) -> impl Iterator<Item = &Arc<Method>> {
        self.methods.values().filter(|method| {
            !method
                .steps
                .iter()
                .any(|step| self.servers.unselected.contains(&step.server))
        })
    }
}

pub fn load_servers(settings: &Settings) -> Result<Servers> {
    let config = Config::load(&settings.places)?;
    for warning in config.warnings.iter().chain(&config::overlooked(&settings.places)) {
        tracing::warn!("{warning}");
    }
    let servers = config.resolve(
        &settings.places,
        &settings.toolsets,
        &*settings.secrets,
        &settings.masker,
    )?;
    for warning in &servers.warnings {
        tracing::warn!("{warning}");
    }
    for warning in servers.active.values().flat_map(|server| server.missing_roots()) {
        tracing::warn!("{warning}");
    }
    for server in servers.active.values().filter(|server| server.sandbox().is_some()) {
        if let Some(why) = children::why_unavailable(server) {
            tracing::warn!("server `{}` is unavailable: {why}", server.name);
        }
    }
    Ok(servers)
}
