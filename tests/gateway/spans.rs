//! `--otlp`, against a collector that records what it is sent. The interop suite has OpenTelemetry's own decoder.

use std::process::Command;

use serde_json::{Value, json};

use crate::http::server::{HTTP, Server};
use crate::remote::server::{Era, Reply, Server as Collector};
use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{PARENT}-{flags}")
}

fn sending_to(collector: &Collector, project: &Project, args: &[&str]) -> Command {
    collector.on("POST", |_| Reply::json(200, json!({})));
    let mut command = project.command(args);
    command
        .arg("--otlp")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.origin);
    command
}

/// Each with its attributes as an object.
fn spans(collector: &Collector) -> Vec<Value> {
    let requests = collector.seen("/v1/traces").into_iter();
    let spans = requests.flat_map(|seen| {
        seen.json["resourceSpans"][0]["scopeSpans"][0]["spans"]
            .as_array()
            .unwrap()
            .clone()
    });
    let plain = |mut span: Value| {
        let pairs = span["attributes"].as_array().unwrap().iter();
        let value = |pair: &Value| pair["value"].as_object().unwrap().values().next().unwrap().clone();
        span["attributes"] = pairs.map(|pair| (pair["key"].as_str().unwrap(), value(pair))).collect();
        span
    };
    spans.map(plain).collect()
}

#[test]
fn a_span_joins_the_callers_trace_names_the_record_and_holds_no_argument() {
    let (collector, project) = (Collector::start(Era::Stateless), Project::new());
    let mut client = Client::start(&mut sending_to(&collector, &project, &[]));
    client.meta = json!({"traceparent": traceparent("01")});
    ok(&client.call("a", "read", json!({"private-name": "private-value"})));
    refused(&client.call("a", "write", json!({})), "denied");
    client.close();

    let [allowed, denied] = spans(&collector).try_into().unwrap();
    for (span, record) in [&allowed, &denied].into_iter().zip(project.records("decision")) {
        assert_eq!([&span["traceId"], &span["parentSpanId"]], [TRACE, PARENT]);
        assert_eq!(span["attributes"]["metamcp.decision"], record["decision"]);
        assert_eq!(span["attributes"]["metamcp.record.hash"], record["hash"]);
    }
    assert_eq!(
        column([&allowed, &denied], "name"),
        ["tools/call a/read", "tools/call mcp_call"]
    );
    assert_eq!(
        column([&allowed, &denied], "status"),
        [json!({"code": 0}), json!({"code": 2})]
    );
    assert_eq!(denied["attributes"]["error.type"], "denied");
    let ours = format!("00-{TRACE}-{}-01", allowed["spanId"].as_str().unwrap());
    assert_eq!(project.calls("a")[0]["_meta"]["traceparent"], ours);
    assert!(!format!("{:?}", collector.all()).contains("private"));
}

#[test]
fn a_methods_steps_are_children_of_its_span_in_a_trace_of_its_own() {
    let (collector, project) = (Collector::start(Era::Stateless), Project::new());
    let step = |id| json!({"id": id, "server": "a", "tool": "read"});
    project.method("two", json!({"steps": [step("one"), step("two")]}));
    sending_to(&collector, &project, &["run", "two"]).run().ok();
    let [one, two, run] = spans(&collector).try_into().unwrap();
    assert_eq!([&run["name"], &run["parentSpanId"]], ["tools/call two", ""]);
    for step in [one, two] {
        assert_eq!(
            [&step["traceId"], &step["parentSpanId"]],
            [&run["traceId"], &run["spanId"]]
        );
    }
}

#[test]
fn a_trace_in_an_http_header_is_joined_too() {
    let (collector, project) = (Collector::start(Era::Stateless), Project::new());
    let mut command = sending_to(&collector, &project, &HTTP);
    let server = Server::spawn(command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=key%200123456789, a=b"));
    ok(&server.call(json!({})).with("traceparent", &traceparent("01")).result());
    eventually("the span is sent", || !spans(&collector).is_empty());
    assert_eq!(spans(&collector)[0]["parentSpanId"], PARENT);
    assert_eq!(collector.all()[0].header("x-api-key"), Some("key 0123456789"));
}

#[test]
fn no_span_is_sent_without_the_flag_or_for_a_trace_that_is_not_sampled() {
    let (collector, project) = (Collector::start(Era::Stateless), Project::new());
    let mut without_the_flag = project.command(&[]);
    without_the_flag.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.origin);
    for (mut command, flags) in [(without_the_flag, "01"), (sending_to(&collector, &project, &[]), "00")] {
        let mut client = Client::start(&mut command);
        client.meta = json!({"traceparent": traceparent(flags)});
        ok(&client.call("a", "read", json!({})));
        client.close();
        assert_eq!(
            project.calls("a").pop().unwrap()["_meta"]["traceparent"],
            traceparent(flags)
        );
    }
    assert_eq!(collector.all().len(), 0);
}

#[test]
fn a_collector_that_hangs_or_fails_holds_up_neither_a_call_nor_the_end() {
    let (collector, project) = (Collector::start(Era::Stateless), Project::new());
    let mut client = Client::start(&mut sending_to(&collector, &project, &[]));
    collector.on("POST", |_| Reply::status(500));
    ok(&client.call("a", "read", json!({})));
    eventually("it says so", || client.log().contains("spans are dropped"));
    collector.on("POST", |_| Reply::Silence);
    ok(&client.call("a", "read", json!({})));
    eventually("the collector hangs", || collector.all().len() == 2);
    ok(&client.call("a", "read", json!({})));
    client.close();
}

#[test]
fn a_collector_that_is_set_up_wrongly_stops_the_gateway() {
    let project = Project::new();
    project.run(&["--otlp"]).exits(2).says("OTEL_EXPORTER_OTLP_ENDPOINT");
    for (name, value, remedy) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318", "http://localhost:4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer 0123456789", "name=value"),
    ] {
        let mut command = project.command(&["--otlp"]);
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
            .env(name, value);
        command.run().exits(2).says(name).says(remedy).never_says("0123456789");
    }
}
