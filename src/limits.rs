//! The gateway's stated limits. Those that the verifier applies too are in [`core::limits`](crate::core::limits).
//! `docs/reference.md` lists the same figures.

use std::time::Duration;

use crate::core::limits::{KIB, MIB};

/// One message, from a client or a child.
pub const MESSAGE_BYTES: usize = 32 * MIB;
/// The arguments that policy reads, together.
pub const POLICY_ARGS_BYTES: usize = 64 * KIB;
pub const TOOLS_PER_SERVER: usize = 10_000;
pub const PAGES_PER_LISTING: usize = 1_000;
/// All the pages of one listing, together.
pub const LISTING_BYTES: usize = 64 * MIB;
pub const CALLS_IN_FLIGHT: usize = 1_024;
/// Requests that have been read and not yet answered, together. Past it, reading pauses.
pub const BYTES_IN_FLIGHT: usize = 128 * MIB;
/// The JSON values in a client's message, apart from a tool's arguments.
pub const ENVELOPE_VALUES: usize = 10_000;
/// The JSON values in a Method's input or output. A schema is checked on a tree of them, which takes many times their text.
pub const SCHEMA_VALUES: usize = 500_000;
/// From this size, a message is worked on beside the threads that run the calls.
pub const LARGE_BYTES: usize = 256 * KIB;
/// Log lines that stderr has not taken yet. Past it, lines are dropped and counted.
pub const LOG_BACKLOG_BYTES: usize = MIB;
pub const HTTP_CONNECTIONS: usize = 4_096;
/// A request's first line and headers, together.
pub const HTTP_HEADER_BYTES: usize = 32 * KIB;
/// The longest time that a caller or a manifest may ask for.
pub const TIMEOUT_MS: u64 = 600_000;
/// Servers that `refresh` and `pin` start together. Cold launchers are heavy.
pub const STARTS_AT_ONCE: usize = 4;
/// How long calls in flight may go on once the gateway has been told to stop. With the time that children get to
/// end, it stays under five seconds.
pub const SHUTDOWN_GRACE: Duration = Duration::from_millis(2500);
/// The held calls of one principal that nobody has refused.
pub const OPEN_REQUESTS: usize = 20;
/// The arguments of the calls that wait for a person, together. Each call counts for at least [`WAITING_CALL_BYTES`].
pub const WAITING_BYTES: usize = 64 * MIB;
pub const WAITING_CALL_BYTES: usize = 8 * KIB;
/// The message that asks for a confirmation, and how long its answer may take.
pub const CONFIRMATION_BYTES: usize = MIB;
pub const CONFIRMATION_WAIT: Duration = Duration::from_secs(600);
/// One question of a server, which has as long for its answer as a confirmation, and how many one call may raise.
pub const QUESTION_BYTES: usize = 64 * KIB;
pub const QUESTIONS_PER_CALL: usize = 32;
/// What is shown of a server's instructions.
pub const INSTRUCTIONS_BYTES: usize = 2 * KIB;
/// An approver's note.
pub const NOTE_BYTES: usize = KIB;
/// The paths and domains of one sandbox's profile, together.
pub const SANDBOX_RULES: usize = 1_000;
/// The connections that one sandboxed child has open through the gateway. Further ones wait.
#[cfg(target_os = "linux")]
pub const SANDBOX_CONNECTIONS: usize = 128;

/// How long a child has to clean up, once it has been asked to end.
pub const TERM_GRACE: Duration = Duration::from_secs(1);
