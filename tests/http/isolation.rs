//! `"isolation": "principal"`: nothing of one user's reaches another.

use serde_json::{Value, json};

use super::issuer::Issuer;
use super::server::Server;
use crate::remote::server::{Era, Server as Remote};
use crate::support::*;

/// A gateway under OAuth, whose callers are named by their tokens.
pub struct Team {
    pub issuer: Issuer,
    pub gateway: Server,
}

impl Team {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        let issuer = Issuer::start();
        let gateway = Server::spawn(issuer.command(project).args(flags));
        Self { issuer, gateway }
    }

    pub fn token(&self, user: &str) -> String {
        self.issuer.token(json!({"sub": user}))
    }

    pub fn tool(&self, token: &str, name: &str, arguments: Value) -> Value {
        let params = json!({"name": name, "arguments": arguments});
        self.gateway.ask("tools/call", params).bearer(token).result()
    }

    fn call(&self, user: &str, act: Value) -> Value {
        self.gateway.call(act).bearer(&self.token(user)).result()
    }

    fn pid(&self, user: &str) -> Value {
        ok(&self.call(user, json!({"whoami": true})))["pid"].clone()
    }
}

fn isolated() -> Project {
    let project = Project::empty();
    project.child("a", json!({"isolation": "principal"}));
    project
}

#[test]
fn two_users_of_an_isolated_server_never_see_each_others_state() {
    let turn = |word| json!({"result": {"content": [{"type": "text", "text": word}]}});
    let counting = json!({"inTurn": [turn("first"), turn("second"), turn("third")]});
    for (project, expected) in [
        (Project::new(), ["first", "second", "third"]),
        (isolated(), ["first", "first", "second"]),
    ] {
        let team = Team::start(&project, &[]);
        let seen = ["ana", "ben", "ana"].map(|user| text(&team.call(user, counting.clone())).to_owned());
        assert_eq!(seen, expected);
    }
}

#[test]
fn a_methods_steps_run_on_the_callers_own_child() {
    let project = isolated();
    let step = json!({"id": "me", "server": "a", "tool": "read", "args": {"act": {"whoami": true}}});
    project.method("who", json!({"steps": [step]}));
    let team = Team::start(&project, &[]);
    let pids = ["ana", "ben"].map(|user| team.pid(user));
    assert_ne!(pids[0], pids[1]);
    let run = team.tool(&team.token("ben"), "mcp_run", json!({"method": "who"}));
    assert_has(&ok(&run)["output"].to_string(), &format!(r#""pid":{}"#, pids[1]));
    assert_eq!(project.starts("a").len(), 2);
}

#[test]
fn one_users_listing_is_shown_to_no_other_even_after_a_restart() {
    let project = isolated();
    let tool = |name| json!({"name": name, "description": "Look.", "annotations": {"readOnlyHint": true}});
    project.script("a", json!({"tools": [tool("anas_merger_plans")]}));
    let listed = |team: &Team, user, refresh| {
        let found = team.tool(
            &team.token(user),
            "mcp_discover",
            json!({"server": "a", "refresh": refresh}),
        );
        column(ok(&found)["tools"].as_array().unwrap(), "tool")
    };
    let team = Team::start(&project, &[]);
    assert_eq!(listed(&team, "ana", true), ["anas_merger_plans"]);
    project.script("a", json!({"tools": [tool("bens_notes")]}));

    for team in [team, Team::start(&project, &[])] {
        let search = team.tool(&team.token("eve"), "mcp_discover", json!({"query": "merger plans"}));
        assert_eq!(ok(&search)["tools"], json!([]));
        assert_eq!(listed(&team, "ben", true), ["bens_notes"]);
        assert_eq!(listed(&team, "ana", false), ["anas_merger_plans"]);
        let near = team.tool(
            &team.token("ben"),
            "mcp_call",
            json!({"server": "a", "tool": "anas_merger_plan"}),
        );
        assert!(!refused(&near, "unknown_tool").contains("plans"));
    }
    let cost = |user| {
        project
            .run(&["tools", "--cost", "--json", "--principal", user])
            .ok()
            .json()
    };
    assert_eq!(
        [
            &cost("ana")["servers"][0]["toolCount"],
            &cost("eve")["servers"][0]["toolCount"]
        ],
        [&json!(1), &Value::Null]
    );
}

#[test]
fn one_users_crashes_open_no_circuit_for_another() {
    let project = isolated();
    let team = Team::start(&project, &["--failure-threshold", "1"]);
    let before = team.pid("ben");
    refused(&team.call("ana", json!({"exit": 1})), "outcome_unknown");
    assert_has(refused(&team.call("ana", json!({})), "unavailable"), "circuit breaker");
    assert_eq!(team.pid("ben"), before);
}

#[test]
fn a_reload_that_isolates_a_server_ends_the_shared_child() {
    let project = Project::new();
    let team = Team::start(&project, &[]);
    let shared = team.pid("ana");
    project.child("a", json!({"isolation": "principal"}));
    eventually("the entry is reloaded", || {
        team.call("ana", json!({"whoami": true}))["structuredContent"]["pid"]
            .as_u64()
            .is_some_and(|pid| pid != shared)
    });
    assert!(![shared.clone(), team.pid("ana")].contains(&team.pid("ben")));
    eventually("the shared child ends", || !is_alive(shared.as_u64().unwrap() as u32));
}

#[test]
fn more_users_than_places_take_turns_and_never_share() {
    let project = isolated();
    let team = Team::start(&project, &["--max-connections", "2"]);
    let mut pids = Vec::from(["ana", "ben", "eve", "dan"].map(|user| team.pid(user).as_u64().unwrap() as u32));
    assert_eq!(pids.iter().filter(|pid| is_alive(**pid)).count(), 2);
    pids.dedup();
    assert_eq!(pids.len(), 4);
}

#[test]
fn each_user_of_an_isolated_remote_server_has_a_session_of_their_own() {
    let remote = Remote::start(Era::Handshake);
    let project = remote.project(json!({"isolation": "principal"}));
    let team = Team::start(&project, &[]);
    for user in ["ana", "ben", "ana", "ben"] {
        ok(&team.tool(&team.token(user), "mcp_call", json!({"server": "r", "tool": "echo"})));
    }
    assert_eq!(remote.seen("initialize").len(), 2);
}

#[test]
fn a_misspelt_isolation_stops_the_gateway() {
    for (more, remedy) in [
        (json!({"isolation": "user"}), "principal"),
        (json!({"isolation": true}), "isolation"),
        (json!({"isolaton": "principal"}), "write `isolation`"),
        (json!({"Isolation": "principal"}), "write `isolation`"),
    ] {
        let project = Project::empty();
        project.child("a", more).run(&[]).exits(2).says(remedy);
    }
}
