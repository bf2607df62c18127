//! `metamcp show`.

use super::flags::Context;
use crate::audit::StoryView;
use crate::audit::log::is_a_bundle;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::ledger::store_of;

#[derive(clap::Args)]
pub struct Show {
    /// The number of any record of the call, as `metamcp log` shows it
    seq: u64,
}

impl Show {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places_with(None)?;
        if places.ledger.file().is_some_and(is_a_bundle) {
            let error = Error::new("it is a bundle, and `show` reads a ledger").at(&places.ledger);
            return Err(error.help("`metamcp log --ledger` reads a bundle"));
        }
        let story = StoryView::read(&*store_of(&places), self.seq)?;
        Answer::Yes.saying(&if context.flags.json {
            story.to_json().into_text()
        } else {
            story.to_text()
        })
    }
}
