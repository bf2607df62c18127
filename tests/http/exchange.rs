//! Token exchange, against an issuer and a server on loopback.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::isolation::Team;
use super::issuer::now;
use super::server::{Response, SECRET, Server};
use crate::remote::server::{Era, Reply, Seen, Server as Remote};
use crate::support::*;

const CLIENT_SECRET: &str = "gateway:secret+0123456789";

struct Exchange {
    project: Project,
    remote: Arc<Remote>,
    tokens: Arc<Remote>,
    team: Team,
}

fn form(seen: &Seen) -> HashMap<String, String> {
    url::form_urlencoded::parse(seen.body.as_bytes()).into_owned().collect()
}

fn settings(token_url: &str) -> Value {
    json!({"tokenUrl": token_url, "clientId": "gateway", "clientSecret": CLIENT_SECRET, "audience": "crm", "scope": "a b"})
}

impl Exchange {
    /// The issuer's tokens are `exchanged-USER-N`, and last for `life` seconds.
    fn start(era: Era, life: u64) -> Self {
        let [remote, tokens] = [era; 2].map(Remote::start);
        let count = AtomicUsize::new(1);
        tokens.on("/token", move |seen| {
            let claims = BASE64_URL_SAFE_NO_PAD.decode(form(seen)["subject_token"].split('.').nth(1).unwrap());
            let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
            let token = format!(
                "exchanged-{}-{}",
                claims["sub"].as_str().unwrap(),
                count.fetch_add(1, Relaxed)
            );
            Reply::json(
                200,
                json!({"access_token": token, "token_type": "Bearer", "expires_in": life}),
            )
        });
        let project = remote.project(json!({"tokenExchange": settings(&format!("{}/token", tokens.origin))}));
        let team = Team::start(&project, &["--record-args"]);
        Self {
            project,
            remote,
            tokens,
            team,
        }
    }

    fn call(&self, token: &str) -> Value {
        self.team
            .tool(token, "mcp_call", json!({"server": "r", "tool": "echo"}))
    }

    /// The token with which each call has arrived.
    fn arrived(&self) -> Vec<String> {
        let calls = self.remote.seen("tools/call");
        let token = |seen: &Seen| seen.header("authorization").unwrap().replace("Bearer ", "");
        calls.iter().map(token).collect()
    }
}

#[test]
fn each_users_calls_arrive_with_that_users_token_and_never_with_their_own() {
    for era in [Era::Handshake, Era::Stateless] {
        let it = Exchange::start(era, 3600);
        let [ana, ben] = ["ana", "ben"].map(|user| it.team.token(user));
        for token in [&ana, &ben, &ana, &ben] {
            ok(&it.call(token));
        }
        assert_eq!(it.arrived(), ["exchanged-ana-1", "exchanged-ben-2"].repeat(2));
        for seen in it.remote.all() {
            assert!(seen.header("authorization").unwrap().starts_with("Bearer exchanged-"));
            assert!(![&ana, &ben].iter().any(|own| format!("{seen:?}").contains(*own)));
        }

        let [first, _] = it.tokens.all().try_into().unwrap();
        let client = BASE64_STANDARD.encode("gateway:gateway%3Asecret%2B0123456789");
        assert_eq!(first.header("authorization").unwrap(), format!("Basic {client}"));
        let access_token = "urn:ietf:params:oauth:token-type:access_token";
        let expected = json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": ana, "subject_token_type": access_token, "requested_token_type": access_token,
            "audience": "crm", "scope": "a b",
        });
        assert_eq!(json!(form(&first)), expected);
    }
}

#[test]
fn calls_that_come_together_share_one_exchange_and_another_token_gets_its_own() {
    let it = Exchange::start(Era::Handshake, 3600);
    let wide = it.team.issuer.token(json!({"scope": "all"}));
    let params = json!({"name": "mcp_call", "arguments": {"server": "r", "tool": "echo"}});
    let request = it.team.gateway.ask("tools/call", params).bearer(&wide);
    for socket in [(); 8].map(|()| request.begin()) {
        ok(&Response::read(socket).result());
    }
    for token in [&it.team.token("ana"), &wide] {
        ok(&it.call(token));
    }
    assert_eq!(
        it.arrived()[7..],
        ["exchanged-ana-1", "exchanged-ana-2", "exchanged-ana-1"]
    );
    assert_eq!(it.tokens.all().len(), 2);
}

#[test]
fn a_token_is_renewed_when_it_ends_and_when_the_server_rejects_it() {
    let short = Exchange::start(Era::Handshake, 1);
    let ana = short.team.token("ana");
    eventually("the token is renewed", || {
        ok(&short.call(&ana));
        short.arrived().first() != short.arrived().last()
    });

    let it = Exchange::start(Era::Handshake, 3600);
    let ana = it.team.token("ana");
    ok(&it.call(&ana));
    it.remote
        .script(|seen| (seen.header("authorization") == Some("Bearer exchanged-ana-1")).then(|| Reply::status(401)));
    ok(&it.call(&ana));
    assert_eq!(it.arrived(), ["exchanged-ana-1", "exchanged-ana-1", "exchanged-ana-2"]);
    it.remote.on("tools/call", |_| Reply::status(401));
    assert_has(refused(&it.call(&ana), "unavailable"), "`audience` and `scope`");
    assert_eq!(it.arrived().len(), 5);
}

#[test]
fn an_exchanged_token_is_not_used_once_the_callers_has_expired() {
    let mut it = Exchange::start(Era::Handshake, 3600);
    let step = |id| json!({"id": id, "server": "r", "tool": "echo"});
    *it.remote.tools.lock().unwrap() = json!([{"name": "echo", "annotations": {"readOnlyHint": true}}]);
    it.project.method("two", json!({"steps": [step("one"), step("two")]}));
    it.team = Team::start(&it.project, &[]);
    let expires = now() + 5;
    it.remote.on("tools/call", move |seen| {
        eventually("the caller's token expires", || now() > expires);
        Reply::json(200, seen.echo())
    });
    let token = it.team.issuer.token(json!({"exp": expires}));
    let run = it.team.tool(&token, "mcp_run", json!({"method": "two"}));
    assert_eq!(run["structuredContent"]["trace"][1]["reason"], "unavailable");
    assert_eq!(it.arrived(), ["exchanged-ana-1"]);
}

#[test]
fn exchanged_tokens_and_the_clients_secret_are_masked_for_every_caller() {
    let it = Exchange::start(Era::Handshake, 3600);
    ok(&it.call(&it.team.token("ana")));
    it.remote.on("tools/call", |seen| {
        let said = format!(
            "{}, exchanged-ana-1, {CLIENT_SECRET}",
            seen.header("authorization").unwrap()
        );
        Reply::json(200, seen.result(json!({"content": [{"type": "text", "text": said}]})))
    });
    let ben = it.team.token("ben");
    let call = json!({"server": "r", "tool": "echo", "args": {"note": "exchanged-ana-1"}});
    let result = it.team.tool(&ben, "mcp_call", call);
    assert_eq!(text(&result), "Bearer [REDACTED], [REDACTED], [REDACTED]");
    for secret in ["exchanged-", CLIENT_SECRET, &ben] {
        assert_eq!(it.project.files_with(secret).len(), 0);
        assert!(!it.team.gateway.process.log().contains(secret));
    }
}

#[test]
fn an_exchange_that_fails_sends_nothing_and_shows_no_token() {
    type Answer = fn(String) -> Reply;
    let answers: [(Answer, &str); 5] = [
        (
            |own| {
                Reply::json(
                    400,
                    json!({"error": "invalid_grant", "error_description": format!("bad {own}")}),
                )
            },
            "invalid_grant: bad [REDACTED]",
        ),
        (
            |own| Reply::json(200, json!({"access_token": own})),
            "the caller's own token",
        ),
        (
            |_| Reply::json(200, json!({"access_token": "a\r\nb: c"})),
            "no `access_token`",
        ),
        (
            |_| Reply::json(200, json!({"access_token": "abc", "token_type": "N_A"})),
            "not a bearer token",
        ),
        (|_| Reply::status(307).with("location", "/elsewhere"), "HTTP 307"),
    ];
    let it = Exchange::start(Era::Handshake, 3600);
    let ana = it.team.token("ana");
    for (answer, cause) in answers {
        it.tokens
            .on("/token", move |seen| answer(form(seen)["subject_token"].clone()));
        let result = it.call(&ana);
        assert_has(refused(&result, "unavailable"), cause);
        assert!(!result.to_string().contains(&ana) && !it.team.gateway.process.log().contains(&ana));
    }
    assert_eq!([it.remote.all().len(), it.tokens.seen("/elsewhere").len()], [0, 0]);
    assert_eq!(column(&it.project.records("decision"), "decision"), ["reject"; 5]);
}

#[test]
fn with_no_token_of_the_callers_the_server_is_unavailable() {
    let it = Exchange::start(Era::Handshake, 3600);
    let result = it.project.serve(&[]).call("r", "echo", json!({}));
    assert_has(refused(&result, "unavailable"), "signed in with OAuth");
    it.project.run(&["refresh", "r"]).exits(2);
    it.project.child("a", json!({})).run(&["refresh", "--all"]).ok();
    let shared = Server::with_secret(&it.project, &[]);
    let call = json!({"name": "mcp_call", "arguments": {"server": "r", "tool": "echo"}});
    refused(&shared.ask("tools/call", call).bearer(SECRET).result(), "unavailable");
    assert_eq!([it.remote.all().len(), it.tokens.all().len()], [0, 0]);
}

#[test]
fn an_entry_that_could_leak_a_token_or_has_two_kinds_is_refused() {
    let sound = settings("https://login.test/token");
    let url = "https://crm.test/mcp";
    for (entry, cause) in [
        (
            json!({"url": url, "tokenExchange": settings("http://login.test/token")}),
            "need HTTPS",
        ),
        (
            json!({"url": "http://crm.test/mcp", "tokenExchange": sound}),
            "need HTTPS",
        ),
        (json!({"url": url, "tokenExchange": sound, "oauth": true}), "keep one"),
        (
            json!({"url": url, "tokenExchange": sound, "headers": {"authorization": "x"}}),
            "keep one",
        ),
        (json!({"command": "x", "tokenExchange": sound}), "for a remote server"),
        (
            json!({"url": url, "tokenExchange": {"tokenUrl": url, "clientId": "a"}}),
            "clientSecret",
        ),
    ] {
        let project = Project::empty();
        project
            .server("r", entry)
            .run(&[])
            .exits(2)
            .says(cause)
            .never_says(CLIENT_SECRET);
    }
}
