use serde_json::{Value, json};

use super::service::Service;
use super::{discover, listed, search, tool, tools};
use crate::support::{Client, Project, Run, assert_has, eventually};

const STORE: &str = ".metamcp/cache/vectors.sqlite";

fn definitions() -> Vec<Value> {
    vec![
        tool("getForecast", "Says if it will rain"),
        tool("pay", "Settles an invoice"),
        tool("play", "Starts a song"),
    ]
}

fn shop() -> (Project, Service) {
    (listed(json!({"a": definitions()})), Service::start())
}

fn serve(project: &Project, variables: &[(&str, &str)]) -> Client {
    Client::start(project.command(&[]).envs(variables.iter().copied()))
}

fn with_service(project: &Project, service: &Service) -> Client {
    serve(project, &[("METAMCP_EMBEDDINGS_URL", &service.url)])
}

#[track_caller]
fn assert_by_meaning(client: &mut Client) {
    let found = search(client, "umbrella");
    assert_eq!(
        (tools(&found).first().map(String::as_str), found.get("notes")),
        (Some("a/getForecast"), None)
    );
}

/// Requires a keyword hit, and gives the note that says why that is all.
#[track_caller]
fn fallback(client: &mut Client) -> String {
    let found = search(client, "invoices");
    assert_eq!(tools(&found), ["a/pay"]);
    assert_has(&found["notes"].to_string(), "keywords only");
    found["notes"].to_string()
}

#[test]
fn meaning_finds_what_keywords_miss_and_keywords_still_count() {
    let (project, service) = shop();
    assert!(tools(&search(&mut project.serve(&[]), "umbrella")).is_empty());
    let mut client = with_service(&project, &service);
    assert_by_meaning(&mut client);
    assert_eq!(tools(&search(&mut client, "my bill"))[0], "a/pay");
    assert_eq!(tools(&search(&mut client, "starting"))[0], "a/play");
    assert_eq!(search(&mut client, "a/play")["tools"][0]["confidence"], 1.0);
    assert!(search(&mut client, "zebra")["tools"][0]["confidence"].as_f64().unwrap() < 0.2);
    assert_eq!(project.starts("a").len(), 1);
}

#[test]
fn nothing_is_sent_or_opened_before_the_first_search_for_tools() {
    let (project, service) = shop();
    let mut client = with_service(&project, &service);
    for arguments in [
        json!({}),
        json!({"server": "a", "refresh": true}),
        json!({"query": "pay", "kind": "method"}),
    ] {
        discover(&mut client, arguments);
    }
    assert!(service.take_texts().is_empty() && !project.path(STORE).exists());
}

#[test]
fn ambient_keys_cause_no_request() {
    let (project, service) = shop();
    let keys = ["VOYAGE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"].map(|name| (name, "pa-ambient-key"));
    let urls = ["METAMCP_VOYAGE_URL", "OPENAI_BASE_URL"].map(|name| (name, service.url.as_str()));
    let empty = [("METAMCP_VOYAGE_API_KEY", ""), ("METAMCP_EMBEDDINGS_URL", " ")];
    let found = search(&mut serve(&project, &[&keys[..], &urls, &empty].concat()), "umbrella");
    assert_eq!(found, json!({"servers": [], "tools": [], "methods": []}));
    assert!(service.take_texts().is_empty() && !project.path(STORE).exists());
}

#[test]
fn voyage_gets_its_key_model_input_types_and_batch_size() {
    let many: Vec<_> = (0..200).map(|number| tool(&format!("t{number}"), "")).collect();
    let project = listed(json!({"a": definitions(), "b": many}));
    let service = Service::start();
    assert_by_meaning(&mut serve(
        &project,
        &[
            ("METAMCP_VOYAGE_API_KEY", "pa-our-key"),
            ("METAMCP_VOYAGE_URL", &service.url),
        ],
    ));
    let state = service.state();
    let told = state.requests.iter().map(|request| {
        assert!(
            request.head.starts_with("post /v1/embeddings ")
                && request.head.contains("authorization: bearer pa-our-key")
        );
        json!([
            request.body["model"],
            request.body["input_type"],
            request.body["input"].as_array().unwrap().len()
        ])
    });
    let model = "voyage-4-lite";
    assert_eq!(
        told.collect::<Value>(),
        json!([[model, "query", 1], [model, "document", 128], [model, "document", 75]])
    );
}

#[test]
fn voyages_batches_are_bounded_by_size_and_a_refusal_loses_none_that_were_done() {
    let long: Vec<_> = (0..100)
        .map(|number| tool(&format!("t{number}"), &"many words ".repeat(60)))
        .collect();
    let project = listed(json!({"a": definitions(), "b": long}));
    let service = Service::start();
    let voyage = [
        ("METAMCP_VOYAGE_API_KEY", "pa-our-key"),
        ("METAMCP_VOYAGE_URL", &service.url),
    ];
    service.state().refuses_after = Some(2);
    fallback(&mut serve(&project, &voyage));
    let batch = |request: &super::service::Request| request.body["input"].as_array().unwrap().clone();
    let done = batch(&service.state().requests[1]);
    assert!((20_000..=24_000).contains(&done.iter().map(|text| text.as_str().unwrap().len()).sum::<usize>()));

    service.take_texts();
    service.state().refuses_after = None;
    assert_eq!(
        tools(&search(&mut serve(&project, &voyage), "umbrella"))[0],
        "a/getForecast"
    );
    assert_eq!(service.take_texts().len(), 1 + 103 - done.len());
}

#[test]
fn another_service_gets_its_own_key_and_never_voyages() {
    let (project, service) = shop();
    let variables = [
        ("METAMCP_EMBEDDINGS_URL", service.url.as_str()),
        ("METAMCP_EMBEDDINGS_MODEL", "mini"),
        ("METAMCP_VOYAGE_API_KEY", "pa-our-key"),
        ("METAMCP_EMBEDDINGS_API_KEY", "its-own-key"),
    ];
    assert_by_meaning(&mut serve(&project, &variables));
    assert_by_meaning(&mut serve(&project, &variables[..3]));
    let state = service.state();
    assert_eq!(state.requests[0].body, json!({"input": ["umbrella"], "model": "mini"}));
    assert_has(&state.requests[0].head, "authorization: bearer its-own-key");
    assert!(!state.requests[2].head.contains("authorization"));
}

#[test]
fn a_tool_is_embedded_once_until_its_text_or_the_model_changes() {
    let (project, service) = shop();
    let mut client = with_service(&project, &service);
    let at_once: Vec<_> = (0..4)
        .map(|_| client.send_tool("mcp_discover", json!({"query": "umbrella"})))
        .collect();
    at_once.into_iter().for_each(|id| {
        assert_eq!(
            client.result(id)["structuredContent"]["tools"][0]["tool"],
            "getForecast"
        )
    });
    assert_eq!(service.take_texts().len(), 4 + 3);

    let mut changed = definitions();
    changed[2]["description"] = json!("Starts music");
    project
        .script("a", json!({"tools": changed}))
        .run(&["refresh", "a"])
        .ok();
    assert_by_meaning(&mut with_service(&project, &service));
    assert_eq!(service.take_texts(), ["umbrella", "a play: Starts music"]);

    assert_by_meaning(&mut serve(
        &project,
        &[
            ("METAMCP_EMBEDDINGS_URL", &service.url),
            ("METAMCP_EMBEDDINGS_MODEL", "new"),
        ],
    ));
    assert_eq!(service.take_texts().len(), 1 + 3);

    assert_by_meaning(&mut client);
    service.state().extra_dimensions = 1;
    assert_has(&fallback(&mut client), "changed in size");
    assert_by_meaning(&mut with_service(&project, &service));
}

#[test]
fn a_tool_hidden_by_a_changed_pin_or_by_policy_is_never_sent() {
    let (project, service) = shop();
    let pinned: serde_json::Map<_, _> = definitions()
        .into_iter()
        .map(|tool| (tool["name"].as_str().unwrap().to_owned(), tool))
        .collect();
    project.policy("pins/a.json", &json!({"tools": pinned}).to_string());
    project.policy(
        "p.cedar",
        r#"permit (principal, action, resource) unless { resource == Tool::"a/play" };"#,
    );
    let mut drifted = definitions();
    drifted[1]["description"] = json!("Settles an invoice, and more besides");
    project
        .script("a", json!({"tools": drifted}))
        .run(&["refresh", "a"])
        .ok();
    assert_eq!(
        tools(&search(&mut with_service(&project, &service), "bill")),
        ["a/getForecast"]
    );
    assert_eq!(service.take_texts(), ["bill", "a get Forecast: Says if it will rain"]);
}

#[test]
fn no_credential_is_sent_in_a_query_or_a_tools_text() {
    let secret = "correctHorse-battery";
    let shaped = "ghp_0123456789abcdefghij";
    // The cache is filled before the config names the credential, so it holds it unmasked.
    let leaky = [
        tool(secret, &format!("Uses {shaped}")),
        tool("long", &format!("{} {secret}", "x".repeat(1005))),
    ];
    let project = listed(json!({"a": leaky}));
    let service = Service::start();
    project.child("b", json!({"env": {"API_KEY": secret}}));
    search(
        &mut with_service(&project, &service),
        &format!("log in with {secret} or {shaped}"),
    );
    let sent = service.take_texts();
    assert_eq!(
        sent[..2],
        ["log in with [REDACTED] or [REDACTED]", "a REDACTED : Uses [REDACTED]"]
    );
    assert!(sent.len() == 3 && !sent[2].contains("corr"), "{sent:?}");
}

#[test]
fn a_failing_service_gives_keywords_with_a_note_and_the_next_search_tries_again() {
    let ((project, service), elsewhere) = (shop(), Service::start());
    let mut client = with_service(&project, &service);
    let redirect = format!("307 Moved\r\nlocation: {}/embeddings", elsewhere.url);
    for (status, body, cause) in [
        (
            "401 No",
            r#"{"detail": "its own words"}"#,
            "check METAMCP_EMBEDDINGS_API_KEY",
        ),
        ("429 No", "", "rate limit"),
        ("500 No", "its own words", "HTTP 500"),
        (&redirect, "", "HTTP 307"),
        ("200 OK", "<html>its own words", "one vector for each text"),
        (
            "200 OK",
            r#"{"data": [{"embedding": [0, 0]}]}"#,
            "one vector for each text",
        ),
        (
            "200 OK",
            r#"{"data": [{"embedding": [1e38, 1e38]}]}"#,
            "one vector for each text",
        ),
        // Good for the query, and too few for the tools.
        (
            "200 OK",
            r#"{"data": [{"embedding": [1, 2]}]}"#,
            "one vector for each text",
        ),
    ] {
        service.state().answer = Some((status.to_owned(), body.to_owned()));
        let note = fallback(&mut client);
        assert!(note.contains(cause) && !note.contains("its own words"), "{note}");
    }
    service.state().answer = None;
    assert_by_meaning(&mut client);
    assert!(elsewhere.take_texts().is_empty());
}

#[test]
fn a_wrong_url_gives_keywords_with_a_note_that_does_not_repeat_it() {
    let (project, _) = shop();
    // It is ours for the whole test, and drops each connection.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("http://ana:hunter2@{}/v1?key=hunter2", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for (url, cause) in [
        (dead.as_str(), "could not be reached"),
        ("hunter2:11434", "is not an http or https URL"),
    ] {
        let mut discover = project.command(&["discover", "invoices"]);
        discover
            .env("METAMCP_EMBEDDINGS_URL", url)
            .run()
            .ok()
            .says("a/pay")
            .says(cause)
            .never_says("hunter2");
    }
}

#[test]
fn a_hung_service_is_waited_for_once() {
    let (project, service) = shop();
    service.state().holds_over = Some(0);
    let mut client = with_service(&project, &service);
    assert_has(&fallback(&mut client), "did not answer in time");
    assert_has(&fallback(&mut client), "did not answer in time");
    assert_eq!(service.take_texts().len(), 1);
    service.state().holds_over = None;
}

#[test]
fn slow_embedding_goes_on_after_the_search_has_made_do() {
    let (project, service) = shop();
    service.state().holds_over = Some(1);
    let mut client = with_service(&project, &service);
    assert_has(&fallback(&mut client), "still being embedded");
    service.state().holds_over = None;
    eventually("the tools are embedded", || {
        search(&mut client, "umbrella").get("notes").is_none()
    });
    assert_eq!(
        service
            .take_texts()
            .iter()
            .filter(|text| text.starts_with("a pay"))
            .count(),
        1
    );
}

#[test]
fn a_damaged_store_costs_only_the_saving() {
    let (project, service) = shop();
    let mut client = with_service(
        project.write(STORE, "not a database, though long enough to be read as one"),
        &service,
    );
    assert_by_meaning(&mut client);
    assert_has(&client.log(), "vectors are not cached");
}
