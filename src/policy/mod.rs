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
mod partial;
#[cfg(feature = "gateway")]
mod spelling;

pub use self::compiled::CompileCache;
pub use self::folder::{Folder, PolicySnapshot};
pub use self::request::{About, AboutTool, Effect, Pin, Recorded as RecordedRequest};
pub use self::rules::{Rules, Verdict as Decided};
#[cfg(feature = "gateway")]
pub use self::{
    args::{DeclaredArguments, Type, fold_case},
    folder::{ARGS_FILE, Pins, SERVERS_FILE, read_pins},
    gate::{Arguments, Call, DecisionInputs, Denial, Evaluation, Permit},
    load::Policy,
    partial::Visibility,
    request::{MethodFacts, Principal, Requester},
    rule::{ArgumentsRead, Rule, path_from},
};

#[cfg(test)]
#[cfg(feature = "gateway")]
mod tests;
