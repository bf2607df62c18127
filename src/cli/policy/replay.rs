//! `metamcp policy replay`.

use super::shared::{DateRange, FolderArgument, verdict_json};
use crate::cli::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::core::text::{count, printable};
use crate::ledger::store_of;
use crate::policy::{Policy, Ruling};
use crate::review::Inventory;
use crate::review::replay::{self, Change, Group, Replayed};

#[derive(clap::Args)]
pub struct Replay {
    #[command(flatten)]
    folder_argument: FolderArgument,
    #[command(flatten)]
    dates: DateRange,
}

impl Replay {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = self.folder_argument.places(context)?;
        let candidate = Policy::load(places.policies.present())?;
        let summary = replay::replay(
            &*store_of(&places),
            &self.dates.range()?,
            &candidate,
            &Inventory::read(&places)?,
        )?;
        // What cannot be told might be a change, so it is no yes.
        let ok = summary.groups.is_empty();
        if context.flags.json {
            return verdict_json(ok, &summary);
        }
        let mut lines = Vec::new();
        for groups in summary.groups.chunk_by(|a, b| a.subject == b.subject) {
            lines.extend(groups.first().map(|group| printable(&group.subject)));
            lines.extend(groups.iter().map(describe));
        }
        let Replayed {
            unchanged,
            newly_denied,
            newly_allowed,
            newly_held,
            cannot_tell,
            ..
        } = summary;
        let held = if newly_held > 0 {
            format!("{newly_held} newly held, ")
        } else {
            String::new()
        };
        lines.push(format!(
            "Replayed {}: {unchanged} unchanged, {newly_denied} newly denied, {newly_allowed} newly allowed, {held}{cannot_tell} cannot tell.",
            count(summary.replayed, "decision")
        ));
        if summary.skipped > 0 {
            lines.push(format!(
                "Not replayed: {} that had no request, such as for bad arguments. `policy diff` shows if a change lets such arguments through.",
                count(summary.skipped, "refusal")
            ));
        }
        Answer::of(ok).saying(&lines.join("\n"))
    }
}

fn describe(
    Group {
        change,
        why,
        was,
        count: number,
        seq,
        ..
    }: &Group,
) -> String {
    let calls = match was {
        Ruling::Allow => count(number, "allowed call"),
        Ruling::Ask => count(number, "held call"),
        Ruling::Deny => count(number, "denied call"),
    };
    let what = match change {
        Change::NewlyDenied | Change::NewlyAllowed | Change::NewlyHeld => format!("{calls} would be {why}"),
        Change::CannotTell => format!("cannot tell for {}: {why}", count(number, "call")),
    };
    let more = if *number > seq.len() as u64 { ", …" } else { "" };
    printable(&format!(
        "    {what} (seq {}{more})",
        seq.iter().map(u64::to_string).collect::<Vec<_>>().join(", ")
    ))
}
