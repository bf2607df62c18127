//! The reviewer's commands, and the views for people.

use serde_json::json;

use super::*;
use crate::approvals::console::Console;

#[test]
fn a_faulty_tally_is_refused_with_its_cause() {
    let tally = |rest: &str| format!("[a]\nwindow = '1h'\n{rest}");
    let many: String = (0..33)
        .map(|n| format!("[t{n}]\nwhen = 'true'\nwindow = '1h'\n"))
        .collect();
    for (text, cause) in [
        ("[a]\nwhen = 'true'".to_owned(), "missing field `window`"),
        ("[a]\nwhen = 'true'\nwindow = '32d'".to_owned(), "from 1s to 31d"),
        ("[a]\nwhen = 'true'\nwindow = '0s'".to_owned(), "from 1s to 31d"),
        ("[a]\nwhen = 'true'\nwindow = '1.5h'".to_owned(), "not a duration"),
        (
            "[a]\nwhen = 'true'\nwindow = '4294967295d'".to_owned(),
            "from 1s to 31d",
        ),
        ("['a b']\nwhen = 'true'\nwindow = '1h'".to_owned(), "cannot be the name"),
        (tally("when = 'true'\nwindw = 1"), "unknown field `windw`"),
        (tally("when = 'true'\nper = 'group'"), "`principal` or `all`"),
        (
            tally("when = 'true'\nsum = 'path'"),
            "not declared as a Long or a decimal",
        ),
        (tally("when = 'resource.efect == \"read\"'"), "efect"),
        (tally("when = 'context.args has pth'"), "`pth` is not declared"),
        (tally("when = '1'"), "Bool"),
        (tally("when = 'resource =='"), "a.when"),
        (
            tally("when = 'context.history.a.before > 0'"),
            "cannot read `context.history`",
        ),
        (tally("when = 'true } unless { false'"), "not one condition"),
        (
            tally("when = 'true }; permit (principal, action, resource) when { true'"),
            "not one condition",
        ),
        (many, "limit of 32"),
    ] {
        let project = project_with("");
        project
            .policy("tallies.toml", &text)
            .run(&["policy", "check"])
            .exits(1)
            .says("tallies.toml")
            .says(cause);
        project.run(&["call", "a", "read"]).exits(2);
    }
}

#[test]
fn a_misspelt_tally_is_an_error_and_one_that_nothing_reads_a_warning() {
    let forbid = |condition: &str| format!("forbid (principal, action, resource) when {{ {condition} }};");
    project_with(&forbid("context.history has write"))
        .run(&["policy", "check"])
        .exits(1)
        .says("Did you mean `writes`");
    project_with(&forbid("context.history.writes has total"))
        .run(&["policy", "check"])
        .exits(1)
        .says("no `total`");
    let project = project_with(&limit(1));
    project
        .run(&["policy", "check"])
        .ok()
        .says("spent: no policy reads this tally")
        .never_says("writes: no policy");
    project.run(&["policy", "schema"]).ok().says("spent").says("type Sql");
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_same_decisions() {
    let project = project_with(&limit(1));
    std::fs::remove_file(project.path(".metamcp/policies/tallies.toml")).unwrap();
    let text =
        "\u{feff}# Limits\r\n\r\n[writes]\r\nwhen = \"\"\"\r\ntrue // all\r\n\"\"\" # why\r\nwindow = \"60m\"\r\n";
    let mut client = project.policy("Tallies.TOML", text).serve(&ANA);
    ok(&write(&mut client));
    refused(&write(&mut client), "denied");
    project.verified();
}

#[test]
fn explain_uses_the_ledgers_history_and_a_case_its_own() {
    let project = project_with(&(limit(1) + BUDGET));
    let explain = |more: &[&str]| {
        project
            .command(&["policy", "explain", "a", "write", "--effect=write"])
            .args(ANA)
            .args(more)
            .run()
    };
    explain(&[]).ok().says("writes is 0 before this call, and 1 after it");
    ok(&write(&mut project.serve(&ANA)));
    explain(&[]).exits(1).says("room for this call again");
    explain(&["--now", "2999-01-01"]).ok();

    let test = |history| {
        let case = json!([{"name": "n", "server": "a", "tool": "plain", "args": {"amount": 1}, "history": history, "expect": "allow"}]);
        project
            .policy("p.test.json", &case.to_string())
            .run(&["policy", "test"])
    };
    test(json!({"spent": 99})).ok();
    test(json!({"spent": "99.0001"})).exits(1).says("`budget`");
    test(json!({"spend": 1})).exits(2).says("Did you mean `spent`");
    test(json!({"writes": 0.5})).exits(2).says("cannot stand at 0.5");
}

#[test]
fn replay_rebuilds_the_history_under_the_candidate_from_before_its_range() {
    let project = Project::new();
    let calls = |count| {
        let mut client = project.serve(&ANA);
        (0..count).for_each(|_| _ = ok(&write(&mut client)));
    };
    calls(2);
    age(&project, 600);
    calls(3);
    write_folder(&project, "new", &limit(3));
    let since = rfc3339(time::OffsetDateTime::now_utc() - time::Duration::minutes(5));
    for (flags, unchanged) in [(vec![], 3), (vec!["--since", &since], 1)] {
        let told = project
            .command(&["policy", "replay", "new", "--json"])
            .args(flags)
            .run()
            .exits(1)
            .json();
        assert_eq!(
            (&told["unchanged"], &told["newlyDenied"]),
            (&json!(unchanged), &json!(2)),
            "{told}"
        );
    }
}

#[test]
fn replay_cannot_tell_what_rests_on_an_addition_that_the_record_lacks() {
    let project = Project::new();
    let mut client = project.serve(&ANA);
    ok(&write(&mut client));
    ok(&client.call("a", "read", json!({"path": "/hr/a"})));
    ok(&write(&mut client));
    write_folder(&project, "new", TAINT);
    project
        .run(&["policy", "replay", "new"])
        .exits(1)
        .says("1 unchanged")
        .says("reads the tally `private`");
}

#[test]
fn replay_under_the_same_folder_changes_nothing_and_suggest_says_that_limits_are_not_kept() {
    let project = project_with(&limit(2));
    let mut client = project.serve(&ANA);
    (0..4).for_each(|_| _ = write(&mut client));
    project.run(&["policy", "replay"]).ok().says("4 unchanged");
    write_folder(&project, "new", &limit(3));
    project
        .run(&["policy", "replay", "new"])
        .exits(1)
        .says("1 newly allowed");
    project.run(&["policy", "suggest"]).ok().says("tallies are NOT kept");
}

#[test]
fn the_log_the_report_and_the_console_show_tallies() {
    let project = project_with(BUDGET);
    let mut client = project.serve(&ANA);
    ok(&pay(&mut client, json!(12.5)));
    ok(&pay(&mut client, json!(30)));
    project.run(&["log"]).ok().says("spent +30 = 42.5, writes +1 = 2");
    project
        .run(&["log", "--json"])
        .ok()
        .says(r#""tallies":{"spent":"12.5000","writes":1}"#);
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    project.run(&["report", "b.json", "--out", "r.html"]).ok();
    for part in [
        "worked out again for 2 decisions",
        "highest at record 3, by ana",
        ">42.5<",
    ] {
        assert_has(&project.read("r.html"), part);
    }
    let console = Console::opened(&project);
    console.page_with("/policy", "<b>42.5</b> for all callers");
    console.page_with("/calls/3", "stood at 12.5, and with this call at <b>42.5</b>");
    ok(&pay(&mut client, json!(1)));
    console.page_with("/policy", "<b>3</b> for <a");
}
