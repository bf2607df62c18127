//! `metamcp ledger`: looking after the store.

use std::path::{Path, PathBuf};

use serde_json::json;
use time::UtcDateTime;

use super::export::note_unfinished_line;
use super::flags::Context;
use super::runtime;
use crate::clock;
use crate::config::{LedgerPlace, Places};
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::output::{self, Answer};
use crate::core::text::count;
use crate::json::json_line;
use crate::ledger::{GRANTS, Need, Prune, copy, create_tables, rotate, store_at, store_of};

#[derive(clap::Args)]
pub struct Ledger {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create the ledger's tables in a PostgreSQL database, and print the grants of two roles
    #[command(after_help = "Example:\n  metamcp ledger init --ledger postgres://owner@db.example.com/metamcp")]
    Init,
    /// Copy the ledger, with its chain, kept content and checkpoints, to a database or a file
    #[command(after_help = "Example:\n  metamcp ledger copy --to postgres://owner@db.example.com/metamcp")]
    Copy {
        /// It must be empty, or hold the start of the same chain
        #[arg(long, value_name = "FILE|URL")]
        to: PathBuf,
    },
    /// Close the ledger's file as a segment, and go on in a new one, with the same chain
    #[command(after_help = "Example:\n  metamcp ledger rotate")]
    Rotate,
    /// Delete the oldest records that have been exported, and that nothing needs. In a file, whole segments go
    #[command(after_help = "Example:\n  metamcp ledger prune --before 2026-01-01 --exported bundles/*.json")]
    Prune {
        /// Only records from before this UTC date or RFC 3339 time
        #[arg(long, value_name = "T", value_parser = clock::since)]
        before: UtcDateTime,
        /// Only records that these bundles hold. Each is verified first
        #[arg(long, value_name = "BUNDLE", required = true, num_args = 1..)]
        exported: Vec<PathBuf>,
    },
}

impl Ledger {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places_with(None)?;
        let store = store_of(&places);
        let json = context.flags.json;
        Answer::Yes.saying(&match self.command {
            Command::Init => init(&places.ledger, json)?,
            Command::Copy { to } => copy_to(context, &places, &to)?,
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
                let has_segments = store.has_segments();
                let prune = runtime::run(Prune::run(store, before, &exported))?;
                if json {
                    JsonBuf::of(&prune).into_text()
                } else {
                    in_words(&prune, has_segments)
                }
            }
        })
    }
}

fn init(place: &LedgerPlace, json: bool) -> Result<String> {
    let LedgerPlace::Database(database) = place else {
        let error = Error::new(format!("{place} is a file, which needs no set-up"));
        return Err(error.help("name a database with --ledger postgres://HOST/DATABASE"));
    };
    let records = create_tables(database)?;
    if json {
        return Ok(json_line(&json!({"records": records, "grants": GRANTS})));
    }
    output::remark(&format!(
        "The ledger at {place} is ready, with {}. Create the two roles below, and run their grants in that database.",
        count(records, "record")
    ));
    Ok(GRANTS.to_owned())
}

fn copy_to(context: &Context, places: &Places, to: &Path) -> Result<String> {
    let target = LedgerPlace::new(to)?;
    if target.file().is_none() {
        context.learn_password(to);
    }
    let copied = runtime::run(copy(&*store_of(places), || store_at(&target, None, None)))?;
    note_unfinished_line(copied.unfinished_bytes);
    if context.flags.json {
        return Ok(JsonBuf::of(&copied).into_text());
    }
    Ok(format!(
        "Copied {} to {target}, which has the kept content of {}\n  head {}",
        count(copied.records, "record"),
        count(copied.with_content, "call"),
        copied.head
    ))
}

fn in_words(prune: &Prune, has_segments: bool) -> String {
    let (of_a_segment, of_a_record) = match prune.kept_because {
        Need::NotClosed => ("is not closed; `metamcp ledger rotate` closes it", "is not written yet"),
        Need::NotExported => (
            "has records that those bundles do not hold",
            "those bundles do not hold",
        ),
        Need::TooRecent => (
            "has records that are not from before that time",
            "is not from before that time",
        ),
        Need::OpenRequest => ("has a request that is still open", "is a request that is still open"),
        Need::TallyWindow => ("has calls that still count in a tally", "still counts in a tally"),
    };
    let records = count(prune.records, "record");
    let first = prune.first;
    let mut text = if has_segments {
        let segments = count(prune.segments, "segment");
        format!("Pruned {segments}, with {records}. The ledger starts at record {first}, whose segment {of_a_segment}.")
    } else {
        format!("Pruned {records}. The ledger starts at record {first}, which {of_a_record}.")
    };
    if prune.with_content > 0 {
        text += "\nTheir kept content stays until `metamcp erase --before` deletes it.";
    }
    text
}
