//! The sandbox of a local server. `docs/sandbox.md` says what it stops.
//!
//! A [`Plan`] says which files the child sees. Bubblewrap builds that in new namespaces, and starts this program there as
//! process 1. That process starts the server, and hands the gateway the sandbox's only way out: a port, which the
//! gateway serves as a proxy.
//!
//! Guarantee: a server with a profile starts through [`start`], or not at all.

mod check;
mod denials;
#[cfg(target_os = "linux")]
mod linux;
mod mounts;
mod parts;
mod plan;
mod planner;
mod program;
mod refused;
mod route;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use self::check::{Check, Condition};
#[cfg(target_os = "linux")]
pub use self::linux::{Sandbox, check, run_if_init, start, try_machine, try_out};
pub use self::mounts::Access;
pub use self::plan::Plan;
pub use self::refused::RefusedConnections;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::{Sandbox, check, run_if_init, start, try_machine, try_out};
