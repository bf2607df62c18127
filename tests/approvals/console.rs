//! The console over plain HTTP: who gets in, what its pages hold, and which answers it takes.

use serde_json::{Value, json};

use super::people::{ANA, BOB, EVE, ORIGIN, Person};
use super::*;
use crate::http::server::{Request, Response, Server};

pub struct Console {
    server: Server,
    origin: String,
    link: String,
    cookie: String,
}

impl Console {
    /// It listens on loopback. With a `url`, it is taken to stand behind a proxy.
    fn start(project: &Project, url: Option<&str>) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let mut command = project.command(&["console", "--json", "--port", &port.to_string()]);
        let mut process = Client::spawn(command.args(url.map(|url| format!("--url={url}"))));
        assert!(process.read(), "{}", process.log());
        Self {
            link: process.notices[0]["url"].as_str().unwrap().to_owned(),
            origin: url.map_or(format!("http://localhost:{port}"), str::to_owned),
            server: Server {
                process,
                address: format!("127.0.0.1:{port}"),
            },
            cookie: String::new(),
        }
    }

    pub fn opened(project: &Project) -> Self {
        let mut console = Self::start(project, None);
        let entered = console
            .get(console.link.strip_prefix(&console.origin).unwrap())
            .send()
            .is(303);
        console.keep_cookie(&entered);
        console
    }

    fn keep_cookie(&mut self, response: &Response) {
        let cookie = response.header("set-cookie").unwrap();
        assert_has(cookie, "HttpOnly");
        self.cookie = cookie.split(';').next().unwrap().to_owned();
    }

    fn with_headers(&self, request: Request) -> Request {
        request
            .with("host", self.origin.split("//").nth(1).unwrap())
            .with("cookie", &self.cookie)
    }

    fn get(&self, path: &str) -> Request {
        self.with_headers(self.server.request(&format!("GET {path}")))
    }

    fn post(&self, path: &str, body: &Value) -> Request {
        let request = self.server.post(body.to_string()).at(&format!("POST {path}"));
        self.with_headers(request).with("origin", &self.origin)
    }

    /// The page, once it holds `part`.
    #[track_caller]
    pub fn page_with(&self, path: &str, part: &str) -> String {
        let page = || self.get(path).send().text();
        eventually(part, || page().contains(part));
        page()
    }

    fn sign_in_as(&self, person: Person) -> Value {
        let given = self.post("/sign-in/challenge", &json!({})).send().is(200).json();
        json!({"nonce": given["subject"], "assertion": person.assertion(&self.origin, given["challenge"].as_str().unwrap(), |_, _| {})})
    }
}

fn enrol(project: &Project, origin: &str) {
    let entry = |person: Person, groups| json!({"groups": groups, "passkeys": [person.passkey(origin)]});
    project.policy(
        "approvers.json",
        &json!({"ana": entry(ANA, vec!["leads"]), "eve": entry(EVE, vec![])}).to_string(),
    );
}

#[test]
fn on_loopback_only_the_printed_link_opens_the_console() {
    let project = project_with(ASK_A_LEAD);
    request_id(
        &project
            .serve(&AGENT)
            .call("a", "write", json!({"text": "private words"})),
    );
    let console = Console::opened(&project);
    for path in ["/", "/activity", "/policy", "/calls/1", "/?token=0000", "/?token="] {
        let page = console.get(path).without("cookie").send().is(401).text();
        assert!(
            !page.contains("private words") && !page.contains("agent") && !page.contains("ana"),
            "{page}"
        );
    }
    console
        .post("/answer/challenge", &json!({}))
        .without("cookie")
        .send()
        .is(401);
    console.get("/enrol").without("cookie").send().is(200);
    console.page_with("/", "private words");
    console.get("/nowhere").send().is(404);
    console.get("/calls/0").send().is(404);
    console.get("/calls/18446744073709551615").send().is(404);
}

#[test]
fn another_host_or_origin_is_refused_and_every_response_has_the_strict_policy() {
    let console = Console::opened(&project_with(ASK_A_LEAD));
    let post = console.post("/sign-out", &json!({}));
    for (request, status) in [
        (console.get("/").with("host", "rebound.test"), 403),
        (console.get("/").with("host", "localhost:1"), 403),
        (console.get("/").with("origin", "http://localhost:1"), 403),
        (post.clone().with("origin", "null"), 403),
        (post.without("origin"), 403),
        (console.post("/answer", &json!("x".repeat(20_000))), 400),
        (console.get("/console.js"), 200),
        (console.get("/"), 200),
    ] {
        let response = request.send().is(status);
        let policy = response.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"));
        assert_has(policy, "frame-ancestors 'none'");
    }
}

#[test]
fn beyond_loopback_it_needs_an_https_address_and_a_passkey() {
    let project = project_with(ASK_A_LEAD);
    project
        .run(&["console", "--host", "0.0.0.0", "--port", "0"])
        .exits(2)
        .says("--url");
    for url in ["http://console.test", "https://192.0.2.1", "https://console.test/path"] {
        project
            .run(&["console", "--port", "0", "--url", url])
            .exits(2)
            .says("passkeys need https");
    }

    enrol(&project, ORIGIN);
    let mut console = Console::start(&project, Some(ORIGIN));
    assert_eq!(console.link, "https://console.test/");
    console.get("/?token=").send().is(401);
    console.post("/sign-in", &console.sign_in_as(BOB)).send().is(400);
    let signed = console.sign_in_as(ANA);
    let entered = console.post("/sign-in", &signed).send().is(200);
    assert_has(entered.header("set-cookie").unwrap(), "Secure");
    console.post("/sign-in", &signed).send().is(400);
    console.keep_cookie(&entered);
    console.get("/").send().is(200);

    project.policy("approvers.json", "{}");
    eventually("the session ends with the enrolment", || {
        console.get("/").send().status == 401
    });
}

#[test]
fn a_passkey_approves_a_waiting_call_and_nothing_else_is_recorded() {
    let project = project_with(ASK_A_LEAD);
    let console = Console::opened(&project);
    enrol(&project, &console.origin);
    let mut client = project.serve(&PATIENT_AGENT);
    let call = client.send_call("a", "write", json!({}));
    console.page_with("/", r#"<option value="ana">"#);
    let held = &project.ledger()[1];

    let intent = |approver: &str, hash: &Value| json!({"id": 1, "held": hash, "approver": approver, "verdict": "approve", "note": "Fine"});
    console
        .post("/answer/challenge", &intent("eve", &held["hash"]))
        .send()
        .is(400);
    console
        .post("/answer/challenge", &intent("ana", &held["prev"]))
        .send()
        .is(400);
    let statement = console
        .post("/answer/challenge", &intent("ana", &held["hash"]))
        .send()
        .is(200)
        .json()["subject"]
        .clone();
    let answer = |signer: Person, statement: &Value| {
        let signature = signer.passkey_signature(&console.origin, statement, |_, _| {});
        console
            .post(
                "/answer",
                &json!({"call": 1, "statement": statement, "signature": signature}),
            )
            .send()
    };
    answer(EVE, &statement).is(400);
    answer(EVE, &EVE.statement(held, "approve")).is(400);
    answer(ANA, &ANA.statement(&project.ledger()[0], "approve")).is(400);
    assert!(project.records("approval").is_empty());

    assert_eq!(answer(ANA, &statement).is(200).json()["seq"], 2);
    ok(&client.result(call));
    answer(ANA, &statement).is(400);
    assert_eq!(project.verified()["approvals"]["approvedBy"], json!({"ana": 1}));
    let page = console.page_with("/calls/3", "request 1 approved by ana");
    assert_has(&page, "approved it, with a passkey.<blockquote>Fine");
}

#[test]
fn text_from_agents_and_children_stays_text_and_nothing_in_it_is_hidden() {
    let hostile = r#"<img src=x onerror="alert(1)">"#;
    let project = project_with(ASK_A_LEAD);
    project.script("a", json!({"tools": [{"name": hostile, "description": hostile}]}));
    let mut client = project.serve(&[
        "--allow-writes",
        "--approval-wait",
        "0",
        "--record-args",
        "--principal",
        hostile,
    ]);
    request_id(&client.call(
        "a",
        hostile,
        json!({hostile: [hostile], "to": "pay\u{202e}txt.exe\u{e0041}"}),
    ));
    refused(&client.call(hostile, hostile, json!({})), "unknown_server");
    let console = Console::opened(&project);
    console.page_with("/activity", "2 attempts");
    for path in [
        "/",
        "/activity",
        "/activity?q=%22%3E%3Cimg+src%3Dx&rule=%3Cimg",
        "/calls/1",
        "/calls/2",
    ] {
        let page = console.get(path).send().is(200).text();
        assert!(
            page.contains("&lt;img src=x") && !page.contains("<img") && !page.contains('\u{202e}'),
            "{path}"
        );
    }
    console.page_with("/", "pay<mark>U+202E</mark>txt.exe<mark>U+E0041</mark>");
}

#[test]
fn long_arguments_can_be_answered_only_where_they_are_shown_whole() {
    let project = project_with(ASK_A_LEAD);
    let console = Console::opened(&project);
    enrol(&project, &console.origin);
    request_id(
        &project
            .serve(&AGENT)
            .call("a", "write", json!({"text": "x".repeat(100_000) + "the end"})),
    );
    assert_has(&console.page_with("/calls/1", r#"value="approve""#), "xthe end");
    assert!(
        !console
            .page_with("/", "Read them, and answer")
            .contains(r#"value="approve""#)
    );
}

#[test]
fn activity_covers_the_whole_ledger_follows_it_and_can_be_filtered() {
    let project = Project::new();
    let docs = r#"@id("docs") permit (principal, action, resource) when { context.args has path && context.args.path like "/docs/*" };"#;
    project
        .policy("p.cedar", docs)
        .policy("args.cedarschema", "type Args = { path?: Path };");
    let mut client = project.serve(&["--principal", "ana"]);
    refused(&client.call("a", "write", json!({"path": "/docs/Needle"})), "denied");
    for batch in 0..5 {
        let sent: Vec<_> = (0..500)
            .map(|n| client.send_call("a", "read", json!({"path": format!("/docs/{batch}-{n}")})))
            .collect();
        sent.into_iter().for_each(|id| _ = ok(&client.result(id)));
    }
    let console = Console::opened(&project);
    let rows = |query: &str| {
        console
            .get(&format!("/activity?{query}"))
            .send()
            .text()
            .matches("<td class=\"seq\">")
            .count()
    };
    console.page_with("/activity", "The ledger has 2,501 attempts");
    for (query, expected) in [
        ("", 50),
        ("q=needle+A/WRITE", 1),
        ("q=/docs/3-49", 11),
        ("decision=deny&principal=ana&server=a", 1),
        ("rule=guard-writes", 1),
        ("outcome=open", 0),
        ("principal=bob", 0),
        ("before=2", 1),
    ] {
        assert_eq!(rows(query), expected, "{query}");
    }
    assert_has(
        &console.page_with("/policy", "rule=guard-writes"),
        "latest decision was made under it",
    );

    let stamp = console.get("/activity").send().header("etag").unwrap().to_owned();
    console.get("/activity").with("if-none-match", &stamp).send().is(304);
    ok(&client.call("a", "read", json!({"path": "/docs/latest"})));
    console.page_with("/activity", "/docs/latest");
    console.get("/activity").with("if-none-match", &stamp).send().is(200);

    std::fs::rename(project.path(".metamcp/ledger.jsonl"), project.path("old.jsonl")).unwrap();
    ok(&client.call("a", "read", json!({"path": "/docs/anew"})));
    console.page_with("/activity", "The ledger has 1 attempt.");
}
