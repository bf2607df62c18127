//! The gateway's side of policy: loading a folder, turning a call into a request, and saying what policy would allow.
//!
//! The request itself is decided in [`core::policy`](crate::core::policy), by the same code that the verifier runs.

mod args;
mod best_case;
mod call;
mod consent;
mod consent_rules;
mod context;
mod explain;
mod facts;
mod folder;
mod gate;
mod load;
mod partial;
mod reads;
mod schema;
mod shadow;
mod tallies;
mod undeclared;
mod usage;
mod visibility;

pub use self::args::{ArgumentError, DeclaredArguments, Type, fold_case, scaled};
pub use self::call::{Arguments, Call};
pub use self::consent::{Answers, Needs, NotHeld, Posed, Resumption, SignedAnswer};
pub use self::context::{Requester, Transport};
pub use self::explain::{DenialCause, Explanation, MissingArguments, PermitInReach, TallyUsage};
pub use self::facts::ServerFacts;
pub use self::folder::{Folder, Pins, pinned_instructions};
pub use self::gate::{DecisionInputs, Denial, Evaluation, Hold, Permit};
pub use self::load::Policy;
pub use self::reads::{ArgumentReaders, ArgumentsRead};
pub use self::schema::may_have_a_base;
pub use self::shadow::{Ruling, ShadowDecision};
pub use self::tallies::{FolderTallies, TallyError};
pub use self::visibility::Visibility;

#[cfg(test)]
mod tests;
