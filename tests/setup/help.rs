//! `--help`, the place of flags, and completions.

use crate::support::*;

fn help(path: &[&str]) -> String {
    Project::empty().run(&[path, &["--help"]].concat()).ok().stdout
}

/// The subcommands that a help text lists.
fn listed(help: &str) -> Vec<&str> {
    let lists = help.split("\n\n").filter(|part| part.starts_with("Commands"));
    lists
        .flat_map(|list| list.lines().skip(1))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect()
}

#[test]
fn every_subcommand_has_an_example_whose_flags_its_help_shows() {
    let top = help(&[]);
    let mut seen = 0;
    let check = |path: &[&str]| {
        let help = help(path);
        let (flags, examples) = help
            .split_once("\nExample")
            .unwrap_or_else(|| panic!("{path:?} has no example"));
        assert_has(examples, &format!("metamcp {}", path.join(" ")));
        if listed(&help).is_empty() {
            examples
                .split_whitespace()
                .filter(|word| word.starts_with("--"))
                .for_each(|flag| assert_has(flags, flag));
        }
        help
    };
    for name in listed(&top) {
        listed(&check(&[name]))
            .iter()
            .for_each(|inner| drop(check(&[name, inner])));
        seen += 1;
    }
    assert!(seen > 15);
}

#[test]
fn the_help_lists_every_subcommand_once_under_its_reader() {
    let top = help(&[]);
    let headings: Vec<_> = top.lines().filter(|line| line.starts_with("Commands")).collect();
    assert_eq!(
        headings,
        ["developers", "reviewers", "auditors", "operators"].map(|reader| format!("Commands for {reader}:"))
    );
    let script = Project::empty().run(&["completions", "fish"]).ok().stdout;
    let offer = regex::Regex::new(r#"__fish_metamcp_needs_command" -f -a "([a-z-]+)""#).unwrap();
    let offered = offer.captures_iter(&script).map(|found| found.extract::<1>().1[0]);
    let mut all: Vec<_> = offered.filter(|name| *name != "help").collect();
    let mut shown = listed(&top);
    all.sort();
    shown.sort();
    assert_eq!(shown, all);
    assert_has(&Project::empty().run(&["verfy"]).stderr, "'verify'");
}

#[test]
fn a_subcommand_shows_only_the_flags_that_matter_to_it() {
    for (command, shown, hidden) in [
        ("add", "--config", "--ledger"),
        ("verify", "approved folder", "--config"),
        ("call", "--allow-writes", "--max-connections"),
        ("completions", "zsh", "--json"),
    ] {
        let help = help(&[command]);
        assert!(help.contains(shown) && !help.contains(hidden), "{help}");
    }
    assert_has(&help(&[]), "--max-connections");
}

#[test]
fn flags_parse_before_and_after_the_subcommand_and_none_is_lost() {
    let project = Project::new();
    project
        .run(&[
            "--allow-writes",
            "--group",
            "x",
            "call",
            "a",
            "write",
            "--cooldown",
            "1",
            "--principal",
            "ana",
        ])
        .ok();
    project
        .run(&[
            "--principal",
            "ana",
            "call",
            "a",
            "write",
            "--allow-writes",
            "--group",
            "x",
        ])
        .ok();
    for decision in project.records("decision") {
        assert_eq!(decision["principal"], "ana");
        assert_has(&decision["request"].to_string(), r#""id":"x""#);
    }
    project
        .run(&["--group", "x", "call", "a", "read", "--group=y"])
        .exits(2)
        .says("--group is given before and after");
    assert_eq!(project.calls("a").len(), 2);
}

#[test]
fn completions_name_the_subcommands_in_every_shell() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        Project::empty()
            .run(&["completions", shell])
            .ok()
            .says("export-evidence")
            .says("adopt");
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_subcommands_flags_and_clients() {
    let project = Project::empty();
    project.write("completions", project.run(&["completions", "bash"]).ok().stdout);
    let script = r#". ./completions; COMP_WORDS=(metamcp "$@"); COMP_CWORD=$#
        _metamcp metamcp "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("doc", "doctor"),
        ("dem", "demo"),
        ("init --ad", "--adopt"),
        ("init --client cu", "cursor"),
    ] {
        let ran = project
            .program("bash", &["-c", script, "bash"])
            .args(typed.split(' '))
            .run()
            .ok();
        assert_eq!(ran.stdout.trim(), offered);
    }
}
