//! Loading a policy folder, and deciding requests under it.
//!
//! A request is built as the JSON that the ledger will hold, and [`Rules`] decides that JSON. The verifier gives the
//! same text to the same code, so the gateway and the auditor cannot differ by construction.

pub mod builtin;
mod cedar_json;
mod compiled;
mod diagnostics;
mod folder;
mod index;
mod request;
mod rule;
mod rules;

#[cfg(feature = "gateway")]
mod args;
#[cfg(feature = "gateway")]
mod best_case;
#[cfg(feature = "gateway")]
mod denial;
#[cfg(feature = "gateway")]
mod gate;
#[cfg(feature = "gateway")]
mod load;
#[cfg(feature = "gateway")]
mod outlook;
#[cfg(feature = "gateway")]
mod spelling;

pub use self::compiled::Compiled;
pub use self::folder::{Folder, Statement};
pub use self::request::{About, AboutTool, Effect, Pin, Recorded as RecordedRequest};
pub use self::rules::{Rules, Verdict as Decided};
#[cfg(feature = "gateway")]
pub use self::{
    args::{Declared, Type, fold_case},
    folder::{ARGS_FILE, Pins, SERVERS_FILE, read_pins},
    gate::{Arguments, Call, Denial, Grounds, Occasion, Permit},
    load::Policy,
    outlook::Visibility,
    request::{Asker, MethodFacts, Principal},
    rule::{Reads, Rule, path_from},
};

#[cfg(test)]
#[cfg(feature = "gateway")]
mod tests;
