//! The formats of transparency logs, as C2SP defines them. The ledger is such a log: leaf `n` is the hash of record `n`.

pub mod checkpoint;
pub mod note;
pub mod proof;
pub mod tree;
pub mod trust;
mod trust_file;
