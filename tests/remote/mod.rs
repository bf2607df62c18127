//! Remote children, against scripted HTTP servers on loopback.

mod issuer;
mod oauth;
mod once;
mod quirks;
pub mod server;
mod transports;
