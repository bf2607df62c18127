//! Two callers of one shared child never get each other's questions.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::questions::again;
use super::{accept, asks, assert_no_question_is_recorded, form, project_of, project_with, reply_in};
use crate::approvals::confirm::hello;
use crate::http::isolation::Team;
use crate::http::server::{Request, Response, await_calls, call};
use crate::remote::server::{Era, Reply, Server as Remote, event};
use crate::support::*;

/// A client of the handshake era that can show forms.
struct User<'a> {
    team: &'a Team,
    token: String,
    session: String,
}

impl<'a> User<'a> {
    fn new(team: &'a Team, name: &str) -> Self {
        let token = team.token(name);
        let hello = team.gateway.ask("initialize", hello(json!({"elicitation": {}})));
        let session = hello.bearer(&token).send().header("mcp-session-id").unwrap().to_owned();
        Self { team, token, session }
    }

    fn own(&self, request: Request) -> Request {
        request.bearer(&self.token).with("mcp-session-id", &self.session)
    }

    fn call(&self, act: Value) -> Request {
        self.own(self.team.gateway.call(act))
    }

    /// The status of its response to `question`.
    fn answer(&self, question: &Value, name: &str) -> u16 {
        let response = json!({"jsonrpc": "2.0", "id": question["id"], "result": accept(name)});
        self.own(self.team.gateway.post(response.to_string())).send().status
    }

    /// Has the child ask, answers with `name`, and gives the reply that the child got.
    fn ask_and_answer(&self, name: &str) -> Value {
        let mut stream = self.call(asks("Who?")).send();
        assert!(stream.is_stream(), "{name}: {}", stream.text());
        assert_eq!(self.answer(&stream.event().unwrap(), name), 202);
        reply_in(&stream.event().unwrap()["result"])
    }
}

/// The result of a call that was put no question.
fn unasked(mut response: Response) -> Value {
    let first = if response.is_stream() {
        response.event().unwrap()
    } else {
        response.json()
    };
    assert!(first["result"].is_object(), "{first}");
    first["result"].clone()
}

fn shared() -> (Project, Team) {
    let project = project_with(json!({"elicitation": true}));
    let team = Team::start(&project, &[]);
    (project, team)
}

#[test]
fn each_caller_gets_its_own_question_and_only_it_can_answer() {
    let (project, team) = shared();
    let [ana, ben] = ["ana", "ben"].map(|name| User::new(&team, name));
    let mut stream = ana.call(asks("Ana?")).send();
    let question = stream.event().unwrap();
    assert_eq!(ben.answer(&question, "Ben"), 400);
    assert_eq!(ana.answer(&question, "Ana"), 202);
    assert_eq!(
        reply_in(&stream.event().unwrap()["result"])["result"]["content"]["name"],
        "Ana"
    );
    assert_eq!(ben.ask_and_answer("Ben")["result"]["content"]["name"], "Ben");
    assert_eq!(project.starts("a").len(), 1);
}

#[test]
fn a_question_is_refused_while_two_callers_have_calls_in_flight() {
    // The second pair shares a token, and has a session each.
    for names in [["ana", "ben"], ["ana", "ana"]] {
        let (project, team) = shared();
        let [first, second] = names.map(|name| User::new(&team, name));
        let waiting = first.call(json!({"waitFor": project.path("go")})).begin();
        await_calls(&project, 1);
        let result = unasked(second.call(asks("Who?")).send());
        assert_has(&reply_in(&result)["error"].to_string(), "several have calls in flight");
        project.write("go", "");
        assert_eq!(text(&unasked(Response::read(waiting))), "done");
        assert_no_question_is_recorded(&project);
    }
}

#[test]
fn the_question_of_an_abandoned_call_does_not_go_to_the_next_caller() {
    let (project, team) = shared();
    let [ana, ben] = ["ana", "ben"].map(|name| User::new(&team, name));
    let mut late = asks("What is Ana's password?");
    late["waitFor"] = json!(project.path("ask"));
    let abandoned = ana.call(late).begin();
    await_calls(&project, 1);
    ana.own(team.gateway.cancel()).send().is(202);
    // Its id is free again only once its reply has ended.
    assert_eq!(Response::read(abandoned).event(), None);
    assert_eq!(ana.ask_and_answer("Ana")["result"]["action"], "accept");

    let waiting = ben.call(json!({"waitFor": project.path("go")})).begin();
    await_calls(&project, 3);
    project.write("ask", "");
    eventually("the question is refused", || {
        project.read("a.journal").contains("never answered")
    });
    project.write("go", "");
    assert_eq!(text(&unasked(Response::read(waiting))), "done");

    assert_eq!(ben.ask_and_answer("Ben")["result"]["action"], "accept");
    assert_eq!(project.starts("a").len(), 2);
}

#[test]
fn a_suspended_call_is_resumed_only_by_its_own_principal_and_keeps_other_questions_out() {
    let (project, team) = shared();
    let send = |user: &str, mut request: Value| {
        request["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
        request["_meta"]["progressToken"] = json!(1);
        let request = team.gateway.ask_stateless("tools/call", request);
        unasked(request.bearer(&team.token(user)).send())
    };
    let request = call(asks("Ana?"));
    let asked = send("ana", request.clone());
    refused(&send("ben", again(&request, &asked, accept("Ben"))), "outcome_unknown");
    let bens_own = send("ben", call(asks("Ben?")));
    assert_has(
        &reply_in(&bens_own)["error"].to_string(),
        "several have calls in flight",
    );
    let result = send("ana", again(&request, &asked, accept("Ana")));
    assert_eq!(reply_in(&result)["result"]["content"]["name"], "Ana");
    assert_eq!(project.calls("a").len(), 2);
}

#[test]
fn a_remote_servers_question_goes_to_the_call_on_whose_stream_it_comes() {
    let server = Remote::start(Era::Handshake);
    *server.tools.lock().unwrap() = json!([{"name": "read"}]);
    let streams = Mutex::new(Vec::new());
    server.on("tools/call", move |seen| {
        let (stream, events) = mpsc::channel();
        let mut streams = streams.lock().unwrap();
        streams.push((stream, seen.json["params"]["arguments"]["act"].clone()));
        // Both calls are in flight before either is asked.
        for (stream, name) in streams.iter().filter(|_| streams.len() == 2) {
            let params = form(name.as_str().unwrap());
            let question = json!({"jsonrpc": "2.0", "id": name, "method": "elicitation/create", "params": params});
            stream.send(event(question)).unwrap();
        }
        Reply::Stream(events)
    });
    let project = project_of(&server, json!({"elicitation": true}));
    let team = Team::start(&project, &[]);
    let users = ["ana", "ben"].map(|name| (name, User::new(&team, name)));
    let calls = users.each_ref().map(|(name, user)| user.call(json!(name)).begin());
    for ((name, user), socket) in users.iter().zip(calls) {
        let question = Response::read(socket).event().unwrap();
        assert!(question["params"]["message"].as_str().unwrap().ends_with(name));
        assert_eq!(user.answer(&question, name), 202);
        let has_it = |seen: &Value| seen["id"] == *name && seen["result"]["content"]["name"] == *name;
        eventually("the server has the answer", || {
            server.all().iter().any(|seen| has_it(&seen.json))
        });
    }
}

#[test]
fn a_call_that_ends_on_an_oversized_line_still_counts_as_unanswered() {
    let (project, team) = shared();
    let [ana, ben] = ["ana", "ben"].map(|name| User::new(&team, name));
    let flood = json!({"floodStdout": 34 << 20, "silent": true});
    refused(&unasked(ana.call(flood).send()), "too_large");
    let result = unasked(ben.call(asks("Is this Ana's question?")).send());
    assert_has(&reply_in(&result)["error"].to_string(), "never answered");
    assert_eq!(project.calls("a").len(), 2);
}

#[test]
fn the_calls_of_a_client_with_no_session_may_ask_together_on_its_own_child() {
    let project = project_with(json!({"elicitation": true, "isolation": "principal"}));
    let team = Team::start(&project, &[]);
    let request = |act| {
        let mut request = call(act);
        request["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
        team.gateway
            .ask_stateless("tools/call", request)
            .bearer(&team.token("ana"))
    };
    let _waiting = request(json!({"waitFor": project.path("go")})).begin();
    await_calls(&project, 1);
    assert_eq!(unasked(request(asks("Who?")).send())["resultType"], "input_required");
}
