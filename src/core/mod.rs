//! All that an auditor must trust. `metamcp-verify` is this folder and a `main`.
//!
//! Nothing here is async, uses the network, reads a clock or writes a file, and nothing here imports from outside the
//! folder. It holds no code that only the gateway needs: the verifier's own build would report that as dead.
//! `docs/design.md` gives the order in which to read it.

pub mod approval;
pub mod bundle;
pub mod chain;
pub mod command;
pub mod content;
pub mod digest;
pub mod duration;
pub mod error;
pub mod files;
pub mod history;
pub mod json;
pub mod limits;
pub mod output;
pub mod policy;
pub mod progress;
pub mod record;
pub mod recovery;
pub mod text;
pub mod timestamp;
pub mod tlog;
pub mod verify;
