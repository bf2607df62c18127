//! A policy-and-audit gateway for MCP.
//!
//! This is a program first. The library offers only the program itself, for those who want their own
//! `SecretProvider` in it. The README is the manual, and `docs/design.md` is the map of this source.

// Imports point down this list, never up.
#[cfg(feature = "gateway")]
mod cli;

#[cfg(feature = "gateway")]
mod demo;

#[cfg(feature = "gateway")]
mod console;

#[cfg(feature = "gateway")]
mod serve;

#[cfg(feature = "gateway")]
mod setup;

#[cfg(feature = "gateway")]
mod review;

#[cfg(feature = "gateway")]
mod approver;

#[cfg(feature = "gateway")]
mod audit;

#[cfg(feature = "gateway")]
mod gateway;

#[cfg(feature = "gateway")]
mod method;

#[cfg(feature = "gateway")]
mod children;

#[cfg(feature = "gateway")]
mod catalog;

#[cfg(feature = "gateway")]
mod ledger;

#[cfg(feature = "gateway")]
mod policy;

#[cfg(feature = "gateway")]
mod config;

#[cfg(feature = "gateway")]
mod otlp;

#[cfg(feature = "gateway")]
mod secrets;

#[cfg(feature = "gateway")]
mod wire;

#[cfg(feature = "gateway")]
mod web;

#[cfg(feature = "gateway")]
mod workers;

#[cfg(feature = "gateway")]
mod stderr;

#[cfg(feature = "gateway")]
mod refusal;

#[cfg(feature = "gateway")]
mod tool;

#[cfg(feature = "gateway")]
mod readable;

#[cfg(feature = "gateway")]
mod spelling;

#[cfg(feature = "gateway")]
mod json;

#[cfg(feature = "gateway")]
mod disk;

#[cfg(feature = "gateway")]
mod clock;

#[cfg(feature = "gateway")]
mod random;

#[cfg(feature = "gateway")]
mod exit;

#[cfg(feature = "gateway")]
mod limits;

// The standalone verifier is this module alone.
mod core;

#[cfg(fuzzing)]
#[path = "../tests/fuzz/mod.rs"]
pub mod fuzz;

use std::process::ExitCode;

#[cfg(feature = "gateway")]
pub use secrets::SecretProvider;

/// Runs `metamcp` on this process's command line.
#[cfg(feature = "gateway")]
pub fn main() -> ExitCode {
    main_with(secrets::Environment)
}

/// Runs `metamcp` on this process's command line, resolving the config's `${NAME}` through `secrets`.
///
/// Call it before anything else that needs files or the network: each sandbox runs this program too, with neither.
#[cfg(feature = "gateway")]
pub fn main_with(secrets: impl SecretProvider) -> ExitCode {
    cli::main(std::sync::Arc::new(secrets))
}

/// Runs `metamcp-verify` on this process's command line.
pub fn verifier_main() -> ExitCode {
    core::command::main()
}
