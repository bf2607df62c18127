//! The history that the ledger's records add up to, kept current while other processes append.

mod fold;
mod follower;
mod index;
mod turns;

pub use self::fold::Fold;
pub use self::follower::HistoryFollower;
pub use self::turns::{HistoryTurn, HistoryTurns};
