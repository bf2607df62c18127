//! Where there is no bubblewrap, every sandboxed server is refused.

use std::sync::Arc;

use super::check::{Check, Condition};
use super::plan::Plan;
use super::refused::RefusedConnections;
use crate::children::process::Process;
use crate::config::{GatewayFiles, Local, Profile};
use crate::core::error::{Error, Result};

pub enum Sandbox {}

impl Sandbox {
    pub fn check(&self, _: Check) -> Condition {
        match *self {}
    }

    pub fn end(&self) {
        match *self {}
    }
}

fn unsupported<T>() -> Result<T> {
    Err(Error::new("the sandbox needs Linux")
        .help(r#"run the gateway there, or set "sandboxEnabled": false to let the server run unconfined"#))
}

pub fn check(_: &Local, _: &Profile) -> Result<()> {
    unsupported()
}

pub async fn start(_: &Local, _: &Profile, _: &str, _: Arc<RefusedConnections>) -> Result<(Process, Sandbox)> {
    unsupported()
}

pub fn try_out(_: &Local, _: &Profile) -> Result<Plan> {
    unsupported()
}

pub fn try_machine(_: &GatewayFiles) -> Result<()> {
    unsupported()
}

pub fn run_if_init() {}
