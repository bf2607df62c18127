//! MCP as a server. rmcp runs the protocol, in both eras; a tool call's JSON travels round it, in [`relay`].

mod handler;
pub mod http;
mod prompts;
pub mod relay;
pub mod stdio;
mod trace;

use std::time::Duration;

/// How long calls in flight may go on once the gateway has been told to stop. With the time that children get to
/// end, it stays under five seconds.
pub const GRACE: Duration = Duration::from_millis(2500);
