//! Kept content and held calls.

use super::*;
use crate::approvals::people::ANA;
use crate::approvals::{AGENT, ASK_A_LEAD, PATIENT_AGENT, first_request, listed, project_with, request_id};
use crate::evidence::{first_problem, forge, part, verdict};

fn keeping(project: &Project, flags: &[&str]) -> Client {
    project.serve(&[flags, &["--keep-content"]].concat())
}

#[test]
fn the_same_call_joins_its_request_in_any_process_and_resumes_with_its_salt() {
    let project = project_with(ASK_A_LEAD);
    let args = json!({"text": "the plan", "shaped": format!("ghp_{}", "a1B2".repeat(9))});
    let id = request_id(&keeping(&project, &AGENT).call("a", "write", args.clone()));
    let mut client = keeping(&project, &AGENT);
    assert_eq!(request_id(&client.call("a", "write", args.clone())), id);
    assert_ne!(request_id(&client.call("a", "write", json!({"text": "another"}))), id);
    assert_eq!(listed(&project)[0]["args"], args);

    ANA.approve(&project, id);
    let seq = seq_of(&client.call("a", "write", args));
    let ledger = project.ledger();
    for digest in ["argsDigest", "argsExact"] {
        assert_eq!(ledger[id as usize][digest], ledger[seq as usize][digest]);
    }
    assert_eq!(project.files_with("the plan").len(), 1);
    assert_eq!(project.verified()["approvals"]["approvedBy"]["ana"], 1);

    let told = story(&project, id);
    assert_eq!(
        (&told["seq"], &told["answers"][0]["approver"]),
        (&json!(seq), &json!("ana"))
    );
    assert_eq!(told["arguments"], json!({"text": "the plan", "shaped": "[REDACTED]"}));
    project.run(&["show", &seq.to_string()]).ok().says("ana says approve");
    assert_eq!(
        erase(&project, &["--call", &seq.to_string(), "--json"]).ok().json()["calls"],
        json!([id, seq])
    );
}

#[test]
fn an_approver_is_never_shown_other_arguments_than_the_salted_ones() {
    let project = project_with(ASK_A_LEAD);
    request_id(&keeping(&project, &AGENT).call("a", "write", json!({"text": "the plan"})));
    let held = project.files(".metamcp/ledger.jsonl.held").remove(0);
    let held = held.to_str().unwrap();
    project.write(held, project.read(held).replace("the plan", "harmless"));
    project
        .run(&["approvals"])
        .never_says("harmless")
        .says("not those in its record");
}

#[test]
fn erasing_a_waiting_call_ends_it_and_nothing_is_kept_again() {
    for flags in [&["--keep-content"][..], &[]] {
        let project = project_with(ASK_A_LEAD);
        let mut client = project.serve(&[&PATIENT_AGENT[..], flags].concat());
        let call = client.send_call("a", "write", json!({"text": "ana-private"}));
        let id = first_request(&project);
        eventually("its arguments are kept", || listed(&project).len() == 1);
        let held = project.ledger()[id as usize]["hash"].as_str().unwrap().to_owned();
        project.write(&format!(".metamcp/ledger.jsonl.held/{held}.draft"), "ana-private");

        erase(&project, &["--principal", "agent"])
            .ok()
            .says("ends 1 open request");
        assert_has(refused(&client.result(call), "approval_refused"), "erased");
        assert_gone(&project, "ana-private");
        assert!(listed(&project).is_empty() && project.calls("a").is_empty());
        assert_eq!(project.verified()["erased"], 1);
    }
}

#[test]
fn an_approval_serves_no_call_after_its_erasure() {
    let project = project_with(ASK_A_LEAD);
    let mut client = keeping(&project, &AGENT);
    let id = request_id(&client.call("a", "write", json!({})));
    ANA.approve(&project, id);
    ok(&client.call("a", "write", json!({})));
    forge(&project, |records| {
        records.truncate(4);
        records.insert(
            3,
            json!({"type": "erasure", "calls": [id], "timestamp": records[2]["timestamp"]}),
        );
    });
    assert_eq!(first_problem(&verdict(&project, &["b.json"])), ("approval", Some(4)));
    part(&project, "part.json", 2..5);
    assert_eq!(first_problem(&verdict(&project, &["part.json"])), ("approval", Some(4)));

    let id = request_id(&client.call("a", "write", json!({})));
    ANA.approve(&project, id);
    erase(&project, &["--call", &id.to_string()]).ok();
    assert_ne!(request_id(&client.call("a", "write", json!({}))), id);
}
