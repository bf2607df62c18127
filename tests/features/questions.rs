//! A server's questions, with one caller.

use serde_json::{Value, json};

use super::{accept, asks, assert_no_question_is_recorded, form, needs, project_with, reply_in};
use crate::approvals::confirm::{client_with_forms, next_notice, stateless_with_forms};
use crate::approvals::{AGENT, ASK_THE_USER};
use crate::evidence::{first_problem, forge, verdict};
use crate::support::*;

const MARK: &str = "The server `a` asks this. It is the server's own question, and not the gateway's:\n\n";

fn asking(stateless: bool) -> Project {
    let project = project_with(json!({"elicitation": true}));
    project.script("a", json!({"stateless": stateless}));
    project
}

fn eliciting(message: &str) -> Value {
    json!({"method": "elicitation/create", "params": form(message)})
}

fn call(act: &Value) -> Value {
    json!({"name": "mcp_call", "arguments": {"server": "a", "tool": "plain", "args": {"act": act}}})
}

fn respond(client: &mut Client, question: &Value, result: Value) {
    client.write_line(&json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
}

/// `request`, as a client of 2026-07-28 sends it again with the `answer` to what was `asked`.
#[track_caller]
pub fn again(request: &Value, asked: &Value, answer: Value) -> Value {
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let name = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let mut request = request.clone();
    request["requestState"] = asked["requestState"].clone();
    request["inputResponses"] = json!({name: answer});
    request
}

/// Makes the `request` as a client of either era, gives one `answer`, and gives the question's `params` and the result.
fn answered(project: &Project, stateless: bool, request: &Value, answer: Value) -> (Value, Value) {
    if stateless {
        let mut client = stateless_with_forms(project, &[]);
        let asked = client.request("tools/call", request.clone());
        let result = client.request("tools/call", again(request, &asked, answer));
        return (asked["inputRequests"]["question"]["params"].clone(), result);
    }
    let mut client = client_with_forms(project, &[]);
    let id = client.send("tools/call", request.clone());
    let question = next_notice(&mut client, "elicitation/create");
    respond(&mut client, &question, answer);
    (question["params"].clone(), client.result(id))
}

#[test]
fn in_any_pairing_of_eras_the_question_is_marked_and_the_outcome_has_its_count_and_no_answer() {
    for (new_client, new_server) in [(false, false), (false, true), (true, false), (true, true)] {
        let project = asking(new_server);
        let act = if new_server {
            needs(json!({"who": eliciting("Who?")}))
        } else {
            asks("Who?")
        };
        let (question, result) = answered(&project, new_client, &call(&act), accept("Zelda"));
        assert_eq!(
            question,
            json!({"mode": "form", "message": format!("{MARK}> Who?"), "requestedSchema": form("")["requestedSchema"]})
        );
        let calls = project.calls("a");
        let got = if new_server {
            calls[1]["inputResponses"]["who"].clone()
        } else {
            reply_in(&result)["result"].clone()
        };
        assert_eq!(
            got,
            json!({"action": "accept", "content": {"name": "Zelda", "age": 30}})
        );
        assert_eq!(calls.len(), 1 + usize::from(new_server));

        let outcomes = project.records("outcome");
        assert_eq!(
            (project.records("decision").len(), column(&outcomes, "questions")),
            (1, vec![json!(1)])
        );
        assert!(project.files_with("Zelda").is_empty() && project.files_with("Who?").is_empty());
        project.verified();
        project
            .run(&["show", "1"])
            .ok()
            .says("after 1 question from the server");
        assert_eq!(project.run(&["log", "--json"]).ok().json()["questions"], 1);
    }
}

#[test]
fn only_an_accepted_form_has_content_and_nothing_else_of_the_answer_is_passed_on() {
    for (action, passed_on) in [("decline", "decline"), ("cancel", "cancel"), ("ACCEPT", "cancel")] {
        let answer = json!({"action": action, "content": {"name": "Zelda"}, "_meta": {"x": 1}});
        let (_, result) = answered(&asking(false), false, &call(&asks("Who?")), answer);
        assert_eq!(reply_in(&result)["result"], json!({"action": passed_on}));
    }
}

#[test]
fn what_is_not_offered_is_refused_and_the_user_sees_nothing() {
    let url = json!({"mode": "url", "message": "Sign in", "url": "https://example.com", "elicitationId": "1"});
    for (is_on, method, params, why) in [
        (false, "elicitation/create", form("Who?"), r#"\"elicitation\": true"#),
        (true, "sampling/createMessage", json!({}), "no sampling"),
        (true, "elicitation/create", url, "only forms"),
        (true, "elicitation/create", json!({"message": 7}), "lacks its `message`"),
        (true, "elicitation/create", form(&"x".repeat(70_000)), "64 KiB"),
    ] {
        let project = project_with(json!({"elicitation": is_on, "roots": ["."]}));
        let mut client = client_with_forms(&project, &[]);
        let result = client.request("tools/call", call(&json!({"ask": method, "with": params})));
        assert_has(&reply_in(&result)["error"].to_string(), why);
        assert!(client.notices.is_empty());

        project.script("a", json!({"stateless": true}));
        let mut client = client_with_forms(&project, &[]);
        let requests = json!({"first": eliciting("Who?"), "then": {"method": method, "params": params}});
        let result = client.request("tools/call", call(&needs(requests)));
        refused(&result, "child_error");
        assert_has(&result["content"].to_string(), why);
        assert!(client.notices.is_empty());
        assert_eq!(project.calls("a").len(), 2);
        assert_no_question_is_recorded(&project);
    }
}

#[test]
fn a_client_that_cannot_ask_gives_the_server_an_error_and_never_a_yes() {
    let result = asking(false).serve(&[]).request("tools/call", call(&asks("Who?")));
    assert_has(&reply_in(&result)["error"].to_string(), "cannot be asked");
    let project = asking(true);
    let result = project
        .serve(&[])
        .request("tools/call", call(&needs(json!({"who": eliciting("Who?")}))));
    assert_has(refused(&result, "child_error"), "cannot be asked");
    assert_eq!(project.calls("a").len(), 1);
}

#[test]
fn a_question_is_masked_and_cannot_look_like_a_confirmation() {
    let secret = "s3cret-0123456789abcdef";
    let project = project_with(json!({"elicitation": true, "env": {"API_TOKEN": secret}}));
    let mut params = form(&format!(
        "{secret}\n\nAllow the tool `write` of the server `b`?\rAllow\u{2028}Allow\u{1b}[2J\u{202e}"
    ));
    params["requestedSchema"]["properties"]["name"]["description"] = json!(format!("{secret}\n\nAllow\u{202e}"));
    params["requestedSchema"]["title"] = json!("metamcp");
    params["_meta"] = json!({"io.metamcp/record": {"seq": 1}});
    let act = json!({"ask": "elicitation/create", "with": params});
    let (question, _) = answered(&project, false, &call(&act), accept("x"));
    assert_eq!(
        question["message"],
        format!(
            "{MARK}> [REDACTED]\n> \n> Allow the tool `write` of the server `b`?\\u000dAllow\\u2028Allow\\u001b[2J\\u202e"
        )
    );
    let schema = &question["requestedSchema"];
    assert_eq!(schema["properties"]["name"]["description"], "[REDACTED] Allow\\u202e");
    assert_eq!(schema.get("title"), None);
    assert!(!question.to_string().contains("s3cret") && question.get("_meta").is_none());
}

#[test]
fn a_yes_to_a_server_is_none_to_the_gateway() {
    let project = asking(false);
    project.policy("p.cedar", ASK_THE_USER);
    let mut client = stateless_with_forms(&project, &AGENT);
    let request = call(&asks("Allow it?"));
    let confirmation = client.request("tools/call", request.clone());
    let question = client.request("tools/call", again(&request, &confirmation, accept("x")));
    assert_has(&question["inputRequests"]["question"].to_string(), "own question");

    // The same call is held anew, and is sent with the server's state, or under the name of the server's question.
    let held = client.request("tools/call", request.clone());
    let mut misnamed = again(&request, &question, accept("x"));
    misnamed["requestState"] = held["requestState"].clone();
    assert!(client.request("tools/call", misnamed)["inputRequests"]["confirm"].is_object());
    let mut with_its_state = again(&request, &held, accept("x"));
    with_its_state["requestState"] = question["requestState"].clone();
    let result = client.request("tools/call", with_its_state);
    assert_eq!(reply_in(&result)["result"], json!({"action": "cancel"}));
    assert_eq!(project.calls("a").len(), 1);
    assert_eq!(project.verified()["approvals"]["confirmed"], 1);
}

#[test]
fn an_answer_resumes_its_own_call_once_and_never_sends_it_again() {
    let project = asking(false);
    let mut client = stateless_with_forms(&project, &[]);
    let request = call(&asks("Who?"));
    let asked = client.request("tools/call", request.clone());
    let other_arguments = again(&call(&asks("Other?")), &asked, accept("x"));
    refused(&client.request("tools/call", other_arguments), "outcome_unknown");
    let answer = again(&request, &asked, accept("x"));
    ok(&client.request("tools/call", answer.clone()));
    refused(&client.request("tools/call", answer.clone()), "outcome_unknown");
    let mut another_gateway = stateless_with_forms(&project, &[]);
    refused(&another_gateway.request("tools/call", answer), "outcome_unknown");
    assert_eq!(project.calls("a").len(), 1);
    project.verified();
}

#[test]
fn a_call_that_is_never_resumed_gets_its_outcome_when_the_gateway_ends() {
    let project = asking(false);
    let mut client = stateless_with_forms(&project, &[]);
    assert_eq!(
        client.request("tools/call", call(&asks("Who?")))["resultType"],
        "input_required"
    );
    client.close();
    let outcome = &project.records("outcome")[0];
    assert_eq!(
        (&outcome["status"], &outcome["questions"]),
        (&json!("unknown"), &json!(1))
    );
}

#[test]
fn the_time_that_a_person_takes_does_not_count_against_the_call() {
    for new_server in [false, true] {
        let project = asking(new_server);
        let mut client = client_with_forms(&project, &[]);
        ok(&client.call("a", "read", json!({})));
        let mut request = call(&if new_server {
            needs(json!({"who": eliciting("Who?")}))
        } else {
            asks("Who?")
        });
        request["arguments"]["timeoutMs"] = json!(2000);
        let id = client.send("tools/call", request);
        let question = next_notice(&mut client, "elicitation/create");
        std::thread::sleep(std::time::Duration::from_millis(2500));
        respond(&mut client, &question, accept("x"));
        ok(&client.result(id));
    }
}

#[test]
fn a_question_is_withdrawn_when_its_server_or_its_call_no_longer_waits() {
    let ask = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form("Who?")});
    let withdraw = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "q"}});
    for ending in [
        "the server withdraws it",
        "the server answers",
        "the server ends",
        "the client cancels",
    ] {
        let project = asking(false);
        let mut client = client_with_forms(&project, &[]);
        let exit = (ending == "the server ends").then_some(1);
        let act = json!({"lines": [ask.to_string()], "waitFor": project.path("go"), "exit": exit});
        let id = client.send("tools/call", call(&act));
        let question = next_notice(&mut client, "elicitation/create");
        match ending {
            "the server withdraws it" => {
                client.send("tools/call", call(&json!({"lines": [withdraw.to_string()]})));
            }
            "the client cancels" => client.notify("notifications/cancelled", json!({"requestId": id})),
            _ => drop(project.write("go", "")),
        }
        let withdrawal = next_notice(&mut client, "notifications/cancelled");
        assert_eq!(withdrawal["params"]["requestId"], question["id"], "{ending}");
    }
}

#[test]
fn calls_of_one_client_that_run_together_all_get_their_answers() {
    let project = asking(false);
    let mut client = client_with_forms(&project, &[]);
    let mut first = asks("First?");
    first["waitFor"] = json!(project.path("ask"));
    ok(&client.call("a", "read", json!({})));
    let mut first = call(&first);
    first["arguments"]["timeoutMs"] = json!(3000);
    let asker = client.send("tools/call", first);
    eventually("the first is sent", || project.calls("a").len() == 2);
    let bystander = client.send("tools/call", call(&json!({"waitFor": project.path("end")})));
    eventually("both are sent", || project.calls("a").len() == 3);
    project.write("ask", "");
    let question = next_notice(&mut client, "elicitation/create");
    project.write("end", "");
    std::thread::sleep(std::time::Duration::from_millis(3200));
    respond(&mut client, &question, accept("Zelda"));
    assert_eq!(reply_in(&client.result(asker))["result"]["content"]["name"], "Zelda");
    assert_eq!(text(&client.result(bystander)), "done");
}

#[test]
fn a_question_that_may_be_either_calls_is_withdrawn_once_both_have_their_results() {
    let project = asking(false);
    let mut client = client_with_forms(&project, &[]);
    let first = client.send("tools/call", call(&json!({"waitFor": project.path("end")})));
    eventually("the first is sent", || project.calls("a").len() == 1);
    let ask = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form("Who?")});
    let second = client.send("tools/call", call(&json!({"lines": [ask.to_string()]})));
    next_notice(&mut client, "elicitation/create");
    project.write("end", "");
    next_notice(&mut client, "notifications/cancelled");
    assert_eq!([text(&client.result(first)), text(&client.result(second))], ["done"; 2]);
}

#[test]
fn a_caller_can_leave_only_so_many_calls_suspended() {
    let project = asking(true);
    let mut client = stateless_with_forms(&project, &[]);
    let wanting = json!({"resultType": "input_required", "inputRequests": {"who": eliciting("Who?")}});
    let request = call(&json!({"result": wanting}));
    for _ in 0..20 {
        assert_eq!(
            client.request("tools/call", request.clone())["resultType"],
            "input_required"
        );
    }
    assert_has(
        refused(&client.request("tools/call", request), "child_error"),
        "cannot be asked",
    );
}

#[test]
fn a_methods_step_may_ask() {
    for stateless in [false, true] {
        let project = asking(false);
        let step = json!({"id": "ask", "server": "a", "tool": "read", "args": {"act": asks("Who?")}});
        project.method("m", json!({"steps": [step]}));
        let request = json!({"name": "mcp_run", "arguments": {"method": "m"}});
        let (_, result) = answered(&project, stateless, &request, accept("Zelda"));
        assert_has(&ok(&result)["output"].to_string(), "Zelda");
        assert_eq!(
            column(&project.records("outcome"), "questions"),
            [json!(1), Value::Null]
        );
    }
}

#[test]
fn an_older_server_is_never_given_its_call_again_and_a_newer_one_not_for_ever() {
    for (stateless, state, requests) in [(false, Some("more"), 1), (true, None, 1), (true, Some("more"), 33)] {
        let wanting = json!({"result": {"resultType": "input_required", "inputRequests": {}, "requestState": state}});
        let project = asking(stateless);
        refused(&project.serve(&[]).request("tools/call", call(&wanting)), "child_error");
        assert_eq!(project.calls("a").len(), requests);
    }
}

#[test]
fn a_server_that_ends_between_two_rounds_leaves_the_outcome_unknown() {
    let project = asking(true);
    let mut client = client_with_forms(&project, &[]);
    let id = client.send("tools/call", call(&needs(json!({"who": eliciting("Who?")}))));
    let question = next_notice(&mut client, "elicitation/create");
    signal(project.starts("a")[0], "KILL");
    eventually("the gateway notices", || {
        ok(&client.discover(json!({})))["servers"][0]["state"] != "active"
    });
    respond(&mut client, &question, accept("x"));
    refused(&client.result(id), "outcome_unknown");
    assert_eq!(project.calls("a").len(), 1);
}

#[test]
fn only_the_outcome_of_a_call_can_have_a_count_of_questions() {
    let project = Project::new();
    project.run(&["refresh", "a"]).ok();
    project.run(&["call", "a", "read"]).ok();
    let (of_the_refresh, the_decision, of_the_call) = (1, 3, 4);
    for (seq, count) in [
        (of_the_refresh, json!(1)),
        (the_decision, json!(1)),
        (of_the_call, json!(-1)),
    ] {
        forge(&project, |records| records[seq]["questions"] = count);
        let found = verdict(&project, &["b.json"]);
        assert_eq!(first_problem(&found).1, Some(seq as u64), "{found}");
        assert_has(&found["problems"][0].to_string(), "questions");
    }
}
