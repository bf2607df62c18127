//! The reviewer's workbench: check, test, replay and prove a policy change, and pin what was reviewed.
//!
//! Every verdict here comes from the gateway's own gate, through [`trial`]. Nothing here starts a child or needs
//! a secret.

mod cases;
mod cedar;
pub mod diff;
mod history;
mod inventory;
mod lint;
pub mod pack;
pub mod pins;
mod rebuilt;
pub mod replay;
mod stand_ins;
pub mod starter;
pub mod suggest;
mod testing;
mod trial;
mod values;

pub use self::cases::{Case, Explained};
pub use self::history::Range;
pub use self::inventory::Inventory;
pub use self::lint::warnings;
pub use self::testing::run_cases;
