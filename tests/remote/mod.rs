//! Remote children, against scripted HTTP servers on loopback.

mod issuer;
mod oauth;
mod once;
mod quirks;
mod server;
mod transports;
