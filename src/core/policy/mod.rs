//! Deciding a request under a set of Cedar policies.
//!
//! The gateway builds each request as the JSON that the ledger will hold, and decides that JSON. The verifier gives the
//! same text to the same code, so the two cannot differ.

pub mod builtin;
pub mod cache;
pub mod cedar_json;
pub mod compiled;
pub mod diagnostics;
pub mod entities;
pub mod folder;
pub mod index;
pub mod protocol_tool;
pub mod request;
pub mod requirements;
pub mod rule;
pub mod rules;
pub mod slice;
pub mod snapshot;
