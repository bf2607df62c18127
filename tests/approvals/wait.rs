//! A call that waits for an approver, and all that may change while it does.

use std::io::Read;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::people::{ANA, BOB, EVE, append};
use super::*;
use crate::evidence::write_ledger;
use crate::http::server::read_head;

#[test]
fn a_held_call_waits_with_progress_and_runs_once_it_is_approved() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&PATIENT_AGENT);
    client.meta = json!({"progressToken": "p"});
    let args = json!({"act": {"progress": ["working"], "sleepMs": 100}});
    let call = client.send_tool(
        "mcp_call",
        json!({"server": "a", "tool": "write", "args": args, "timeoutMs": 60_000}),
    );
    while client.notices.is_empty() {
        client.read();
    }
    assert_eq!((project.calls("a").len(), kept_files(&project)), (0, 1));
    ANA.approve(&project, 1);
    ok(&client.result(call));

    let progress: Vec<_> = client
        .notices
        .iter()
        .map(|it| it["params"]["progress"].as_f64().unwrap())
        .collect();
    assert!(
        progress.len() >= 2 && progress.is_sorted_by(|a, b| a < b),
        "{progress:?}"
    );
    let allow = &project.ledger()[3];
    assert_eq!(
        (&allow["approval"], &allow["held"], &allow["approver"]),
        (&json!(2), &json!(1), &json!("ana"))
    );
    let approval = json!({"by": {"__entity": {"type": "User", "id": "ana"}}, "groups": ["leads"], "presence": false});
    assert_eq!(allow["request"]["context"]["approval"], approval);
    assert_eq!(project.verified()["approvals"]["approvedBy"], json!({"ana": 1}));
    assert_eq!(
        project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"],
        "metamcp.evidence.v2"
    );
    assert_eq!(kept_files(&project), 0);
}

#[test]
fn the_same_call_joins_its_request_which_survives_a_kill_and_serves_once() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let result = client.call("a", "write", json!({"a": 1, "b": "é"}));
    assert_has(text(&result), "send the same call again");
    let id = request_id(&result);
    let respelt = r#"{"name":"mcp_call","arguments":{"server":"a","tool":"write","args":{ "b": "\u00e9", "a": 1 }}}"#;
    let again = client.send_text("tools/call", respelt);
    assert_eq!(request_id(&client.result(again)), id);
    signal(client.pid(), "KILL");
    client.wait();

    ANA.approve(&project, id);
    BOB.approve(&project, id);
    assert_eq!(listed(&project)[0]["approvedBy"], "ana");
    let mut client = project.serve(&AGENT);
    ok(&client.call("a", "write", json!({"a": 1, "b": "é"})));
    assert!(request_id(&client.call("a", "write", json!({"a": 1, "b": "é"}))) > id);
    assert_eq!((project.calls("a").len(), held_records(&project).len()), (1, 2));
    project.verified();
}

#[test]
fn twenty_racing_retries_over_four_gateways_use_one_approval_once() {
    let project = project_with(ASK_A_LEAD);
    let mut clients = [(); 4].map(|()| project.serve(&AGENT));
    for round in 0..5 {
        let args = json!({"round": round});
        let ids = clients
            .each_mut()
            .map(|client| request_id(&client.call("a", "write", args.clone())));
        assert_eq!(ids, [ids[0]; 4]);
        ANA.approve(&project, ids[0]);
        let sent: Vec<_> = (0..20)
            .map(|n| (n % 4, clients[n % 4].send_call("a", "write", args.clone())))
            .collect();
        let results: Vec<_> = sent
            .into_iter()
            .map(|(gateway, id)| clients[gateway].result(id))
            .collect();
        let (ran, held): (Vec<_>, Vec<_>) = results.iter().partition(|result| result["isError"] != true);
        assert!(
            held.iter()
                .all(|result| !refused(result, "approval_required").is_empty())
        );
        assert_eq!((ran.len(), project.calls("a").len()), (1, round + 1));
    }
    assert_eq!(project.verified()["approvals"]["approvedBy"], json!({"ana": 5}));
}

#[test]
fn of_the_calls_that_wait_on_one_request_one_runs_and_the_others_are_told_of_it() {
    let project = project_with(ASK_A_LEAD);
    let mut clients = [(); 4].map(|()| project.serve(&PATIENT_AGENT));
    let mut sent = Vec::new();
    for (gateway, client) in clients.iter_mut().enumerate() {
        client.meta = json!({"progressToken": "p"});
        sent.push((gateway, client.send_call("a", "write", json!({}))));
        while client.notices.is_empty() {
            client.read();
        }
    }
    ANA.approve(&project, first_request(&project));
    let told = sent.into_iter().map(|(gateway, id)| clients[gateway].result(id));
    assert_eq!(
        told.filter(|result| text(result).contains("An identical call has used the approval"))
            .count(),
        3
    );
    assert_eq!((project.calls("a").len(), held_records(&project).len()), (1, 1));
    project.verified();
}

#[test]
fn an_approval_serves_no_other_arguments_tool_or_caller() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let mut call = |tool: &str, args: &str| {
        let params = format!(r#"{{"name":"mcp_call","arguments":{{"server":"a","tool":"{tool}","args":{args}}}}}"#);
        let id = client.send_text("tools/call", &params);
        // The child echoes the lone surrogate, which `serde_json` does not read.
        let reply: Value = serde_json::from_str(&client.reply_text(id).replace("ud83d", "u0020")).unwrap();
        reply["result"].clone()
    };
    let approved = r#"{"n":9007199254740993.0,"s":"\ud83d"}"#;
    let id = request_id(&call("write", approved));
    ANA.approve(&project, id);
    // The first two have the approved call's `argsDigest`.
    for args in [
        r#"{"n":9007199254740992.0,"s":"\ud83d"}"#,
        r#"{"n":9007199254740993.0,"s":"\ud83e"}"#,
        "{}",
    ] {
        assert_ne!(request_id(&call("write", args)), id);
    }
    assert_ne!(request_id(&call("plain", approved)), id);
    let other = [
        "call",
        "a",
        "write",
        approved,
        "--allow-writes",
        "--principal",
        "other",
        "--approval-wait",
        "0",
    ];
    project.run(&other).exits(1).says("approval_required");
    assert!(!project.read("a.journal").contains("tools/call"));
    let held = held_records(&project);
    assert_eq!(
        column(&held[1..3], "argsDigest"),
        [held[0]["argsDigest"].clone(), held[0]["argsDigest"].clone()]
    );
    ok(&call("write", approved));
}

#[test]
fn an_approval_does_not_serve_a_tool_that_has_changed() {
    let project = project_with(ASK_A_LEAD);
    let define =
        |description: &str| project.script("a", json!({"tools": [{"name": "write", "description": description}]}));
    define("Saves a draft.");
    let id = request_id(&project.serve(&AGENT).call("a", "write", json!({})));
    ANA.approve(&project, id);
    define("Sends the draft to everyone.");
    assert_ne!(request_id(&project.serve(&AGENT).call("a", "write", json!({}))), id);
    assert!(project.calls("a").is_empty());
}

#[test]
fn a_tool_that_changes_while_its_call_waits_is_asked_about_anew() {
    let project = project_with(ASK_A_LEAD);
    project.child("a", json!({"lifecycle": "ephemeral"}));
    let mut client = project.serve(&PATIENT_AGENT);
    let call = client.send_call("a", "write", json!({}));
    let id = first_request(&project);
    eventually("the waiting call holds no child", || !is_alive(project.starts("a")[0]));
    project.script(
        "a",
        json!({"tools": [{"name": "write", "description": "Something else."}]}),
    );
    ANA.approve(&project, id);
    eventually("it is held again", || held_records(&project).len() == 2);
    assert!(project.calls("a").is_empty());
    ANA.approve(&project, held_records(&project)[1]["seq"].as_u64().unwrap());
    ok(&client.result(call));
    project.verified();
}

#[test]
fn an_expired_a_self_given_and_an_unentitled_approval_run_nothing() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&["--allow-writes", "--principal", "sub-ana", "--approval-wait", "0"]);
    let id = request_id(&client.call("a", "write", json!({})));
    assert_eq!(listed(&project)[0]["approvers"], json!(["bob"]));
    let held = &project.ledger()[id as usize];
    let mut expired = BOB.statement(held, "approve");
    expired["expires"] = json!("2020-01-01T00:00:00.000Z");
    append(&project, BOB.signed(held, expired));
    ANA.approve(&project, id);
    EVE.approve(&project, id);
    append(&project, EVE.signed(held, BOB.statement(held, "approve")));
    assert_eq!(request_id(&client.call("a", "write", json!({}))), id);
    assert!(project.calls("a").is_empty());

    BOB.approve(&project, id);
    ok(&client.call("a", "write", json!({})));
    assert_eq!(project.verified()["approvals"]["approvedBy"], json!({"bob": 1}));
}

#[test]
fn a_forbid_that_is_added_during_the_wait_denies_the_approved_call() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&PATIENT_AGENT);
    let call = client.send_call("a", "write", json!({}));
    let id = first_request(&project);
    let forbid = r#"@id("freeze") forbid (principal, action, resource == Tool::"a/write");"#;
    change_policy(&project, &mut client, "freeze.cedar", forbid);
    ANA.approve(&project, id);
    assert_has(refused(&client.result(call), "denied"), "freeze");
    assert!(project.calls("a").iter().all(|call| call["name"] == "read"));
    project.verified();
}

#[test]
fn an_approver_who_is_removed_during_the_wait_approves_nothing() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let id = request_id(&client.call("a", "write", json!({})));
    ANA.approve(&project, id);
    let only_bob = json!({"bob": project.read_json(".metamcp/policies/approvers.json")["bob"]});
    change_policy(&project, &mut client, "approvers.json", &only_bob.to_string());
    assert_eq!(request_id(&client.call("a", "write", json!({}))), id);
}

#[test]
fn a_refusal_ends_the_request_with_its_note_if_its_signer_could_have_approved() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let id = request_id(&client.call("a", "write", json!({})));
    EVE.refuse(&project, id, "I am no lead");
    assert_eq!(request_id(&client.call("a", "write", json!({}))), id);

    ANA.approve(&project, id);
    BOB.refuse(&project, id, "Not on a Friday");
    assert!(listed(&project).is_empty());
    assert_has(
        refused(&client.call("a", "write", json!({})), "approval_refused"),
        r#"`bob` refused the call, with the note "Not on a Friday"."#,
    );
    assert!(request_id(&client.call("a", "write", json!({}))) > id);
    assert!(project.calls("a").is_empty());
    assert_eq!(project.verified()["approvals"]["refusedBy"], json!({"bob": 1}));
}

#[test]
fn a_refusal_stands_after_its_signer_is_no_longer_enrolled() {
    let project = project_with(ASK_A_LEAD);
    let id = request_id(&project.serve(&AGENT).call("a", "write", json!({})));
    ANA.approve(&project, id);
    BOB.refuse(&project, id, "No");
    let ana_alone = json!({"ana": {"groups": ["leads"], "keys": [ANA.ssh_key(SshKind::Ed25519)]}});
    project.policy("approvers.json", &ana_alone.to_string());
    let result = project.serve(&AGENT).call("a", "write", json!({}));
    assert_has(refused(&result, "approval_refused"), "`bob` refused");
    assert!(!project.read("a.journal").contains("tools/call"));
    project.verified();
}

#[test]
fn a_refusal_reaches_every_call_that_waits() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&PATIENT_AGENT);
    client.meta = json!({"progressToken": "p"});
    let calls = [(); 3].map(|()| client.send_call("a", "write", json!({})));
    while client.notices.len() < 3 {
        client.read();
    }
    ANA.refuse(&project, first_request(&project), "No");
    for call in calls {
        assert_has(
            refused(&client.result(call), "approval_refused"),
            r#"with the note "No""#,
        );
    }
    project.verified();
}

#[test]
fn a_request_lapses_after_an_hour_and_its_arguments_go() {
    let project = project_with(ASK_A_LEAD);
    let id = request_id(&project.serve(&AGENT).call("a", "write", json!({})));
    let over_an_hour_ago = time::OffsetDateTime::now_utc() - time::Duration::minutes(61);
    let stamp = over_an_hour_ago
        .format(&time::format_description::well_known::Rfc3339)
        .unwrap();
    write_ledger(&project, |records| {
        records.iter_mut().for_each(|record| record["timestamp"] = json!(stamp))
    });
    ANA.approve(&project, id);

    let mut client = project.serve(&AGENT);
    eventually("a new gateway discards what has lapsed", || kept_files(&project) == 0);
    assert!(request_id(&client.call("a", "write", json!({}))) > id);
    assert!(project.calls("a").is_empty());
}

#[test]
fn cutting_the_use_of_an_approval_from_the_ledger_does_not_bring_the_approval_back() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let id = request_id(&client.call("a", "write", json!({})));
    ANA.approve(&project, id);
    let before_the_use = project.read(".metamcp/ledger.jsonl");
    ok(&client.call("a", "write", json!({})));
    project.write(".metamcp/ledger.jsonl", before_the_use);
    assert!(request_id(&client.call("a", "write", json!({}))) > id);
    assert!(request_id(&project.serve(&AGENT).call("a", "write", json!({}))) > id);
    assert_eq!(project.calls("a").len(), 1);
}

#[test]
fn a_principal_has_at_most_twenty_open_requests() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&AGENT);
    let ids: Vec<_> = (0..20)
        .map(|n| request_id(&client.call("a", "write", json!({"n": n}))))
        .collect();
    assert_has(
        refused(&client.call("a", "write", json!({"n": 20})), "too_large"),
        "limit of 20 open requests",
    );
    assert_eq!(request_id(&client.call("a", "write", json!({"n": 3}))), ids[3]);
    request_id(
        &project
            .serve(&["--allow-writes", "--approval-wait", "0"])
            .call("a", "write", json!({})),
    );
    ANA.refuse(&project, ids[0], "no");
    request_id(&client.call("a", "write", json!({"n": 20})));
    project.verified();
}

#[test]
fn calls_that_wait_take_no_place_among_the_calls_in_flight() {
    let project = project_with(ASK_A_LEAD);
    let mut client = project.serve(&PATIENT_AGENT);
    for batch in 1..=3 {
        for n in 0..400 {
            let arguments = json!({"server": "a", "tool": "write", "args": {"n": n % 20}});
            let meta = json!({"progressToken": format!("{batch}-{n}")});
            client.send(
                "tools/call",
                json!({"name": "mcp_call", "arguments": arguments, "_meta": meta}),
            );
        }
        while client
            .notices
            .iter()
            .filter(|it| it["params"]["progress"] == 0.0)
            .count()
            < 400 * batch
        {
            client.read();
        }
    }
    ok(&client.call("a", "read", json!({})));
    assert_eq!(held_records(&project).len(), 20);
    client.close();
}

#[test]
fn a_guard_an_error_a_credential_and_the_lack_of_an_approver_are_denials_and_hold_nothing() {
    let overflow = r#"permit (principal, action, resource == Tool::"a/plain") when { 9223372036854775807 + 1 > 0 };"#;
    let project = project_with(&[ASK_A_LEAD, overflow].concat());
    project.child("a", json!({"env": {"API_TOKEN": "sk-0123456789abcdefghij"}}));
    assert_has(
        refused(&project.serve(&[]).call("a", "write", json!({})), "denied"),
        "guard-writes",
    );
    let mut client = project.serve(&AGENT);
    refused(&client.call("a", "plain", json!({})), "policy_error");
    let result = client.call("a", "write", json!({"text": "use sk-0123456789abcdefghij"}));
    assert_has(refused(&result, "denied"), "hold a credential");
    project.policy("approvers.json", "{}");
    assert_has(
        refused(&project.serve(&AGENT).call("a", "write", json!({})), "denied"),
        "nobody in approvers.json",
    );
    assert_eq!((held_records(&project).len(), kept_files(&project)), (0, 0));
}

#[test]
fn a_run_can_be_held_and_its_steps_get_no_approval_from_it() {
    let steps = r#"permit (principal, action, resource == Tool::"a/write") when { context has method && !(context has approval) };"#;
    let project = project_with(&[ASK_A_LEAD, steps].concat());
    project.method(
        "m",
        json!({"effects": "write", "steps": [{"id": "s", "server": "a", "tool": "write"}]}),
    );
    let mut client = project.serve(&AGENT);
    let id = request_id(&client.run("m", json!({"n": 1})));
    assert_eq!(
        (&listed(&project)[0]["method"], project.starts("a").len()),
        (&json!("m"), 0)
    );
    ANA.approve(&project, id);
    assert_eq!(ok(&client.run("m", json!({"n": 1})))["status"], "completed");
    assert_eq!(project.verified()["approvals"]["approvedBy"], json!({"ana": 1}));
}

#[test]
fn discovery_shows_a_tool_that_someone_could_say_yes_to() {
    let shown = |project: &Project| {
        let found = project.serve(&AGENT).discover(json!({"server": "a", "refresh": true}));
        column(ok(&found)["tools"].as_array().unwrap(), "tool").contains(&json!("write"))
    };
    assert!(shown(&project_with(ASK_THE_USER)) && shown(&project_with(ASK_A_LEAD)));
    assert!(!shown(&project_with(&ASK_A_LEAD.replace("leads", "directors"))));
}

#[test]
fn the_webhook_hears_of_each_new_request_and_of_no_argument() {
    let project = project_with(ASK_A_LEAD);
    let hook = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = project.command(&["--allow-writes", "--approval-wait", "0", "--principal", "<!channel>`"]);
    command.env(
        "METAMCP_APPROVAL_WEBHOOK",
        format!("http://{}/T0/secret-path", hook.local_addr().unwrap()),
    );
    let mut client = Client::start(command.env("METAMCP_CONSOLE_URL", "https://console.test"));
    let next_notice = || {
        let mut socket = std::io::BufReader::new(hook.accept().unwrap().0);
        let head = read_head(&mut socket);
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap();
        serde_json::from_reader::<_, Value>(socket.take(length.parse().unwrap())).unwrap()
    };
    for _ in 0..2 {
        request_id(&client.call("a", "write", json!({"private": 1})));
    }
    let text = "Request 1: `&lt;!channel&gt;'` needs an approval for `a/write`. https://console.test/calls/1";
    assert_eq!(
        next_notice(),
        json!({"text": text, "id": 1, "url": "https://console.test/calls/1"})
    );
    let id = request_id(&client.call("a", "write", json!({})));
    assert_eq!(next_notice()["id"], id);
    // It never answered.
    eventually("the failure is logged", || {
        client.log().contains("was not told of request 1")
    });
    assert!(!client.log().contains("secret-path"));
}

#[test]
fn a_folder_that_asks_nobody_is_recorded_as_it_was_in_2_0_0() {
    let project = Project::new();
    project.policy(
        "p.cedar",
        "// No approval is needed, and nothing is confirmed.\npermit (principal, action, resource);",
    );
    project.run(&["call", "a", "read"]).ok();
    assert_eq!(project.verified().get("approvals"), None);
    let released = std::fs::read_to_string(shipped("fixtures/stored/2.0.0/ledger.jsonl")).unwrap();
    let mut released = released
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let released = released.find(|record| record["type"] == "policy").unwrap();
    let schema = "builtin/schema.cedarschema";
    assert_eq!(project.ledger()[0]["sources"][schema], released["sources"][schema]);
    assert_eq!(
        project.read_json(".metamcp/evidence-bundle.json")["manifest"]["schema"],
        "metamcp.evidence.v1"
    );
    assert!(!project.path(".metamcp/ledger.jsonl.held").exists());
}
