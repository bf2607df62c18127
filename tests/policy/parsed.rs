//! The arguments that the gateway parses for policy: tables of what it sees, and of what it refuses.

use serde_json::{Value, json};

use crate::support::*;

/// Stands for `invalid_arguments` in a table.
const REFUSED: &str = "refused";

/// A gateway whose policy reads the argument `x` as `type`, on a server with these `settings`.
struct Reader {
    client: Client,
    project: Project,
}

impl Reader {
    fn new(r#type: &str, settings: Value) -> Self {
        let project = Project::new();
        project.policy("args.cedarschema", &format!("type Args = {{ x?: {type} }};"));
        project.policy("servers.json", &json!({"a": settings}).to_string());
        project.policy(
            "p.cedar",
            "permit (principal, action, resource) when { context.args has x };",
        );
        Self {
            client: project.serve(&[]),
            project,
        }
    }

    /// What policy sees, with a space between the members of a set and ` | ` between the `parts`.
    fn sees(&mut self, given: &Value, parts: &[&str]) -> String {
        let result = self.client.call("a", "read", json!({"x": given}));
        if result["isError"] == true {
            refused(&result, "invalid_arguments");
            return REFUSED.to_owned();
        }
        let seen = &self.project.records("decision").pop().unwrap()["request"]["context"]["args"]["x"];
        let words = |value: &Value| match value.as_array() {
            Some(items) => items
                .iter()
                .map(|item| item.as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            None => value.as_str().unwrap().to_owned(),
        };
        match parts {
            [] => words(seen),
            parts => parts
                .iter()
                .map(|part| words(&seen[part]))
                .collect::<Vec<_>>()
                .join(" | "),
        }
    }

    #[track_caller]
    fn check<T: Into<Value> + Clone>(mut self, parts: &[&str], table: &[(T, &str)]) {
        let mut wrong = Vec::new();
        for (given, expected) in table {
            let given = given.clone().into();
            let seen = self.sees(&given, parts);
            wrong.extend((seen != *expected).then(|| format!("{given}: `{seen}`, not `{expected}`")));
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        self.project.verified();
    }
}

#[test]
fn paths() {
    Reader::new("Paths", json!({})).check(
        &["root", "names"],
        &[
            (json!("/srv/docs/a.md"), "/srv/docs/ | a.md docs srv"),
            (json!("/srv/docs/"), "/srv/docs/ | docs srv"),
            (
                json!(["/srv/docs/a", "/srv/./docs//b/c"]),
                "/srv/docs/ | a b c docs srv",
            ),
            (json!(["/srv/docs/a", "/srv/docs-old/a"]), "/srv/ | a docs docs-old srv"),
            (json!(["/srv/docs/a", "/srv/docs"]), "/srv/ | a docs srv"),
            (json!(["/srv/a", "/etc/passwd"]), "/ | a etc passwd srv"),
            (json!(["src/a", "src/.env"]), "src/ | .env a src"),
            (json!(["a", "./b"]), "./ | a b"),
            (json!([]), "/ | "),
            (json!(["/srv/a", "b"]), REFUSED),
            (json!(["/srv/a", "/srv/../etc"]), REFUSED),
            (json!(["~/a"]), REFUSED),
            (json!(" ~root/a"), REFUSED),
            (json!("file:///etc/passwd"), REFUSED),
            (json!(r#"["/etc/passwd"]"#), REFUSED),
            (json!(["/a", 1]), REFUSED),
            (json!([["/a"]]), REFUSED),
        ],
    );
}

#[test]
fn a_base_resolves_relative_paths() {
    let base = || json!({"base": "/work/"});
    Reader::new("Path", base()).check(
        &[],
        &[
            ("src/a.rs", "/work/src/a.rs"),
            ("./src/", "/work/src/"),
            (".", "/work"),
            ("", "/work/"),
            ("/etc/passwd", "/etc/passwd"),
            ("./~x", "/work/~x"),
            ("notes/10:30.md", "/work/notes/10:30.md"),
            ("../a", REFUSED),
            ("~/a", REFUSED),
            ("file:/etc/passwd", REFUSED),
        ],
    );
    Reader::new("Paths", base()).check(&["root"], &[(json!(["src/a", "/work/src/b"]), "/work/src/")]);
    Reader::new("Path", json!({})).check(&[], &[("~/a", "~/a"), ("file:a", "file:a")]);
    let project = Project::new();
    project
        .policy("servers.json", r#"{"a": {"base": "work"}}"#)
        .run(&["policy", "check"])
        .exits(1)
        .says("absolute");
}

#[test]
fn emails() {
    Reader::new("Emails", json!({})).check(
        &["addresses", "domains"],
        &[
            (json!("Ana@Example.COM"), "ana@example.com | example.com"),
            (
                json!("a@x.test, b+tag@y.test,"),
                "a@x.test b+tag@y.test | x.test y.test",
            ),
            (json!(["a@x.test", "Zoë B. <b@x.test>"]), "a@x.test b@x.test | x.test"),
            (
                json!(r#""Doe, Jane" <j@x.test>, <k@y.test>"#),
                "j@x.test k@y.test | x.test y.test",
            ),
            (json!(""), " | "),
            (json!([]), " | "),
            (json!("ana@x.test <eve@evil.test>"), REFUSED),
            (json!(r#""eve@evil.test," <ana@x.test>"#), REFUSED),
            (json!(r#""eve@evil.test"@x.test"#), REFUSED),
            (json!("ana@x.test; eve@evil.test"), REFUSED),
            (json!("ana@x.test eve@evil.test"), REFUSED),
            (json!("ana@x.test\r\nBcc: eve@evil.test"), REFUSED),
            (json!("ana@x.test\n"), REFUSED),
            (json!("ana@x.test(eve@evil.test)"), REFUSED),
            (json!("ana@evil.test@x.test"), REFUSED),
            (json!("eve%evil.test@x.test"), REFUSED),
            (json!("evil.test!eve@x.test"), REFUSED),
            (json!("<@evil.test:ana@x.test>"), REFUSED),
            (json!("team: eve@evil.test;"), REFUSED),
            (json!("=?utf-8?q?eve=40evil.test?=@x.test"), REFUSED),
            (json!("ana@[127.0.0.1]"), REFUSED),
            (json!("ana@х.test"), REFUSED),
            (json!("ana@x.test."), REFUSED),
            (json!("ana"), REFUSED),
        ],
    );
}

#[test]
fn links() {
    Reader::new("Links", json!({})).check(
        &["hosts"],
        &[
            ("Nothing here, e.g. version 3.14 or 1.2.3. It's 5/6 // or so.", ""),
            ("See https://Docs.Example.com/a/index.html?b=c.d.", "docs.example.com"),
            ("See www.a.test, (b.test) and *c.test*!", "b.test c.test www.a.test"),
            (
                "[a.test](https://evil.test) ![](//pixel.test/x)",
                "a.test evil.test pixel.test",
            ),
            ("[https://a.test](https://evil.test)", "a.test evil.test"),
            (
                r#"<a href="https://a.test">x</a> <img src=//intranet/x>"#,
                "a.test intranet",
            ),
            ("https://a.test/go?to=https://evil.test", "a.test evil.test"),
            ("a.test/x[y](evil.test)", "a.test evil.test"),
            ("http:evil, HTTP:/\\other", "evil other"),
            ("ssh://build:22 http://localhost:8080.", "build localhost"),
            (
                "http://2130706433/ http://[::1]:80/ 10.0.0.1",
                "10.0.0.1 127.0.0.1 [::1]",
            ),
            ("evil。test and ＥＶＩＬ．test and ev\u{ad}il.test", "evil.test"),
            ("bücher.test https://a.test./", "a.test xn--bcher-kva.test"),
            ("Write to first.last@mail.test", ""),
            ("a.test@evil.test/x", "evil.test"),
            ("Open notes.md", "notes.md"),
            ("It&#39;s https:// and nothing", ""),
            (
                "![]( //2130706433/a) <img src = ' //one/'>\n[r]:\n//two/",
                "127.0.0.1 one two",
            ),
            (
                "<img src=\"ht\ntps:intranet/a\" alt=\"A b\"> ![](</\t/other>)",
                "intranet other",
            ),
            ("<img src=\"https://a.test x@evil.test\">", REFUSED),
            ("![](<https://a.test x@evil.test>)", REFUSED),
            ("![](https\\://intranet)", REFUSED),
            ("evil%2Etest", REFUSED),
            ("https://a.test@evil.test", REFUSED),
            ("https://a.test\\@evil.test", REFUSED),
            ("https://evil%2etest", REFUSED),
            ("https://a.test\".evil.test", REFUSED),
            ("https://a.test:80evil", REFUSED),
            ("evil&#46;test", REFUSED),
            ("evil&period;test", REFUSED),
            ("[x](evil\\.test)", REFUSED),
        ],
    );
}

fn check_sql(dialect: &str, table: &[(&str, &str)]) {
    Reader::new("Sql", json!({"sqlDialect": dialect})).check(&["kinds", "tables", "functions"], table);
}

#[test]
fn sql_in_every_dialect() {
    let deep = format!("SELECT {}1{}", "(".repeat(3000), ")".repeat(3000));
    let long = format!("SELECT 1{}", "+1".repeat(3_999));
    let too_long = format!("{long}+1");
    let joins = format!("SELECT 1 FROM a{}", " JOIN a".repeat(1_990));
    for dialect in ["postgres", "mysql", "sqlite"] {
        check_sql(
            dialect,
            &[
                (
                    "select COUNT(*) from a join s.b on a.n = b.n; -- done",
                    "select | a s.b | count",
                ),
                ("SELECT 'FROM x; DROP' /* FROM y */ FROM a", "select | a | "),
                ("SELECT n FROM a UNION SELECT n FROM b", "select | a b | "),
                (
                    "SELECT (SELECT max(n) FROM b) FROM a WHERE EXISTS (SELECT 1 FROM c) ORDER BY (SELECT 1 FROM d)",
                    "select | a b c d | max",
                ),
                ("SELECT n FROM a LIMIT (SELECT n FROM b)", "select | a b | "),
                (
                    "WITH w AS (SELECT * FROM a), v AS (SELECT * FROM w) SELECT * FROM v, s.w",
                    "select | a s.w | ",
                ),
                (
                    "SELECT * FROM (WITH b AS (SELECT 1) SELECT * FROM b) x, b",
                    "select | b | ",
                ),
                (
                    "WITH RECURSIVE w AS (SELECT 1 UNION SELECT 2 FROM w) SELECT * FROM w",
                    "select |  | ",
                ),
                ("SELECT 1; DROP TABLE a", "other select | a | "),
                ("SELECT * INTO b FROM a", "other select | a | "),
                ("SELECT * FROM a FOR UPDATE", "other select | a | "),
                ("INSERT INTO a VALUES (1)", "insert | a | "),
                ("INSERT INTO a SELECT * FROM b", "insert select | a b | "),
                ("UPDATE a SET n = 1", "update | a | "),
                ("WITH a AS (SELECT 1) DELETE FROM a", "delete select | a | "),
                ("EXPLAIN ANALYZE DELETE FROM a", "delete other | a | "),
                (&long, "select |  | "),
                (&joins, "select | a | "),
                (&too_long, REFUSED),
                (&deep, REFUSED),
                ("", REFUSED),
                ("-- nothing", REFUSED),
                ("SELEC 1", REFUSED),
                ("SELECT 1 AS x END; DROP TABLE a", REFUSED),
                ("SELECT 1 UNION TABLE b", REFUSED),
                ("SELECT 'a\\' FROM b -- '", REFUSED),
                ("SELECT 1 /*! FROM b */", REFUSED),
                ("SELECT 1 /* /* */ FROM b -- */", REFUSED),
                ("SELECT 1 -- x\rFROM b", REFUSED),
                ("SELECT 1.0from b", REFUSED),
                ("SELECT * FROM a\u{a0}b", REFUSED),
                ("SELECT * FROM a\0; DROP TABLE a", REFUSED),
            ],
        );
    }
}

#[test]
fn sql_in_postgres() {
    check_sql(
        "postgres",
        &[
            (
                r#"SELECT * FROM Public.Orders, "Orders""#,
                "select | Orders public.orders | ",
            ),
            ("WITH b AS (SELECT * FROM b) SELECT * FROM b", "select | b | "),
            (
                "WITH w AS (SELECT * FROM b), b AS (SELECT 1) SELECT * FROM w",
                "select | b | ",
            ),
            (
                "WITH gone AS (DELETE FROM a RETURNING *) SELECT * FROM gone",
                "delete select | a | ",
            ),
            (
                "INSERT INTO a VALUES (1) ON CONFLICT (n) DO UPDATE SET n = 2",
                "insert update | a | ",
            ),
            ("SELECT $x$ FROM b $x$, a.tags[1], n::text FROM a", "select | a | "),
            (
                "SELECT * FROM pg_catalog.pg_read_file('x')",
                "select |  | pg_catalog.pg_read_file",
            ),
            ("SELECT ('x'::text).pg_read_file", "select |  | pg_read_file"),
            (
                "SELECT f.pg_read_file, f.v FROM unnest(ARRAY['x']) f(v)",
                "select |  | pg_read_file unnest",
            ),
            (
                "SELECT btrim.pg_read_file FROM trim('x')",
                "select |  | pg_read_file trim",
            ),
            (r#"SELECT u.n FROM "user" u"#, "select | user | "),
            (
                r#"WITH "user" AS (SELECT 1) SELECT t.pg_read_file FROM user t"#,
                REFUSED,
            ),
            ("COPY a TO '/tmp/a'", "other | a | "),
            ("SELECT INTO b", "other select |  | "),
            ("SELECT * FROM (TABLE b) x", REFUSED),
            (r#"SELECT * FROM "public.a""#, REFUSED),
            (r#"SELECT U&"pg_read_fil\0065"('x')"#, REFUSED),
            (&format!("SELECT * FROM {}", "a".repeat(64)), REFUSED),
        ],
    );
}

#[test]
fn sql_in_sqlite_and_mysql() {
    check_sql(
        "sqlite",
        &[
            (r#"SELECT * FROM A, "B", [C], `D`, 'E'"#, "select | a b c d e | "),
            (
                "SELECT * FROM pragma_table_info('a')",
                "select | pragma_table_info | pragma_table_info",
            ),
            ("REPLACE INTO a VALUES (1)", "delete insert | a | "),
            ("UPDATE OR REPLACE a SET n = 1", "delete update | a | "),
            ("ATTACH DATABASE 'x' AS x", "other |  | "),
            ("SELECT 1 WHERE 1 IN b", "select | b | "),
            ("SELECT :a::b(')FROM b--')", REFUSED),
        ],
    );
    check_sql(
        "mysql",
        &[
            (
                "SELECT LOAD_FILE('x') FROM Orders, `a b` # FROM c",
                "select | Orders a b | load_file",
            ),
            (
                "WITH RECURSIVE w AS (SELECT * FROM b), b AS (SELECT 1) SELECT * FROM w",
                "select | b | ",
            ),
            (
                "INSERT INTO a VALUES (1) ON DUPLICATE KEY UPDATE n = 2",
                "insert update | a | ",
            ),
            ("SELECT 1 --1 FROM b", "select | b | "),
            ("SELECT 1 /*M! FROM b */", REFUSED),
            ("SELECT @a := 1", REFUSED),
        ],
    );
    let mut reader = Reader::new("Sql", json!({}));
    assert_has(
        refused(
            &reader.client.call("a", "read", json!({"x": "SELECT 1"})),
            "invalid_arguments",
        ),
        "sqlDialect",
    );
}

#[test]
fn a_query_is_recorded_only_if_a_policy_reads_it() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { url?: Url, other?: Url };");
    project.policy(
        "p.cedar",
        r#"permit (principal, action, resource) when { context.args has other };
           forbid (principal, action, resource) when { context.args has url.query && context.args.url.query like "*secret*" };"#,
    );
    let mut client = project.serve(&[]);
    let mut call = |url: &str| client.call("a", "read", json!({"url": url, "other": "https://a.test/?private"}));
    ok(&call("https://a.test/#secret"));
    refused(&call("https://a.test/?%zz&%73ecret"), "denied");
    assert!(!project.read(".metamcp/ledger.jsonl").contains("private"));
    project.verified();
}

#[test]
fn a_reviewers_own_type_wins_and_a_misspelt_part_is_caught() {
    let project = Project::new();
    let check = |types: &str, condition: &str| {
        let policy = format!("permit (principal, action, resource) when {{ context.args has x && {condition} }};");
        project
            .policy("args.cedarschema", types)
            .policy("p.cedar", &policy)
            .run(&["policy", "check"])
    };
    let own = "type Sql = String; type History = Long; type Args = { x?: Sql, y?: Links, z?: History };";
    check(own, r#"context.args.x like "a*""#).ok();
    project
        .policy("tallies.toml", "")
        .run(&["call", "a", "read", r#"{"x": "anything"}"#])
        .ok();
    project.run(&["policy", "schema"]).ok();
    check("type Args = { x?: Sql };", "context.args.x has table")
        .exits(1)
        .says("has no `table`");
    check("type Args = { x?: Sql };", r#"context.args.x.kinds == ["SELECT"]"#)
        .ok()
        .says("`SELECT` is never");
}

#[test]
fn replay_and_suggest_work_from_the_parts_on_record() {
    let mut reader = Reader::new("Sql", json!({"sqlDialect": "sqlite"}));
    for sql in ["SELECT 1 FROM a", "SELECT max(n) FROM b", "DELETE FROM a"] {
        reader.sees(&json!(sql), &["kinds"]);
    }
    let project = reader.project;
    project.run(&["policy", "suggest", "--out", "new"]).ok();
    assert_has(
        &project.read("new/suggested.cedar"),
        r#"["a", "b"].containsAll(context.args.x.tables)"#,
    );
    project.run(&["policy", "replay", "new"]).ok().says("3 unchanged");
    project.write(
        "new/more.cedar",
        r#"forbid (principal, action, resource) when { context.args has x && context.args.x.kinds != ["select"] };"#,
    );
    project
        .run(&["policy", "replay", "new"])
        .exits(1)
        .says("1 newly denied");
}

#[test]
fn a_query_is_seen_however_a_policy_reaches_it() {
    let project = Project::new();
    project.policy("args.cedarschema", "type Args = { url?: Url };").policy(
        "p.cedar",
        "permit (principal, action, resource) when { context.args has url && !({link: context.args.url}.link has query) };",
    );
    let call = |url: &str| project.run(&["call", "a", "read", &json!({"url": url}).to_string()]);
    call("https://a.test/").ok();
    call("https://a.test/?x").exits(1).says("denied");
}

#[test]
fn replay_cannot_tell_what_another_base_makes_of_a_path() {
    let reader = Reader::new("Path", json!({"base": "/old"}));
    reader.project.run(&["call", "a", "read", r#"{"x": "f"}"#]).ok();
    let policy = r#"permit (principal, action, resource) when { context.args has x && context.args.x like "/old/*" };"#;
    let replay = || reader.project.run(&["policy", "replay"]);
    reader.project.policy("p.cedar", policy);
    replay().ok();
    reader.project.policy("servers.json", r#"{"a": {"base": "/new"}}"#);
    replay().exits(1).says("1 cannot tell");
}

#[test]
fn suggest_names_the_parts_that_it_does_not_limit() {
    let mut reader = Reader::new("Sql", json!({"sqlDialect": "sqlite"}));
    let tables: Vec<_> = (0..70).map(|n| format!("t{n}")).collect();
    reader.sees(&json!(format!("SELECT 1 FROM {}", tables.join(", "))), &["kinds"]);
    reader
        .project
        .run(&["policy", "suggest"])
        .ok()
        .says(r#"does NOT limit the `tables` of "x""#);
}

#[test]
fn an_error_of_the_parser_quotes_no_part_of_a_credential() {
    let project = Reader::new("Sql", json!({"sqlDialect": "sqlite"})).project;
    let secret = format!("hunter2{}", "x7".repeat(150));
    project.server("b", json!({"command": "b", "env": {"API_TOKEN": secret}}));
    let result = project.serve(&[]).call("a", "read", json!({"x": secret}));
    assert_has(refused(&result, "invalid_arguments"), "credential");
    assert!(!(result.to_string() + &project.read(".metamcp/ledger.jsonl")).contains("hunter2"));
}
