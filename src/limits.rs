//! Every stated limit. `docs/reference.md` lists the same figures.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// One message, from a client or a child.
pub const MESSAGE_BYTES: usize = 32 * MIB;
/// Nesting of any JSON that we read. It also bounds every recursion over JSON.
pub const DEPTH: usize = 100;
/// The arguments that policy reads, together.
pub const POLICY_ARGS_BYTES: usize = 64 * KIB;
pub const TOOLS_PER_SERVER: usize = 10_000;
pub const PAGES_PER_LISTING: usize = 1_000;
/// All the pages of one listing, together.
pub const LISTING_BYTES: usize = 64 * MIB;
/// A tool's name goes into the ledger whole, since replay needs it.
pub const NAME_BYTES: usize = 1_024;
/// One config, manifest or policy file.
pub const FILE_BYTES: usize = 8 * MIB;
pub const LEDGER_LINE_BYTES: usize = 32 * MIB;
pub const CALLS_IN_FLIGHT: usize = 1_024;
/// Requests that have been read and not yet answered, together. Past it, reading pauses.
pub const BYTES_IN_FLIGHT: usize = 128 * MIB;
/// The JSON values in a client's message, apart from a tool's arguments.
pub const ENVELOPE_VALUES: usize = 10_000;
/// The JSON values in a Method's input or output. A schema is checked on a tree of them, which takes many times their text.
pub const SCHEMA_VALUES: usize = 500_000;
/// From this size, a message is worked on beside the thread that runs the calls.
pub const LARGE_BYTES: usize = 256 * KIB;
/// Log lines that stderr has not taken yet. Past it, lines are dropped and counted.
pub const LOG_BACKLOG_BYTES: usize = MIB;
pub const HTTP_CONNECTIONS: usize = 4_096;
/// A request's first line and headers, together.
pub const HTTP_HEADER_BYTES: usize = 32 * KIB;
/// The longest time that a caller or a manifest may ask for.
pub const TIMEOUT_MS: u64 = 600_000;
/// The stack of each thread that runs Cedar, so that a policy at the depth limit is decided alike everywhere.
pub const STACK_BYTES: usize = 64 * MIB;
/// The first integer that a JSON reader with doubles cannot tell from its neighbour.
pub const EXACT_INTEGER: u64 = 1 << 53;
/// Servers that `refresh` and `pin` start together. Cold launchers are heavy.
pub const STARTS_AT_ONCE: usize = 4;
