//! MCP as a server, in both eras of the protocol.
//!
//! A transport reads a [`message`], and gives each request to a [`handler`]. A `tools/call` goes from there straight to
//! the gateway, as the text that the client wrote. Only the [`other_requests`] go through rmcp.

mod elicitation;
mod handler;
pub mod http;
pub mod message;
mod other_requests;
mod prompts;
pub mod stdio;
mod trace;
