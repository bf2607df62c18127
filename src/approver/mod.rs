//! The approver's side: reading the requests that wait, and putting a signed answer on record.
//!
//! `approve`, `refuse` and the console all go through here. What is checked here only spares an approver a useless signature:
//! a gateway checks every answer again, under the policy of the moment at which it decides.

mod pending;
pub mod ssh;

pub use self::pending::{PendingRequest, PendingRequests};
