//! `metamcp add`.

use serde_json::json;

use super::flags::Context;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::json::json_line;
use crate::setup::add::{self, Addition};
use crate::setup::{self, gallery};

#[derive(clap::Args)]
#[command(override_usage = "metamcp add [OPTIONS] <NAME>...\n       metamcp add [OPTIONS] --list")]
pub struct Add {
    /// The servers to add, by their names in the gallery
    #[arg(value_name = "NAME", required_unless_present_any = ["list", "category"], conflicts_with_all = ["list", "category"])]
    names: Vec<String>,
    /// Show the gallery
    #[arg(long)]
    list: bool,
    /// Show only this category of it
    #[arg(long, value_name = "C")]
    category: Option<String>,
    /// Write no sandbox for a local server
    #[arg(long, conflicts_with_all = ["list", "category"])]
    no_sandbox: bool,
}

impl Add {
    pub fn run(self, context: &Context) -> Result<Answer> {
        if self.names.is_empty() {
            return list(context, self.category.as_deref());
        }
        let places = context.places()?;
        let done = add::add(&places, &self.names, !self.no_sandbox, &*context.secrets)?;
        if context.flags.json {
            return Answer::Yes.saying(&json_line(&done));
        }
        let command = |arguments: &str| setup::command(&places, arguments);
        let mut lines: Vec<_> = done
            .servers
            .iter()
            .flat_map(|server| describe(server, &done.config, &command))
            .collect();
        lines.extend(done.notes.iter().map(|note| format!("note: {note}")));
        lines.extend(done.warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.push(format!(
            "Next: {} lists each server's tools for search, and names any that have no annotations.",
            command("refresh --all")
        ));
        lines.push(format!("      {} connects your clients.", command("init")));
        Answer::Yes.saying(&lines.join("\n"))
    }
}

fn describe(server: &Addition, config: &str, command: &dyn Fn(&str) -> String) -> Vec<String> {
    let offer = &server.offer;
    let mut lines = vec![
        format!(
            "`{}` {} {config}",
            offer.name,
            if server.added { "was added to" } else { "is already in" }
        ),
        format!(
            "  {:8} {}",
            if offer.hosted { "hosted" } else { "runs" },
            offer.target()
        ),
        format!("  source   {}", offer.source),
    ];
    match (&server.unconfined, &offer.confinement) {
        (Some(why), _) => lines.push(format!("  sandbox  none, so it runs with all your rights: {why}")),
        (None, Some(confinement)) if server.added => lines.push(format!("  sandbox  {}", confinement.summary)),
        (None, _) => {}
    }
    lines.extend(offer.variables.iter().map(|(name, what)| {
        if server.unset.contains(name) {
            format!("  set      {name} to {what}. The gateway does not start without it.")
        } else {
            format!("  uses     {name}, which is set")
        }
    }));
    if server.login {
        lines.push(format!("  sign in  {}", command(&format!("login {}", offer.name))));
    }
    lines.extend(offer.note.iter().map(|note| format!("  note     {note}")));
    lines.push(String::new());
    lines
}

fn list(context: &Context, category: Option<&str>) -> Result<Answer> {
    let offers = gallery::list(category)?;
    if context.flags.json {
        return Answer::Yes.saying(&json_line(&json!({"servers": offers})));
    }
    let width = offers.iter().map(|offer| offer.name.len()).fold(0, usize::max);
    let mut lines = Vec::new();
    for category in offers.chunk_by(|one, next| one.category == next.category) {
        lines.extend(category.first().map(|offer| offer.category.clone()));
        lines.extend(category.iter().map(|offer| {
            format!(
                "  {:width$}  {:6}  {}",
                offer.name,
                if offer.hosted { "hosted" } else { "local" },
                offer.description
            )
        }));
    }
    Answer::Yes.saying(&(lines.join("\n") + "\n\nAdd one with `metamcp add NAME`."))
}
