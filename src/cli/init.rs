//! `metamcp init`.

use super::flags::Context;
use crate::config::clients::Client;
use crate::core::error::{Error, Result};
use crate::core::output::{self, Answer};
use crate::core::text::count;
use crate::json::json_line;
use crate::setup::init::{self, File, Flag};

#[derive(clap::Args)]
pub struct Init {
    /// The client to connect, whose file is created if need be (repeatable) [default: each that has a file]
    #[arg(
        long = "client",
        value_name = "NAME",
        value_enum,
        ignore_case = true,
        value_delimiter = ','
    )]
    clients: Vec<Client>,
    /// Write the changes. Without this, they are only shown
    #[arg(long, short)]
    yes: bool,
    /// Edit the client's file in this folder, not the user's
    #[arg(long)]
    project: bool,
    /// Move the servers that the clients reach directly behind the gateway
    #[arg(long)]
    adopt: bool,
}

impl Init {
    /// `flags` are written into the clients' entries.
    pub fn run(self, context: &Context, flags: &[Flag]) -> Result<Answer> {
        let here = self
            .project
            .then(std::env::current_dir)
            .transpose()
            .map_err(Error::new)?;
        let places = &context.places()?;
        let secrets = &*context.secrets;
        let clients = &self.clients;
        let toolsets = &context.toolsets();
        let init = init::Init {
            places,
            clients,
            project: here.as_deref(),
            adopt: self.adopt,
            flags,
            toolsets,
            secrets,
        };
        let mut plan = init.plan()?;
        let has_written = self.yes && plan.write();
        let mut lines: Vec<_> = plan.files.iter().map(describe).collect();
        lines.extend(plan.notes.iter().map(|note| format!("note: {note}")));
        lines.extend(plan.problems.iter().map(|problem| format!("left alone: {problem}")));
        lines.push(
            match (plan.has_changes(), self.yes) {
                (true, true) if !has_written => "\nNothing was written.",
                (true, true) => "\nRestart the clients. `metamcp doctor` checks the whole set-up.",
                (true, false) => "\nNothing was written. Run this again with --yes to write it.",
                (false, _) if plan.files.is_empty() => "\nNo client was found, so there is nothing to change.",
                (false, _) => "\nThere is nothing to change.",
            }
            .to_owned(),
        );
        output::say(&if context.flags.json {
            json_line(&plan)
        } else {
            lines.join("\n")
        })?;
        match plan.problems.len() {
            0 => Ok(Answer::Yes),
            problems => Err(Error::new(format!("{} could not be edited", count(problems, "file")))),
        }
    }
}

fn describe(file: &File) -> String {
    let state = match &file.backup {
        _ if file.diff.is_empty() => "no change".to_owned(),
        _ if !file.written => "not yet written".to_owned(),
        Some(backup) => format!("written; the old file is {backup}"),
        None => "created".to_owned(),
    };
    format!("{}: {} ({state})\n{}", file.reader, file.path.display(), file.diff)
}
