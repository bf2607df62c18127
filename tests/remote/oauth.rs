//! `login`, `logout`, and the tokens between them.

use std::path::PathBuf;

use serde_json::json;

use super::issuer::Protected;
use super::server::Era;
use crate::support::*;

const HINT: &str = "run `metamcp login r`";

fn protected() -> Protected {
    Protected::start(Era::Stateless, json!({}))
}

fn token_file(protected: &Protected) -> PathBuf {
    protected.begin_login().grant().ok().json()["file"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_login_and_a_logout_reach_a_running_gateway() {
    for (era, transport) in [(Era::Stateless, "http"), (Era::Handshake, "http"), (Era::Old, "sse")] {
        let protected = Protected::start(era, json!({"transportType": transport}));
        let mut client = protected.project.serve(&["--failure-threshold", "1"]);
        for _ in 0..2 {
            assert_has(refused(&client.call("r", "echo", json!({})), "unavailable"), HINT);
        }
        assert!(protected.issuer.all().is_empty(), "a call starts no sign-in");

        let asked = protected.login();
        assert_eq!([&asked["code_challenge_method"], &asked["scope"]], ["S256", "read"]);
        assert_eq!(asked["resource"], protected.server.origin);
        ok(&client.call("r", "echo", json!({})));

        assert_eq!(
            protected.project.run(&["logout", "r", "--json"]).ok().json()["deleted"],
            true
        );
        assert_has(refused(&client.call("r", "echo", json!({})), "unavailable"), HINT);
        protected
            .project
            .run(&["logout", "r"])
            .ok()
            .says("Nobody was signed in");
    }
}

#[test]
fn tokens_are_private_outside_the_project_and_masked() {
    let protected = protected();
    let file = token_file(&protected);
    let project = &protected.project;
    assert!(file.starts_with(project.path("home/.config/metamcp/oauth")), "{file:?}");
    #[cfg(unix)]
    for (path, mode) in [(file.as_path(), 0o600), (file.parent().unwrap(), 0o700)] {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
            mode
        );
    }
    protected.facts().access_revoked = true;
    let mut client = project.serve(&["--log-level", "debug"]);
    let echoed = client.call(
        "r",
        "echo",
        json!({"a": "access-token-1 access-token-2 refresh-token-2 client-secret"}),
    );
    assert_eq!(text(&echoed), r#"{"a":"[REDACTED] [REDACTED] [REDACTED] [REDACTED]"}"#);
    assert!(!(client.log() + &project.read(".metamcp/ledger.jsonl")).contains("-token-"));
}

#[test]
fn five_gateways_with_one_expired_token_refresh_it_once() {
    // The gateways learn of the expiry from the token's stated life, or only from the server's 401.
    for stated_life in [0, 3600] {
        let protected = protected();
        protected.facts().life = stated_life;
        protected.login();
        let mut clients: Vec<_> = (0..5).map(|_| protected.project.serve(&[])).collect();
        let mut facts = protected.facts();
        facts.life = 3600;
        facts.access_revoked = true;
        // The servers are held still until every gateway has its calls.
        let calls: Vec<_> = clients
            .iter_mut()
            .map(|client| [(); 3].map(|()| client.send_call("r", "echo", json!({}))))
            .collect();
        drop(facts);
        for (client, ids) in clients.iter_mut().zip(calls) {
            ids.into_iter().for_each(|id| _ = ok(&client.result(id)));
        }
        let refreshes = protected.refreshes();
        assert_eq!(refreshes.len(), 1);
        assert_eq!(refreshes[0]["resource"], protected.server.origin);
    }
}

#[test]
fn a_call_refused_with_401_goes_once_more_with_a_new_token() {
    let protected = protected();
    protected.login();
    let mut client = protected.project.serve(&[]);
    ok(&client.call("r", "echo", json!({})));
    protected.facts().access_revoked = true;
    ok(&client.call("r", "echo", json!({})));
    let calls = protected.server.seen("tools/call");
    let tokens: Vec<_> = calls.iter().map(|call| call.header("authorization").unwrap()).collect();
    assert_eq!(
        tokens.iter().filter(|token| **token == "Bearer access-token-2").count(),
        1,
        "{tokens:?}"
    );
}

#[test]
fn a_refresh_outlasts_the_caller_who_began_it() {
    let protected = protected();
    protected.facts().life = 0;
    protected.login();
    let mut client = protected.project.serve(&[]);
    let asked_before = protected.server.seen("/resource").len();
    let mut facts = protected.facts();
    facts.life = 3600;
    let id = client.send_call("r", "echo", json!({}));
    eventually("the refresh has begun", || {
        protected.server.seen("/resource").len() > asked_before
    });
    client.notify("notifications/cancelled", json!({"requestId": id}));
    client.stdin = None;
    eventually("the call has ended", || {
        !protected.project.records("decision").is_empty()
    });
    drop(facts);
    client.close();
    assert_eq!(protected.refreshes().len(), 1);
    protected.project.run(&["call", "r", "echo"]).ok();
    assert_eq!(protected.refreshes().len(), 1);
}

#[test]
fn a_rejected_refresh_token_is_not_tried_again() {
    let protected = protected();
    protected.login();
    let mut facts = protected.facts();
    facts.access_revoked = true;
    facts.refresh_revoked = true;
    drop(facts);
    for _ in 0..2 {
        protected
            .project
            .run(&["call", "r", "echo"])
            .exits(2)
            .says("the sign-in has expired")
            .says(HINT);
    }
    assert_eq!(protected.refreshes().len(), 1);
    protected.login();
    protected.project.run(&["call", "r", "echo"]).ok();
}

#[test]
fn an_issuer_that_is_down_costs_no_sign_in() {
    let protected = protected();
    protected.login();
    protected.facts().access_revoked = true;
    protected.facts().metadata = vec![("token_endpoint", json!(format!("{}/down", protected.issuer.origin)))];
    protected
        .project
        .run(&["call", "r", "echo"])
        .exits(2)
        .says("could not be refreshed")
        .never_says("-token-");
    protected.facts().metadata.clear();
    protected.project.run(&["call", "r", "echo"]).ok();
}

#[test]
fn a_new_issuer_is_shown_nothing_of_the_old() {
    let protected = protected();
    protected.login();
    let new = protected.change_issuer();
    protected
        .project
        .run(&["call", "r", "echo"])
        .exits(2)
        .says("no longer names")
        .says(HINT);
    assert!(new.seen("POST").is_empty());
    assert_eq!(protected.login()["client_id"], new.origin);
    protected.project.run(&["call", "r", "echo"]).ok();
}

#[test]
fn a_registered_client_stays_with_its_issuer() {
    let protected = Protected::start(
        Era::Stateless,
        json!({"oauthClientId": "ours", "oauthClientSecret": "client-secret"}),
    );
    assert!(
        !std::fs::read_to_string(token_file(&protected))
            .unwrap()
            .contains("client-secret")
    );
    assert!(protected.issuer.seen("/register").is_empty());
    protected.facts().access_revoked = true;
    protected.project.run(&["call", "r", "echo"]).ok();

    let new = protected.change_issuer();
    protected
        .project
        .run(&["login", "r", "--no-browser"])
        .exits(2)
        .says("`oauthClientId` belongs to");
    assert!(new.seen("POST").is_empty());
}

#[test]
fn a_token_is_not_sent_to_another_url_under_the_same_name() {
    let protected = protected();
    protected.login();
    protected.project.server(
        "r",
        json!({"url": format!("{}/other", protected.server.origin), "oauth": true}),
    );
    protected.project.run(&["call", "r", "echo"]).exits(2).says(HINT);
    assert!(protected.server.seen("/other").is_empty());
}

#[test]
fn a_missing_scope_is_asked_for_at_the_next_login_unless_the_config_fixes_them() {
    for (fixed, next) in [(None, "read write more"), (Some("a  b"), "a b")] {
        let protected = Protected::start(Era::Stateless, json!({"oauthScope": fixed}));
        protected.login();
        protected.facts().lacking = Some("write");
        protected
            .project
            .run(&["call", "r", "echo"])
            .says("needs the scope `write`")
            .says(HINT);
        assert_eq!(protected.server.seen("tools/call").len(), 1);
        protected.facts().lacking = Some("more");
        protected
            .project
            .run(&["call", "r", "echo"])
            .says("needs the scope `more`");
        assert_eq!(protected.login()["scope"], next);
    }
}

#[test]
fn only_the_issuers_own_answer_ends_a_login() {
    let protected = protected();
    let login = protected.begin_login();
    assert_has(&login.visit("code=forged&state=guess"), "400 Bad Request");
    assert_has(&login.visit("error=access_denied"), "400 Bad Request");
    login.grant().ok().never_says("-token-");

    protected
        .begin_login()
        .answer("error=access_denied")
        .exits(1)
        .says("refused: access_denied");
    protected
        .begin_login()
        .answer("error=invalid_scope")
        .exits(1)
        .says("metamcp logout");
    protected
        .begin_login()
        .answer("error=call_us&iss=other")
        .exits(2)
        .never_says("call_us");
    protected
        .begin_login()
        .answer("code=x&iss=other")
        .exits(2)
        .says("issuer mismatch");
    assert_eq!(protected.issuer.seen("/token").len(), 1);
    protected.project.run(&["call", "r", "echo"]).ok();
}

#[cfg(unix)]
#[test]
fn the_browser_gets_the_page_as_one_argument_and_only_a_web_page() {
    let protected = protected();
    let project = &protected.project;
    project.write("browser", "#!/bin/sh\nprintf '%s|' \"$@\" > page\nkill -s INT $PPID\n");
    project.program("chmod", &["+x", "browser"]).run().ok();
    let login = || {
        project
            .command(&["login", "r"])
            .env("BROWSER", project.path("browser"))
            .run()
            .exits(2)
    };

    protected.facts().metadata = vec![("authorization_endpoint", json!("file:///authorize"))];
    login().says("OAuth needs HTTPS");
    assert_eq!(project.read("page"), "");
    protected.facts().metadata.clear();
    login()
        .says("interrupted")
        .says(&format!("\n{}\n", project.read("page").strip_suffix('|').unwrap()));
}

#[test]
fn a_damaged_token_file_is_named_and_mended_by_a_login() {
    let protected = protected();
    std::fs::write(token_file(&protected), r#"{"refreshAt": "access-token-1"}"#).unwrap();
    protected
        .project
        .run(&["call", "r", "echo"])
        .exits(2)
        .says("is damaged")
        .says(HINT)
        .never_says("-token-");
    protected.login();
    protected.project.run(&["call", "r", "echo"]).ok();
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let protected = protected();
    let project = &protected.project;
    let url = &protected.server.origin;
    project
        .server("local", json!({"command": "${UNSET:-x}"}))
        .server("plain", json!({"url": url}));
    project.server("unresolved", json!({"url": "${UNSET}"}));
    project.run(&["login", "plainn"]).exits(2).says("Did you mean `plain`?");
    project.run(&["login", "local"]).exits(2).says("is a local server");
    project.run(&["login", "plain"]).exits(2).says(r#"add "oauth": true"#);
    project
        .run(&["login", "r", "--redirect-uri", "https://127.0.0.1/"])
        .exits(2)
        .says("not plain HTTP on loopback");
    project
        .run(&["login", "r", "--redirect-uri", url])
        .exits(2)
        .says("cannot listen");
    protected.facts().metadata = vec![("registration_endpoint", json!(null))];
    project.run(&["login", "r"]).exits(2).says("set `oauthClientId`");
}
