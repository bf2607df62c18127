//! What the fuzz targets run. Under `cargo fuzz` this is a module of the library, whose readers are private.

#![allow(clippy::unwrap_used)]

mod messages;
mod readers;

pub use self::messages::messages;
pub use self::readers::readers;
