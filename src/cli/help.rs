//! What `--help` shows: the subcommands by their readers, and of the shared flags only those that matter to a subcommand.
//! All of those flags parse anywhere.

use std::fmt::Write;

use clap::builder::StyledStr;
use clap::{Arg, Command};

const READERS: [(&str, &str); 4] = [
    (
        "Commands for developers",
        "demo add init doctor login logout refresh model tools discover call run schema completions",
    ),
    ("Commands for reviewers", "policy pin approvals approve refuse console"),
    (
        "Commands for auditors",
        "verify report log show export-evidence receipt",
    ),
    ("Commands for operators", "keygen checkpoint ledger erase"),
];

const PLACES: &str = "config state-dir ledger methods policies toolsets import";
const CALLER: &str = "allow-writes principal group scope";
const RECORDING: &str = "ledger-sync record-args keep-content rotate-size redact-patterns approval-wait otlp";

/// The long names of the shared flags that matter to the subcommand at `path`.
fn shown(path: &[&str]) -> &'static [&'static str] {
    match path {
        ["add"] => &["json config"],
        ["init"] => &[
            "json no-reload idle-timeout max-connections log-level",
            PLACES,
            CALLER,
            RECORDING,
        ],
        ["doctor"] => &["json", PLACES],
        ["login" | "logout"] => &["json config"],
        ["tools"] => &["json config state-dir toolsets import"],
        ["discover"] => &["json config state-dir methods policies toolsets import", CALLER],
        ["call" | "run"] => &["json log-level", PLACES, CALLER, RECORDING],
        ["refresh" | "pin"] => &["json config state-dir ledger policies toolsets import log-level"],
        ["policy", "explain"] => &["json config state-dir methods policies", CALLER],
        ["policy", "replay" | "suggest"] => &["json config state-dir ledger policies"],
        ["policy", "diff"] => &["json"],
        ["policy", _] => &["json config state-dir policies"],
        ["approvals" | "approve" | "refuse" | "console"] => &["json config state-dir ledger methods policies"],
        ["log" | "erase"] => &["json config state-dir ledger principal"],
        ["show" | "checkpoint" | "receipt"] | ["ledger", _] => &["json config state-dir ledger"],
        ["export-evidence"] => &["json config state-dir ledger policies"],
        ["verify" | "report"] => &["json policies"],
        ["keygen"] | ["model", _] => &["json"],
        _ => &[],
    }
}

/// What a shared flag means to the subcommand at `path`, if that is not what it means to the gateway.
fn reworded(path: &[&str], flag: Arg) -> Arg {
    let own = |flag: Arg, help| flag.help(help).help_heading(None::<&str>);
    match (path, flag.get_long()) {
        (["verify" | "report" | "export-evidence"], Some("policies")) => own(
            flag,
            "Require every decision to have been made under this approved folder (repeatable)",
        ),
        (["log"], Some("principal")) => own(flag, "Only this caller's attempts"),
        (["log"], Some("ledger")) => own(
            flag,
            "The ledger, or a bundle [default: STATE/ledger.jsonl] [env: METAMCP_LEDGER]",
        ),
        (["erase"], Some("principal")) => own(flag, "This caller's calls"),
        (["init"], Some(long)) if long != "json" => flag.help_heading("Written into the client's entry"),
        _ => flag,
    }
}

/// Lists the subcommands under one heading for each kind of reader, where clap would have one list.
pub fn by_reader(program: Command) -> Command {
    let header = *program.get_styles().get_header();
    let literal = *program.get_styles().get_literal();
    let widths = program.get_subcommands().map(|command| command.get_name().len());
    let width = widths.max().unwrap_or_default();
    let mut lists = StyledStr::new();
    for (index, (heading, names)) in READERS.into_iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n\n" };
        let _ = write!(lists, "{gap}{header}{heading}:{header:#}");
        for command in names.split(' ').filter_map(|name| program.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            let _ = write!(lists, "\n  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    program
        .mut_subcommands(|command| command.hide(true))
        .override_usage("metamcp [OPTIONS] [COMMAND]")
        .before_help(lists)
        .help_template("{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}")
}

/// Gives each subcommand that `is_wanted` its own copy of every shared flag, which then takes the place of the one that clap
/// hands down.
pub fn focus(program: Command, is_wanted: impl Fn(&str) -> bool) -> Command {
    let shared: Vec<_> = program
        .get_arguments()
        .filter(|flag| flag.is_global_set())
        .cloned()
        .collect();
    program
        .mut_arg("json", |json| json.hide(true))
        .mut_subcommands(|command| {
            if is_wanted(command.get_name()) {
                focused(command, &[], &shared)
            } else {
                command
            }
        })
}

fn focused(mut command: Command, parents: &[&str], shared: &[Arg]) -> Command {
    let name = command.get_name().to_owned();
    let path = [parents, &[&name]].concat();
    let shown: Vec<_> = shown(&path).iter().flat_map(|names| names.split(' ')).collect();
    for (order, flag) in (100..).zip(shared) {
        if !command.get_arguments().any(|own| own.get_id() == flag.get_id()) {
            let is_shown = flag.get_long().is_some_and(|long| shown.contains(&long));
            command = command.arg(reworded(&path, flag.clone()).hide(!is_shown).display_order(order));
        }
    }
    command.mut_subcommands(|command| focused(command, &path, shared))
}
