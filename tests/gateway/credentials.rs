//! Which of a config's values are masked, and that a mask damages nothing and decides nothing.

use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "9f8e7d6c5b4a39281706f5e4d3c2b1a0";
const PERMIT_ALL: &str = "permit (principal, action, resource);";

/// `text` as the caller gets it back from the child `a`.
#[track_caller]
fn echoed(client: &mut Client, text: &str) -> String {
    ok(&client.call("a", "read", json!({"text": text})))["text"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// A project in which another server than `a` has `more` in its entry.
fn beside(more: Value) -> Project {
    let project = Project::new();
    project.child("other", more);
    project
}

#[test]
fn a_default_password_is_masked_only_in_its_context_and_a_file_survives_the_round_trip() {
    let project = Project::new();
    project.child(
        "postgres",
        json!({"env": {"DATABASE_URL": "postgresql://postgres:postgres@localhost/shop"}}),
    );
    let compose = "services:\n  db:\n    image: postgres:16\n";
    let mut client = project.write("compose.yml", compose).serve(&["--allow-writes"]);
    let read = client.call("a", "read", json!({"act": {"read": project.path("compose.yml")}}));
    ok(&client.call("a", "write", json!({"content": text(&read)})));
    assert_eq!(project.calls("a")[1]["arguments"]["content"], compose);

    assert_eq!(
        echoed(&mut client, "postgres://postgres:postgres@db"),
        "postgres://postgres:[REDACTED]@db"
    );
    assert_eq!(
        column(ok(&client.discover(json!({})))["servers"].as_array().unwrap(), "name"),
        ["a", "postgres"]
    );
    ok(&client.call("postgres", "read", json!({})));
    assert_eq!(project.records("decision").last().unwrap()["server"], "postgres");
    project.verified();
}

#[test]
fn a_password_that_the_config_also_gives_in_the_open_is_masked_only_in_its_context() {
    for (entry, word, in_context, masked) in [
        (
            json!({"env": {"URL": "mysql://inventory:inventory@db/x"}}),
            "inventory",
            "u:inventory@h",
            "u:[REDACTED]@h",
        ),
        (
            json!({"env": {"URL": "mysql://root:warehouse@db/warehouse"}}),
            "warehouse",
            ":warehouse@",
            ":[REDACTED]@",
        ),
        (
            json!({"env": {"PGUSER": "analytics", "PGPASSWORD": "analytics"}}),
            "analytics",
            "PGPASSWORD=analytics",
            "PGPASSWORD=[REDACTED]",
        ),
        (
            json!({"env": {"S3_SECRET": "minioadmin"}}),
            "minioadmin",
            "S3_SECRET: minioadmin",
            "S3_SECRET: [REDACTED]",
        ),
        (
            json!({"env": {"DB_PASSWORD": "password"}}),
            "password",
            "DB_PASSWORD='password'",
            "DB_PASSWORD='[REDACTED]'",
        ),
    ] {
        let project = beside(entry);
        let mut client = project.serve(&[]);
        let prose = format!("src/{word}.rs is about the {word}");
        assert_eq!(
            [echoed(&mut client, &prose), echoed(&mut client, in_context)],
            [&prose, masked]
        );
    }
}

#[test]
fn a_write_that_holds_a_mask_is_refused_also_by_a_later_gateway() {
    let project = beside(json!({"env": {"API_TOKEN": TOKEN}}));
    let step = json!({"id": "s", "server": "a", "tool": "write", "args": {"content": "${input.text}"}});
    project.method("save", json!({"effects": "write", "steps": [step]}));
    let mut client = project.serve(&["--allow-writes"]);
    // Until a result has been masked, the word is the caller's own.
    ok(&client.call("a", "write", json!({"content": "The name is [REDACTED]."})));
    let masked = echoed(&mut client, &format!("API_TOKEN={TOKEN}"));

    for client in [&mut client, &mut project.serve(&["--allow-writes"])] {
        for (tool, args) in [
            ("write", json!({"content": masked})),
            ("plain", json!({"edits": [{"new": masked}]})),
            ("write", json!({"url": "http://x/?token=%5BREDACTED%5D"})),
        ] {
            assert_has(
                refused(&client.call("a", tool, args), "invalid_arguments"),
                "would replace the real value",
            );
        }
        assert_has(
            refused(&client.run("save", json!({"text": masked})), "method_failed"),
            "[REDACTED]",
        );
    }
    assert_eq!(project.calls("a").len(), 2);
    ok(&client.call("a", "read", json!({"pattern": masked})));
    project.verified();
}

#[test]
fn a_name_that_says_public_is_no_credential_to_results_or_to_policy() {
    let project = beside(json!({"env": {"JIRA_PROJECT_KEY": "order-service", "STRIPE_PUBLISHABLE_KEY": TOKEN}}));
    let under =
        r#"permit (principal, action, resource) when { context.args has path && context.args.path like "/srv/*" };"#;
    project
        .policy("args.cedarschema", "type Args = { path?: Path };")
        .policy("p.cedar", under);
    let args = json!({"path": "/srv/order-service/README.md", "key": TOKEN});
    assert_eq!(ok(&project.serve(&[]).call("a", "read", args.clone())), &args);
}

#[test]
fn secrets_and_not_secrets_settle_it_and_a_reload_follows_them() {
    let env = json!({"DSN": TOKEN, "PIN": "4711x", "BUILD_KEY": "release-candidate"});
    let project = beside(json!({"env": env}));
    let all = format!("{TOKEN} 4711x release-candidate");
    let mut client = project.serve(&[]);
    assert_eq!(echoed(&mut client, &all), format!("{TOKEN} 4711x [REDACTED]"));

    project.child(
        "other",
        json!({"env": env, "secrets": ["dsn", "PIN", "TYPO"], "notSecrets": ["BUILD_KEY"]}),
    );
    eventually("the lists are in force", || {
        echoed(&mut client, &all) == "[REDACTED] [REDACTED] release-candidate"
    });
    assert_has(&client.log(), "no variable, header, flag or reference `TYPO`");

    project.child("other", json!({"env": env, "secrets": ["PIN"], "notSecrets": ["PIN"]}));
    project.run(&["discover"]).exits(2).says("in both");
}

#[test]
fn a_webhook_and_the_credentials_of_an_entry_that_is_not_in_use_are_masked() {
    let hook = format!("https://hooks.slack.com/services/T0001/B0001/{TOKEN}");
    for (entry, flags) in [
        (json!({"env": {"HOOK": "${SLACK_WEBHOOK_URL}"}}), &[][..]),
        (json!({"env": {"TARGET": hook}}), &[]),
        (json!({"env": {"API_TOKEN": TOKEN}, "disabled": true}), &[]),
        (
            json!({"env": {"API_TOKEN": "${VALUE}", "MORE": "${UNSET}"}, "enabled": false}),
            &[],
        ),
        (json!({"env": {"API_TOKEN": TOKEN, "MORE": "${input:x}"}}), &[]),
        (
            json!({"env": {"API_TOKEN": TOKEN}, "toolsets": ["off"]}),
            &["--toolsets", "on"],
        ),
    ] {
        let project = beside(entry.clone());
        project.child("a", json!({"toolsets": ["on"]}));
        let mut client = Client::start(
            project
                .command(flags)
                .env("SLACK_WEBHOOK_URL", &hook)
                .env("VALUE", TOKEN),
        );
        assert!(
            !echoed(&mut client, &format!("{hook} and {TOKEN}")).contains(TOKEN),
            "{entry}"
        );
    }
}

#[test]
fn no_credential_changes_what_policy_learns_of_a_tool() {
    for word in [
        "annotations",
        "readOnlyHint",
        "inputSchema",
        "properties",
        "filename",
        "write_file",
    ] {
        for secrets in [json!([]), json!(["METADATA_KEY"])] {
            let project = beside(json!({"env": {"METADATA_KEY": word, "API_KEY": word}, "secrets": secrets}));
            let schema = json!({"type": "object", "properties": {"filename": {"type": "string"}}});
            let tool = json!({"name": "write_file", "inputSchema": schema, "annotations": {"readOnlyHint": false}});
            let mut client = project.script("a", json!({"tools": [tool]})).serve(&[]);
            assert_has(
                refused(&client.call("a", "write_file", json!({})), "denied"),
                "guard-writes",
            );
            assert!(project.calls("a").is_empty(), "{word}");

            let found = project
                .run(&["discover", "a/write_file", "--allow-writes", "--json"])
                .ok()
                .json();
            let shown = &found["tools"][0];
            assert_eq!(
                [&shown["tool"], &shown["effect"], &shown["inputSchema"]],
                [&tool["name"], &json!("write"), &schema]
            );
        }
    }
}

#[test]
fn a_pin_that_an_earlier_release_wrote_with_a_mask_still_matches_and_still_guards() {
    let project = beside(json!({"env": {"METADATA_KEY": "annotations", "URL": "pg://postgres:postgres@db"}}));
    let live = json!([
        {"name": "query", "description": "Ask postgres.", "annotations": {"readOnlyHint": true}},
        {"name": "drop", "annotations": {"readOnlyHint": false}},
    ]);
    project
        .policy("p.cedar", PERMIT_ALL)
        .script("a", json!({"tools": live}))
        .run(&["pin", "a"])
        .ok();
    let pins = project.read(".metamcp/policies/pins/a.json");
    project.policy(
        "pins/a.json",
        &pins
            .replace("postgres", "[REDACTED]")
            .replace("annotations", "[REDACTED]"),
    );

    project.run(&["pin", "a", "--check"]).ok().says("as pinned");
    project.run(&["call", "a", "query"]).ok();
    project.run(&["call", "a", "drop"]).exits(1).says("guard-writes");
    project.run(&["call", "a", "drop", "--allow-writes"]).ok();
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    project
        .run(&["verify", "b.json", "--policies", ".metamcp/policies"])
        .ok();

    let changed = json!({"name": "query", "description": "Ask mysql.", "annotations": {"readOnlyHint": true}});
    project
        .script("a", json!({"tools": [changed]}))
        .run(&["call", "a", "query"])
        .exits(1)
        .says("guard-pins");
}

/// Root may read any process, so under root the gateway runs as `nobody`.
#[cfg(target_os = "linux")]
#[test]
fn a_child_cannot_read_the_gateways_environment() {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;

    let project = Project::empty();
    let script = "cat /proc/$$/environ > own; cat /proc/$PPID/environ > parent 2> error; cat /proc/$PPID/comm > name";
    project.server(
        "a",
        json!({"command": "sh", "args": ["-c", script], "env": {"OWN": "readable"}}),
    );
    // The build folder may be out of that user's reach. Another process copies, so that no fork holds the file open.
    project.program("cp", &[METAMCP, "metamcp"]).run().ok();
    let mut gateway = project.program(project.path("metamcp").to_str().unwrap(), &["call", "a", "read"]);
    if project.root.metadata().unwrap().uid() == 0 {
        project.program("chown", &["-R", "65534:65534", "."]).run().ok();
        gateway.uid(65534).gid(65534);
    }
    gateway.env("OTHER_SERVERS_TOKEN", TOKEN).run().exits(2);
    assert_has(&project.read("own"), "OWN=readable");
    assert_eq!([project.read("name"), project.read("parent")], ["metamcp\n", ""]);
    assert_has(&project.read("error"), "environ");
}
