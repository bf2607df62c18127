//! The command line: each subcommand parses, calls the library and prints.

mod output;
#[cfg(feature = "gateway")]
pub mod program;
pub mod verify;
