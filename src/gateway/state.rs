//! The servers, policies and Methods in force.

use std::sync::Arc;

use super::settings::Settings;
use crate::children;
use crate::config::{self, Config, Servers};
use crate::core::error::Result;
use crate::method::{self, Method, Methods};
use crate::policy::Policy;

#[derive(Clone)]
pub struct State {
    pub servers: Arc<Servers>,
    pub policy: Arc<Policy>,
    pub(super) shadow: Option<Arc<Policy>>,
    pub(super) methods: Arc<Methods>,
}

impl State {
    pub(super) fn load(settings: &Settings) -> Result<Self> {
        Ok(Self {
            servers: Arc::new(load_servers(settings)?),
            policy: Arc::new(Policy::load(settings.places.policies.present())?),
            shadow: settings
                .places
                .shadow
                .as_deref()
                .map(|path| Policy::load(Some(path)).map(Arc::new))
                .transpose()?,
            methods: Arc::new(method::load(settings.places.methods.present())?),
        })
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
    for server in servers.active.values().filter(|server| server.sandbox().is_some()) {
        if let Some(why) = children::why_unavailable(server) {
            tracing::warn!("server `{}` is unavailable: {why}", server.name);
        }
    }
    Ok(servers)
}
