//! The caller's own client asks its user.

use serde_json::{Value, json};

use super::people::ANA;
use super::*;
use crate::http::server::{SECRET, Server};

pub fn hello(capabilities: Value) -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}})
}

pub fn client_with_forms(project: &Project, flags: &[&str]) -> Client {
    let mut client = Client::spawn(&mut project.command(flags));
    client.request("initialize", hello(json!({"elicitation": {}})));
    client
}

pub fn stateless_with_forms(project: &Project, flags: &[&str]) -> Client {
    let mut client = Client::stateless(&mut project.command(flags));
    client.meta["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {"form": {}}});
    client
}

pub fn next_notice(client: &mut Client, method: &str) -> Value {
    loop {
        if let Some(index) = client.notices.iter().position(|notice| notice["method"] == method) {
            return client.notices.remove(index);
        }
        assert!(client.read(), "{}", client.log());
    }
}

/// Answers the next question with these members, and gives its message.
pub fn answer(client: &mut Client, mut response: Value) -> String {
    let question = next_notice(client, "elicitation/create");
    assert_eq!(
        question["params"]["requestedSchema"],
        json!({"type": "object", "properties": {}})
    );
    (response["jsonrpc"], response["id"]) = (json!("2.0"), question["id"].clone());
    client.write_line(&response.to_string());
    question["params"]["message"].as_str().unwrap().to_owned()
}

pub fn yes() -> Value {
    json!({"result": {"action": "accept", "content": {}}})
}

fn write(args: Value) -> Value {
    json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "write", "args": args}})
}

fn retry(args: Value, asked: &Value, action: &str) -> Value {
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let mut params = write(args);
    params["requestState"] = asked["requestState"].clone();
    params["inputResponses"] = json!({"confirm": {"action": action}});
    params
}

#[test]
fn a_write_asks_the_user_each_time_and_runs_on_yes() {
    let project = project_with(ASK_THE_USER);
    let mut client = client_with_forms(&project, &AGENT);
    ok(&client.call("a", "read", json!({})));
    for runs in 1..3 {
        let id = client.send_call("a", "write", json!({"path": "a.txt"}));
        let message = answer(&mut client, yes());
        assert_has(&message, "the tool `write` of the server `a`");
        assert_has(&message, r#""path": "a.txt""#);
        ok(&client.result(id));
        assert_eq!(project.calls("a").len(), 1 + runs);
    }
    let ledger = project.ledger();
    assert_eq!(
        (&ledger[3]["decision"], &ledger[3]["code"]),
        (&json!("deny"), &json!("approval_required"))
    );
    assert_eq!(
        (&ledger[4]["confirms"], &ledger[4]["request"]["context"]["confirmed"]),
        (&json!(3), &json!(true))
    );
    assert_eq!(project.verified()["approvals"]["confirmed"], 2);
    assert_eq!(kept_files(&project), 0);
}

#[test]
fn anything_but_accept_refuses_and_ends_the_request() {
    let project = project_with(ASK_THE_USER);
    let mut client = client_with_forms(&project, &AGENT);
    let answers = [
        json!({"result": {"action": "decline"}}),
        json!({"result": {"action": "cancel"}}),
        json!({"result": {"action": "ACCEPT"}}),
        json!({"result": {}}),
        json!({"error": {"code": -32601, "message": "accept"}}),
    ];
    for response in &answers {
        let id = client.send_call("a", "write", json!({}));
        answer(&mut client, response.clone());
        refused(&client.result(id), "approval_refused");
    }
    assert_eq!(
        (project.calls("a").len(), held_records(&project).len()),
        (0, answers.len())
    );
    project.verified();
}

#[test]
fn a_cancelled_call_withdraws_its_question_and_a_late_yes_runs_nothing() {
    let project = project_with(ASK_THE_USER);
    let mut client = client_with_forms(&project, &AGENT);
    let id = client.send_call("a", "write", json!({}));
    let question = next_notice(&mut client, "elicitation/create");
    client.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(
        next_notice(&mut client, "notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
    client.write_line(&json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}).to_string());
    client.close();
    assert_eq!(project.ledger().pop().unwrap()["code"], "approval_refused");
    assert!(project.calls("a").is_empty());
}

#[test]
fn a_client_that_cannot_ask_is_denied_with_the_reason_and_no_server_starts() {
    let project = project_with(ASK_THE_USER);
    project.policy("servers.json", r#"{"a": {"effects": {"write": "write"}}}"#);
    for capabilities in [json!({}), json!({"elicitation": {"url": {}}})] {
        let mut client = Client::spawn(&mut project.command(&AGENT));
        client.request("initialize", hello(capabilities));
        assert_has(
            refused(&client.call("a", "write", json!({})), "denied"),
            "this client cannot ask",
        );
    }
    let mut client = Client::stateless(&mut project.command(&AGENT));
    refused(&client.call("a", "write", json!({})), "denied");
    project
        .run(&["call", "a", "write", "--allow-writes"])
        .exits(1)
        .says("no terminal");
    assert_eq!((project.starts("a").len(), held_records(&project).len()), (0, 0));
}

#[test]
fn where_either_would_do_a_client_that_cannot_ask_waits_for_an_approver() {
    let project = project_with(&[ASK_THE_USER, ASK_A_LEAD].concat());
    request_id(&project.serve(&AGENT).call("a", "write", json!({})));
    assert_eq!(listed(&project)[0]["approvers"], json!(["ana", "bob"]));
}

#[test]
fn the_message_shows_every_argument_and_shortens_only_what_policy_does_not_read() {
    let project =
        project_with(r#"permit (principal, action, resource) when { context has confirmed && context.args has sql };"#);
    project.policy("args.cedarschema", "type Args = { sql?: String };");
    let mut client = client_with_forms(&project, &AGENT);
    let args = json!({"sql": "s".repeat(5000) + "DROP", "body": ["b".repeat(5000)], "to\n": "a\u{202e}b\nAllow?"});
    let id = client.send_call("a", "write", args);
    let message = answer(&mut client, yes());
    assert_has(&message, "sDROP\"");
    assert_has(&message, "b\" (shortened: 904 more bytes are not shown)");
    assert_has(&message, r#""to\n": "a\u202eb\nAllow?""#);
    ok(&client.result(id));

    let too_many = json!({"sql": "", "lines": vec!["x".repeat(4000); 300]});
    refused(&client.call("a", "write", too_many), "too_large");
}

#[test]
fn from_2026_the_question_is_a_result_and_its_state_serves_once_for_that_call_alone() {
    let project = project_with(ASK_THE_USER);
    let mut client = stateless_with_forms(&project, &AGENT);
    let asked = client.request("tools/call", write(json!({"n": 1})));
    assert_eq!(asked["inputRequests"]["confirm"]["method"], "elicitation/create");

    let mut other = stateless_with_forms(&project, &["--allow-writes", "--principal", "other"]);
    let mut made_up = asked.clone();
    made_up["requestState"] = json!("0".repeat(64));
    for result in [
        client.request("tools/call", retry(json!({"n": 2}), &asked, "accept")),
        other.request("tools/call", retry(json!({"n": 1}), &asked, "accept")),
        client.request("tools/call", retry(json!({"n": 1}), &made_up, "accept")),
    ] {
        assert_eq!(result["resultType"], "input_required");
    }
    assert!(project.calls("a").is_empty());

    // Any process can take the answer.
    let mut replica = stateless_with_forms(&project, &AGENT);
    let accepted = retry(json!({"n": 1}), &asked, "accept");
    ok(&replica.request("tools/call", accepted.clone()));
    let asked_again = client.request("tools/call", accepted);
    assert_ne!(asked_again["requestState"], asked["requestState"]);
    refused(
        &client.request("tools/call", retry(json!({"n": 1}), &asked_again, "decline")),
        "approval_refused",
    );
    assert_eq!(project.calls("a").len(), 1);
    project.verified();
}

#[test]
fn over_http_the_question_comes_on_the_calls_stream_and_is_answered_once() {
    let project = project_with(ASK_THE_USER);
    let server = Server::with_secret(&project, &["--allow-writes"]);
    let greeted = server
        .ask("initialize", hello(json!({"elicitation": {}})))
        .bearer(SECRET)
        .send();
    let session = greeted.header("mcp-session-id").unwrap();
    let call = server.ask("tools/call", write(json!({}))).bearer(SECRET);
    refused(&call.result(), "denied");

    let mut stream = call.with("mcp-session-id", session).send();
    let question = stream.event().unwrap();
    let respond =
        |id: &Value| server.post(json!({"jsonrpc": "2.0", "id": id, "result": {"action": "accept"}}).to_string());
    respond(&question["id"]).send().is(401);
    respond(&json!("confirm-0")).bearer(SECRET).send().is(400);
    assert!(project.calls("a").is_empty());
    respond(&question["id"]).bearer(SECRET).send().is(202);
    ok(&stream.event().unwrap()["result"]);
    respond(&question["id"]).bearer(SECRET).send().is(400);
    assert_eq!(project.ledger()[3]["client"], "test/1");
}

#[test]
fn a_policy_can_ask_for_both() {
    let project = project_with(&ASK_A_LEAD.replace("when {", "when { context has confirmed &&"));
    refused(&project.serve(&AGENT).call("a", "write", json!({})), "denied");
    let mut client = client_with_forms(&project, &PATIENT_AGENT);
    let id = client.send_call("a", "write", json!({}));
    answer(&mut client, yes());
    assert_still_waits(&mut client, id);
    ANA.approve(&project, first_request(&project));
    ok(&client.result(id));
    let counts = &project.verified()["approvals"];
    assert_eq!(
        (&counts["confirmed"], &counts["approvedBy"]),
        (&json!(1), &json!({"ana": 1}))
    );
}

fn assert_still_waits(client: &mut Client, id: u64) {
    ok(&client.call("a", "read", json!({})));
    assert!(!client.has_reply(id));
}

#[test]
fn under_the_asking_starter_a_method_asks_once_and_a_step_is_never_held() {
    let project = Project::new();
    project.run(&["policy", "init", "--ask"]).ok();
    let steps = json!([{"id": "one", "server": "a", "tool": "write"}, {"id": "two", "server": "a", "tool": "plain"}]);
    project.method("save", json!({"effects": "write", "steps": steps}));
    project.method(
        "peek",
        json!({"steps": [{"id": "one", "server": "a", "tool": "plain"}]}),
    );
    let mut client = client_with_forms(&project, &AGENT);
    let id = client.send_tool("mcp_run", json!({"method": "save", "input": {"n": 1}}));
    assert_has(&answer(&mut client, yes()), "the Method `save`");
    assert_eq!(ok(&client.result(id))["status"], "completed");
    assert_has(
        &client.run("peek", json!({})).to_string(),
        "a step of a Method cannot wait",
    );
    assert_eq!((project.calls("a").len(), held_records(&project).len()), (2, 1));
    project.verified();
}
