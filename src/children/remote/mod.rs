//! Remote children: MCP over HTTP, and OAuth as a client.

mod body;
mod exchange;
mod link;
pub mod mirror;
pub mod oauth;
mod peer;
mod streams;

pub use self::exchange::TokenExchange;
pub use self::link::Http;
