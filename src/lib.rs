//! A policy-and-audit gateway for MCP.
//!
//! This is a program first. The library offers only the program itself, for those who want their own
//! `SecretProvider` in it. The README is the manual, and `docs/design.md` is the map of this source.

// The standalone verifier uses only part of each module that it shares with the gateway.
#![cfg_attr(not(feature = "gateway"), allow(dead_code, unused_imports))]

// Imports point down this list, never up.
mod cli;

#[cfg(feature = "gateway")]
mod serve;

#[cfg(feature = "gateway")]
mod setup;

#[cfg(feature = "gateway")]
mod review;

#[cfg(feature = "gateway")]
mod gateway;

#[cfg(feature = "gateway")]
mod method;

#[cfg(feature = "gateway")]
mod children;

#[cfg(feature = "gateway")]
mod catalog;

mod evidence;

mod ledger;

mod policy;

#[cfg(feature = "gateway")]
mod config;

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

mod tool;

#[cfg(feature = "gateway")]
mod refusal;

mod json;

mod files;

mod clock;

mod text;

mod error;

mod limits;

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
#[cfg(feature = "gateway")]
pub fn main_with(secrets: impl SecretProvider) -> ExitCode {
    cli::program::main(std::sync::Arc::new(secrets))
}

/// Runs `metamcp-verify` on this process's command line.
pub fn verifier_main() -> ExitCode {
    cli::verify::main()
}
