//! The gateway over HTTP. Those that need an OIDC provider, nginx or the conformance suite are in `tests/interop`.

mod access;
mod claims;
mod exchange;
pub mod isolation;
pub mod issuer;
mod limits;
mod oauth;
mod operation;
mod protocol;
pub mod server;
mod shares;
