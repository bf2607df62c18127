//! The limits that the verifier applies. The gateway adds its own, in `src/limits.rs`.

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Nesting of any JSON that we read. It also bounds every recursion over JSON.
pub const DEPTH: usize = 100;
/// A tool's name goes into the ledger whole, since replay needs it.
pub const NAME_BYTES: usize = 1_024;
/// One config, manifest or policy file.
pub const FILE_BYTES: usize = 8 * MIB;
pub const LEDGER_LINE_BYTES: usize = 32 * MIB;
/// The stack of each thread that runs Cedar, so that a policy at the depth limit is decided alike everywhere.
pub const STACK_BYTES: usize = 64 * MIB;
/// The first integer that a JSON reader with doubles cannot tell from its neighbour.
pub const EXACT_INTEGER: u64 = 1 << 53;
