//! The bundle: its parts, its signature, and reading one of any size.

pub mod error;
pub mod manifest;
pub mod original;
pub mod read;
pub mod signature;
pub mod stream;
