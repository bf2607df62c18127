//! `erase`.

use super::*;
use crate::evidence::verdict;

/// Ana's calls are allowed, denied, rejected and malformed, and one is a Method's run. Each holds `ana-private`.
fn with_two_people() -> Project {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { url?: Url };");
    let policy = r#"permit (principal, action, resource);
        forbid (principal, action, resource == Tool::"a/plain");
        forbid (principal, action, resource) when { context.args has url && context.args.url.host == "x" };"#;
    project.policy("p.cedar", policy);
    let step =
        json!({"id": "s", "server": "a", "tool": "read", "args": {"url": "${input.url}", "text": "${input.text}"}});
    project.method("m", json!({"steps": [step]}));
    let mut ana = serve_as(&project, "ana");
    let args = json!({"text": "ana-private"});
    ok(&ana.call("a", "write", args.clone()));
    refused(&ana.call("a", "plain", args.clone()), "denied");
    refused(&ana.call("a", "absent", args), "unknown_tool");
    refused(
        &ana.call("a", "read", json!({"url": "ana-private"})),
        "invalid_arguments",
    );
    refused(
        &ana.tool(
            "mcp_call",
            json!({"server": "a", "tool": "read", "timeoutMs": "ana-private"}),
        ),
        "invalid_arguments",
    );
    ok(&ana.run("m", json!({"url": "https://example.test", "text": "ana-private"})));
    assert_eq!(ana.run("m", json!({"url": "ana-private", "text": ""}))["isError"], true);
    ok(&serve_as(&project, "bob").call("a", "write", json!({"text": "bob-private"})));
    project
}

fn first_run(project: &Project) -> u64 {
    let decisions = project.records("decision");
    decisions.iter().find(|it| it["tool"] == "mcp_run").unwrap()["seq"]
        .as_u64()
        .unwrap()
}

#[test]
fn the_bytes_are_in_no_file_afterwards_and_old_and_new_bundles_verify() {
    let project = with_two_people();
    project.verified();
    project.run(&["export-evidence", "--out", "old.json"]).ok();
    let salt = project.read(project.files_with("ana-private")[0].to_str().unwrap());
    let salt = &salt.split("\"salt\":\"").nth(1).unwrap()[..64];

    project
        .run(&["erase", "--principal", "ana"])
        .exits(1)
        .says("nothing was erased");
    assert_eq!(project.files_with("ana-private").len(), 7);
    erase(&project, &["--principal", "ana"])
        .ok()
        .says("7 attempts")
        .says("the arguments that policy read")
        .says("backups");
    assert_gone(&project, "ana-private");
    assert_gone(&project, salt);
    assert_eq!(project.files_with("bob-private").len(), 1);

    let erasure = project.records("erasure").remove(0);
    let hers = project
        .records("decision")
        .into_iter()
        .filter(|it| it["principal"] == "ana" && it["salted"] == true);
    assert_eq!(erasure["calls"], json!(column(&hers.collect::<Vec<_>>(), "seq")));
    assert_eq!(story(&project, 1)["erasure"]["seq"], erasure["seq"]);
    project.run(&["show", "1"]).ok().says("erased by");
    project.run(&["log"]).ok().says("erased the kept content of 7 attempts");

    project
        .run(&["export-evidence", "--out", "new.json", "--after", "old.json"])
        .ok();
    assert_eq!(verdict(&project, &["old.json"])["ok"], true);
    assert_eq!(verdict(&project, &["new.json", "--after", "old.json"])["erased"], 7);
    assert_eq!(project.verified()["ok"], true);
    erase(&project, &["--principal", "ana"]).ok().says("nothing was erased");
    assert_eq!(project.records("erasure").len(), 1);
}

#[test]
fn a_call_a_run_and_a_time_each_select_just_what_they_name() {
    let project = with_two_people();
    let erased = |selection: &[&str]| erase(&project, &[selection, &["--json"]].concat()).ok().json()["calls"].clone();
    let decisions = project.records("decision");
    let run = first_run(&project);
    assert_eq!(erased(&["--call", "2"]), json!([1]));
    assert_eq!(erased(&["--call", &run.to_string()]), json!([run, run + 1]));
    assert_eq!(erased(&["--principal", "bob", "--before", "2020-01-01"]), json!([]));
    erased(&["--before", decisions.last().unwrap()["timestamp"].as_str().unwrap()]);
    assert_gone(&project, "ana-private");
    assert_eq!(project.files_with("bob-private").len(), 1);

    erase(&project, &[]).exits(2).says("--call");
    erase(&project, &["--call", "1", "--principal", "ana"]).exits(2);
    erase(&project, &["--call", "999"]).exits(2).says("no record 999");
}

#[test]
fn the_result_of_a_call_that_is_erased_while_it_runs_is_not_kept() {
    let project = Project::new();
    let mut client = serve_as(&project, "ana");
    let act = json!({"waitFor": project.path("go"), "result": {"content": [{"type": "text", "text": "ana-private"}]}});
    let id = client.send_call("a", "read", json!({"act": act}));
    eventually("the call is sent", || project.calls("a").len() == 1);
    erase(&project, &["--call", "1"]).ok();
    project.write("go", "");
    assert_eq!(text(&client.result(id)), "ana-private");
    assert_gone(&project, "ana-private");
    assert_eq!(project.verified()["open"], 0);
}

#[test]
fn nor_are_the_later_steps_of_a_run_that_is_erased() {
    let project = Project::new();
    let wait = json!({"id": "wait", "server": "a", "tool": "read", "args": {"act": {"waitFor": project.path("go")}}});
    let next = json!({"id": "next", "server": "a", "tool": "read", "args": {"text": "${input.text}"}});
    project.method("m", json!({"steps": [wait, next]}));
    let mut client = serve_as(&project, "ana");
    let id = client.send_tool("mcp_run", json!({"method": "m", "input": {"text": "ana-private"}}));
    eventually("the first step is sent", || project.calls("a").len() == 1);
    erase(&project, &["--call", "1"]).ok();
    project.write("go", "");
    ok(&client.result(id));
    assert_gone(&project, "ana-private");
    project.run(&["show", "5"]).ok().says("its run had been erased");
}

#[test]
fn it_says_what_record_args_has_put_beyond_its_reach() {
    let project = Project::new();
    project
        .run(&["call", "a", "read", r#"{"n":1}"#, "--record-args", "--principal", "ana"])
        .ok();
    erase(&project, &["--principal", "ana"])
        .ok()
        .says("of 1 attempt, which --record-args");
}

#[test]
fn content_can_be_erased_after_its_records_were_pruned_or_moved_away() {
    let project = with_two_people();
    let run = first_run(&project);
    project.run(&["ledger", "rotate"]).ok();
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    project
        .run(&["ledger", "prune", "--before", "2999-01-01", "--exported", "b.json"])
        .ok()
        .says("erase --before");
    assert_eq!(
        erase(&project, &["--call", "1", "--json"]).ok().json()["calls"],
        json!([1])
    );
    erase(&project, &["--call", "2"])
        .exits(2)
        .says("the number of the call's decision");
    let erased = erase(&project, &["--call", &run.to_string(), "--json"]).ok().json();
    assert_eq!(erased["calls"], json!([run, run + 1]));
    erase(&project, &["--principal", "ana"]).ok().says("4 attempts");
    assert_gone(&project, "ana-private");
    assert_eq!(project.verified()["erased"], 7);

    let project = with_two_people();
    std::fs::remove_file(project.path(".metamcp/ledger.jsonl")).unwrap();
    assert_eq!(
        erase(&project, &["--principal", "ana", "--json"]).ok().json()["records"],
        json!([0])
    );
    assert_gone(&project, "ana-private");
}

#[test]
fn an_erasure_cannot_name_a_later_call() {
    let project = with_two_people();
    crate::evidence::forge(&project, |records| {
        records.push(json!({"type": "erasure", "calls": [999], "timestamp": records[1]["timestamp"]}));
    });
    assert_has(
        &verdict(&project, &["b.json"])["problems"].to_string(),
        "does not come before it",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn after_a_kill_at_any_step_nothing_is_gone_without_a_record_and_the_same_command_finishes() {
    let project = with_two_people();
    let steps = kill::at_each_step(&project, &["erase", "--yes", "--principal", "ana"], || {
        assert!(project.files_with("ana-private").len() == 7 || project.records("erasure").len() == 1);
        erase(&project, &["--principal", "ana"]).ok();
        assert_gone(&project, "ana-private");
        assert_eq!(project.files_with("bob-private").len(), 1);
        assert_eq!(project.verified()["ok"], true);
    });
    assert!(steps > 10, "{steps}");
}
