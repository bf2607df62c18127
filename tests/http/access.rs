//! Who gets in: the bind, the shared token, `Host` and `Origin`.

use serde_json::json;

use super::server::{HTTP, SECRET, Server, assert_untouched};
use crate::support::{Project, Run, assert_has, ok};

const APP: &str = "https://app.test";

#[test]
fn it_listens_on_loopback_unless_it_has_authentication() {
    let project = Project::new();
    let server = Server::start(&project, &[]);
    assert!(server.address.starts_with("127.0.0.1:"));
    assert_has(&server.process.log(), "no authentication");
    for host in ["0.0.0.0", "::"] {
        let ran = project.command(&HTTP).args(["--host", host]).run();
        ran.exits(2)
            .says("not loopback")
            .says("METAMCP_HTTP_BEARER_TOKEN")
            .says("METAMCP_AUTH_ISSUER");
    }
}

#[test]
fn a_wrong_setting_stops_start_up_and_is_named() {
    let project = Project::new();
    for (name, value, says) in [
        ("METAMCP_HTTP_BEARER_TOKEN", "", "set, but empty"),
        ("METAMCP_AUTH_ISSUER", " ", "set, but empty"),
        ("METAMCP_HTTP_BEARER_TOKEN", "two\nlines", "a header cannot carry"),
        (
            "METAMCP_RESOURCE_URL",
            "https://mcp.test/mcp",
            "METAMCP_AUTH_ISSUER is not set",
        ),
        ("METAMCP_AUTH_REQUIRED_SCOPES", "mcp", "METAMCP_RESOURCE_URL is not set"),
        ("METAMCP_ALLOWED_ORIGINS", "*", "not one origin"),
        ("METAMCP_ALLOWED_ORIGINS", "null", "not one origin"),
        ("METAMCP_ALLOWED_ORIGINS", "https://app.test/page", "not one origin"),
        ("METAMCP_ALLOWED_HOSTS", "https://mcp.test", "not one host name"),
        ("METAMCP_HTTP_PATH", "/healthz", "--http-path"),
        ("METAMCP_HTTP_PATH", "/mcp?x", "--http-path"),
    ] {
        project.command(&HTTP).env(name, value).run().exits(2).says(says);
    }
    project
        .command(&[])
        .env("METAMCP_TRANSPORT", "sse")
        .run()
        .exits(2)
        .says("stdio or http");
    project
        .command(&["--transport", "http"])
        .env("PORT", "http")
        .run()
        .exits(2)
        .says("PORT is `http`");
    project.command(&[]).env("PORT", "http").run().ok();
    let taken = Server::start(&project, &[]);
    let port = taken.address.rsplit(':').next().unwrap();
    project
        .run(&["--transport", "http", "--port", port])
        .exits(2)
        .says("cannot listen");
}

#[test]
fn variables_do_what_the_flags_do() {
    let project = Project::new();
    let server = Server::spawn(project.command(&["--log-level", "off"]).envs([
        ("METAMCP_TRANSPORT", "HTTP"),
        ("PORT", "0"),
        ("METAMCP_HTTP_PATH", "/rpc"),
        ("METAMCP_ALLOWED_ORIGINS", "https://one.test, HTTPS://App.test:443/"),
        ("METAMCP_HTTP_BEARER_TOKEN", &format!("{SECRET}\r\n")),
    ]));
    server
        .ping()
        .at("POST /rpc")
        .with("origin", APP)
        .bearer(SECRET)
        .result();
}

#[test]
fn only_the_shared_token_gets_in() {
    let project = Project::new();
    let server = Server::with_secret(&project, &["--log-level", "debug"]);
    let call = server.call(json!({"whoami": true}));
    for bad in [
        call.clone(),
        call.clone().bearer(""),
        call.clone().bearer(&SECRET[..SECRET.len() - 1]),
        call.clone().bearer(&format!("{SECRET}0")),
        call.clone().with("authorization", SECRET),
        call.clone().with("authorization", &format!("Basic {SECRET}")),
        call.clone().with("x-metamcp-token", "guess"),
        call.clone().bearer(SECRET).also("authorization", "Bearer other"),
        call.clone().at(&format!("POST /mcp?access_token={SECRET}")),
        server.request("GET /metrics"),
        server.request("GET /mcp"),
    ] {
        assert_has(bad.send().is(401).header("www-authenticate").unwrap(), "Bearer realm=");
    }
    assert_untouched(&project);

    ok(&call
        .clone()
        .with("authorization", &format!("bearer  {SECRET}"))
        .result());
    let child = call
        .bearer("the platform's own")
        .with("x-metamcp-token", SECRET)
        .result();
    assert_eq!(ok(&child)["env"].get("METAMCP_HTTP_BEARER_TOKEN"), None);
    for seen in [
        project.read("a.journal"),
        project.read(".metamcp/ledger.jsonl"),
        server.process.log(),
    ] {
        assert!(!seen.contains(&SECRET[..SECRET.len() - 1]), "{seen}");
    }
}

#[test]
fn a_name_that_is_not_the_gateways_is_refused() {
    let project = Project::new();
    let server = Server::start(&project, &["--allow-host", "MCP.test"]);
    for host in [
        "rebound.test",
        "localhost.rebound.test",
        "127.0.0.1.rebound.test",
        "rebound.test@localhost",
        "",
    ] {
        assert_has(
            &server.call(json!({})).with("host", host).send().is(403).text(),
            "--allow-host",
        );
    }
    server.call(json!({})).without("host").send().is(403);
    server.call(json!({})).also("host", "rebound.test").send().is(403);
    assert_untouched(&project);
    for host in ["localhost:8080", "LOCALHOST", "[::1]:1", "mcp.test:443", "mcp.test."] {
        server.ping().with("host", host).result();
    }
}

#[test]
fn an_origin_is_refused_unless_exactly_that_one_is_allowed() {
    let project = Project::new();
    let closed = Server::start(&project, &[]);
    let server = Server::start(&project, &["--allow-origin", APP]);
    closed
        .call(json!({}))
        .with("origin", &format!("http://{}", closed.address))
        .send()
        .is(403);
    for origin in [
        "http://app.test",
        "https://app.test:444",
        "https://app.test.other.test",
        "https://a.app.test",
        "null",
        "",
    ] {
        for request in [
            server.call(json!({})),
            server.request("OPTIONS /mcp"),
            server.request("GET /healthz"),
        ] {
            assert_eq!(
                request
                    .with("origin", origin)
                    .send()
                    .is(403)
                    .header("access-control-allow-origin"),
                None
            );
        }
    }
    assert_untouched(&project);
}

#[test]
fn an_allowed_origin_gets_cors_on_every_response() {
    let project = Project::new();
    let server = Server::with_secret(&project, &["--allow-origin", APP]);
    let asked = "authorization,content-type,mcp-method";
    let preflight = server
        .request("OPTIONS /mcp")
        .with("access-control-request-headers", asked)
        .with("origin", APP)
        .send();
    assert_eq!(preflight.header("access-control-allow-headers"), Some(asked));
    assert_has(preflight.header("access-control-allow-methods").unwrap(), "POST");
    let request = server.ping().with("origin", APP);
    for response in [
        preflight.is(204),
        request.send().is(401),
        request.bearer(SECRET).send().is(200),
    ] {
        assert_eq!(response.header("access-control-allow-origin"), Some(APP));
        assert_has(
            response.header("access-control-expose-headers").unwrap(),
            "WWW-Authenticate, Mcp-Session-Id",
        );
        assert_eq!(response.header("access-control-allow-credentials"), None);
    }
}

#[test]
fn a_refusal_that_comes_before_the_body_says_that_the_connection_closes() {
    let project = Project::new();
    let server = Server::with_secret(&project, &[]);
    let unfinished = server.ping().with("content-length", "1000");
    for (request, status) in [(unfinished.clone(), 401), (unfinished.at("POST /elsewhere"), 404)] {
        assert_eq!(request.send().is(status).header("connection"), Some("close"));
    }
    assert_eq!(server.ping().bearer(SECRET).send().is(200).header("connection"), None);
}
