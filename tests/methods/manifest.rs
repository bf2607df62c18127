//! Each rule of a manifest, from the side that is accepted and the side that is refused.

use serde_json::{Value, json};

use super::step;
use crate::support::*;

/// A manifest that uses every key, with `value` at `pointer`.
fn manifest_with(pointer: &str, value: &Value) -> Value {
    let full = json!({
        "args": {"n": "${steps.first.json.n}"}, "dependsOn": ["first"], "timeoutMs": 5, "idempotency": "safe", "onError": "gap",
        "retry": {"maxAttempts": 2, "backoffMs": 0}, "poll": {"path": "json.n", "equals": 1, "maxAttempts": 1, "intervalMs": 0},
    });
    let mut manifest = Project::manifest("m", json!({"steps": [step("first", json!({})), step("second", full)]}));
    let place = pointer
        .split('/')
        .skip(1)
        .fold(&mut manifest, |value, part| match part.parse::<usize>() {
            Ok(index) => &mut value[index],
            Err(_) => &mut value[part],
        });
    *place = value.clone();
    manifest
}

fn steps(count: usize) -> Value {
    (0..count).map(|index| step(&format!("s{index}"), json!({}))).collect()
}

#[test]
fn each_rule_accepts_its_limits_and_refuses_what_is_past_them_by_file_and_path() {
    let rules = [
        ("/$schema", json!(["method.schema.json"]), json!([7])),
        ("/apiVersion", json!(["metamcp.io/v1alpha1"]), json!(["metamcp.io/v2"])),
        ("/kind", json!(["Method"]), json!(["method"])),
        ("/extra", json!([]), json!([1])),
        (
            "/metadata/name",
            json!(["a", "docs.sum_up-2"]),
            json!(["", "Docs", "2a", "a..b", "a.", "a b"]),
        ),
        ("/metadata/version", json!(["2026-01"]), json!(["", 1])),
        ("/metadata/description", json!(["Words."]), json!([[]])),
        ("/metadata/extra", json!([]), json!([1])),
        ("/spec/effects", json!(["read", "write", "mixed"]), json!(["unknown"])),
        (
            "/spec/inputSchema",
            json!([{"$defs": {"n": {}}, "$ref": "#/$defs/n"}, {"prefixItems": [{}]}]),
            json!([{"type": "thing"}, {"$ref": "http://127.0.0.1:1/s.json"}, {"$ref": "file:///s.json"}]),
        ),
        (
            "/spec/outputSchema",
            json!([{"type": "string"}]),
            json!([{"required": 1}]),
        ),
        (
            "/spec/timeoutMs",
            json!([1, 600_000, 5.0]),
            json!([0, 600_001, -1, "soon", 0.5]),
        ),
        ("/spec/maxOutputBytes", json!([1, 10 << 20]), json!([0, (10 << 20) + 1])),
        (
            "/spec/output",
            json!([{"a": ["${steps.second.gap.code}", "${input}"]}, "costs $5"]),
            json!(["${steps.third.json}", "${env.HOME}", "${input.a", "${input..a}"]),
        ),
        ("/spec/extra", json!([]), json!([1])),
        (
            "/spec/steps",
            json!([steps(1), steps(64)]),
            json!([steps(0), steps(65)]),
        ),
        (
            "/spec/steps/1/id",
            json!(["a-b_2"]),
            json!(["first", "A", "2a", "a.b", ""]),
        ),
        ("/spec/steps/1/server", json!(["not-configured"]), json!(["a/b", ""])),
        ("/spec/steps/1/tool", json!(["Any Name"]), json!([""])),
        (
            "/spec/steps/1/args",
            json!([{}, "${input.args}"]),
            json!([[], "text", {"a": "${steps.second.json}"}, {"a": "${input.__proto__}"}, {"a": "${input.x.prototype}"},
                   {"a": ["${steps.first.constructor}"]}]),
        ),
        (
            "/spec/steps/0/args",
            json!([{"a": "${input.a}"}]),
            json!([{"a": "${steps.second.json}"}]),
        ),
        ("/spec/steps/1/dependsOn", json!([[]]), json!([["second"], ["nobody"]])),
        ("/spec/steps/1/timeoutMs", json!([1, 600_000]), json!([0, 600_001])),
        ("/spec/steps/0/idempotency", json!(["safe", "unsafe"]), json!(["maybe"])),
        ("/spec/steps/1/onError", json!(["fail", "gap"]), json!(["ignore"])),
        ("/spec/steps/1/extra", json!([]), json!([1])),
        ("/spec/steps/0/retry", json!([]), json!([{"maxAttempts": 2}])),
        ("/spec/steps/1/retry/maxAttempts", json!([2, 5]), json!([1, 6])),
        ("/spec/steps/1/retry/backoffMs", json!([0, 30_000]), json!([30_001])),
        (
            "/spec/steps/0/poll",
            json!([]),
            json!([{"path": "a", "equals": 1, "maxAttempts": 1}]),
        ),
        (
            "/spec/steps/1/poll/path",
            json!(["structuredContent.a"]),
            json!(["", "a.__proto__"]),
        ),
        ("/spec/steps/1/poll/equals", json!([null, {"a": 1}]), json!([])),
        ("/spec/steps/1/poll/maxAttempts", json!([1, 100]), json!([0, 101])),
        ("/spec/steps/1/poll/intervalMs", json!([0, 30_000]), json!([30_001])),
    ];
    let project = Project::new();
    let for_editors = project.run(&["schema", "method"]).ok().json();
    for (pointer, accepted, refused) in rules {
        let load = |value| {
            project
                .write(".metamcp/methods/m.json", manifest_with(pointer, value).to_string())
                .run(&["discover"])
        };
        for value in accepted.as_array().unwrap() {
            assert_eq!(load(value).status, 0, "{pointer} = {value}");
            assert!(
                jsonschema::is_valid(&for_editors, &manifest_with(pointer, value)),
                "{pointer} = {value}"
            );
        }
        let path = pointer[1..].replace("/0", "[0]").replace("/1", "[1]").replace('/', ".");
        for value in refused.as_array().unwrap() {
            let ran = load(value);
            assert!(
                ran.status == 2 && ran.stderr.contains(&format!("m.json: {path}")),
                "{pointer} = {value}: {ran:?}"
            );
        }
    }
}

#[test]
fn two_manifests_cannot_share_a_name() {
    let project = Project::new();
    project.method("m", json!({"steps": steps(1)}));
    project.write(".metamcp/methods/other.json", project.read(".metamcp/methods/m.json"));
    project.run(&[]).exits(2).says("other.json: metadata.name").says("`m`");
}

#[test]
fn a_manifest_has_one_meaning_and_one_digest_however_it_is_saved() {
    let project = Project::new();
    let clean = format!("{:#}", Project::manifest("m", json!({"steps": steps(1)})));
    let forms = [
        clean.clone(),
        format!("\u{feff}{}\r\n\r\n", clean.replace('\n', "\r\n")),
        format!(
            "// A comment.\n{}",
            clean.replace("\"read\"\n", "\"read\", /* and another */\n")
        ),
    ];
    for form in &forms {
        project
            .write("elsewhere/M.JSON", form)
            .command(&["run", "m"])
            .env("METAMCP_METHODS_DIR", "elsewhere")
            .run()
            .ok();
    }
    let mut digests = column(&project.records("decision"), "methodDigest");
    digests.retain(Value::is_string);
    assert_eq!(digests, [&digests[0]; 3].map(Value::clone));

    let load = |bytes: Vec<u8>| {
        project
            .write("elsewhere/M.JSON", bytes)
            .run(&["--methods", "elsewhere"])
            .exits(2)
    };
    load(clean.replacen("\"kind\"", "\"kind\": 1, \"kind\"", 1).into())
        .says("M.JSON")
        .says("kind");
    load(clean.replacen("\"kind\"", "kind\"", 1).into())
        .says("M.JSON")
        .says("line 3");
    load(
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    )
    .says("UTF-8");
    load(vec![b' '; (8 << 20) + 1]).says("8 MiB");
}
