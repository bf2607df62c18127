//! The console's pages. The templates are `maud`'s, which escapes all that is not a literal.
//!
//! A part with `data-live` is brought up to date by `console.js`, which asks for the same page again.

mod access;
mod activity;
mod arguments;
mod call;
mod card;
mod frame;
mod parts;
mod policy;
mod tallies;
mod view;
mod waiting;
mod witnesses;

pub use self::access::{enrol, sign_in};
pub use self::frame::frame;
pub use self::parts::{Page, fault};
pub use self::view::View;
use crate::core::error::Result;

impl View<'_> {
    pub fn page(&self, path: &str) -> Result<Page> {
        match (path, path.strip_prefix("/calls/").map(str::parse)) {
            ("/", _) => Ok(waiting::page(self)),
            ("/activity", _) => Ok(activity::page(self)),
            ("/policy", _) => Ok(policy::page(self)),
            ("/enrol", _) => Ok(enrol()),
            (_, Some(Ok(seq))) => call::page(self, seq),
            _ => Ok(parts::not_found("The console has no such page.")),
        }
    }
}
