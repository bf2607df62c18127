//! `metamcp ledger`: rotating and pruning.

use std::path::PathBuf;

use serde_json::json;
use time::UtcDateTime;

use super::flags::Context;
use super::runtime;
use crate::clock;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::output::Answer;
use crate::core::text::count;
use crate::json::json_line;
use crate::ledger::{Need, Prune, rotate, store_at};

#[derive(clap::Args)]
pub struct Ledger {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Close the ledger's file as a segment, and go on in a new one, with the same chain
    #[command(after_help = "Example:\n  metamcp ledger rotate")]
    Rotate,
    /// Delete the oldest segments that have been exported, and that nothing needs
    #[command(after_help = "Example:\n  metamcp ledger prune --before 2026-01-01 --exported bundles/*.json")]
    Prune {
        /// Only segments whose records are all from before this UTC date or RFC 3339 time
        #[arg(long, value_name = "T", value_parser = clock::since)]
        before: UtcDateTime,
        /// Only segments that these bundles hold. Each is verified first
        #[arg(long, value_name = "BUNDLE", required = true, num_args = 1..)]
        exported: Vec<PathBuf>,
    },
}

impl Ledger {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let store = store_at(&context.places_with(None)?.ledger);
        let json = context.flags.json;
        Answer::Yes.saying(&match self.command {
            Command::Rotate => match runtime::run(rotate(store))? {
                Some(closed) if json => {
                    json_line(&json!({"first": closed.start, "records": closed.end - closed.start}))
                }
                Some(closed) => format!(
                    "Closed a segment with the records {} to {}.",
                    closed.start,
                    closed.end - 1
                ),
                None if json => json_line(&json!({"records": 0})),
                None => "The ledger's file has no records, so nothing was closed.".to_owned(),
            },
            Command::Prune { before, exported } => {
                let exported: Vec<_> = exported.iter().map(PathBuf::as_path).collect();
                let prune = runtime::run(Prune::run(store, before, &exported))?;
                if json {
                    JsonBuf::of(&prune).into_text()
                } else {
                    in_words(&prune)
                }
            }
        })
    }
}

fn in_words(prune: &Prune) -> String {
    let why = match prune.kept_because {
        Need::NotClosed => "is not closed; `metamcp ledger rotate` closes it",
        Need::NotExported => "has records that those bundles do not hold",
        Need::TooRecent => "has records that are not from before that time",
        Need::OpenRequest => "has a request that is still open",
        Need::TallyWindow => "has calls that still count in a tally",
    };
    let (segments, records) = (count(prune.segments, "segment"), count(prune.records, "record"));
    let mut text = format!(
        "Pruned {segments}, with {records}. The ledger starts at record {}, whose segment {why}.",
        prune.first
    );
    if prune.with_content > 0 {
        text += "\nTheir kept content stays until `metamcp erase --before` deletes it.";
    }
    text
}
