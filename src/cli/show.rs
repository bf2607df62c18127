//! `metamcp show`.

use super::flags::Context;
use crate::audit::StoryView;
use crate::audit::log::is_a_bundle;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::ledger::store_at;

#[derive(clap::Args)]
pub struct Show {
    /// The number of any record of the call, as `metamcp log` shows it
    seq: u64,
}

impl Show {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let ledger = context.places_with(None)?.ledger;
        if is_a_bundle(&ledger) {
            let error = Error::new("it is a bundle, and `show` reads a ledger").at(ledger.display());
            return Err(error.help("`metamcp log --ledger` reads a bundle"));
        }
        let story = StoryView::read(&*store_at(&ledger), self.seq)?;
        Answer::Yes.saying(&if context.flags.json {
            story.to_json().into_text()
        } else {
            story.to_text()
        })
    }
}
