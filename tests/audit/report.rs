use serde_json::json;

use super::{awkward_project, busy_project, chained};
use crate::support::{Project, assert_has, shipped};

fn vector(name: &str) -> String {
    shipped(&format!("fixtures/vectors/{name}"))
}

/// Runs `report`, requires `status`, and gives the page.
#[track_caller]
fn page(project: &Project, args: &[&str], status: i32) -> String {
    project
        .run(&[&["report"], args].concat())
        .exits(status)
        .says("Wrote report.html");
    project.read("report.html")
}

fn exported(project: &Project) -> String {
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    page(project, &["b.json"], 0)
}

/// The text of the section under `heading`, with a space for each tag.
#[track_caller]
fn section(page: &str, heading: &str) -> String {
    let markup = page.split_once(heading).unwrap().1.split("<section>").next().unwrap();
    let text = markup
        .split('<')
        .map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    text.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_verdict_and_the_signer_come_first_and_only_a_trusted_key_earns_a_plain_verified() {
    let project = Project::empty();
    let bundle = vector("bundle.json");
    let key = vector("signer.pub.pem");
    let verdict = project.run(&["report", &bundle, "--key", &key, "--json"]).ok().json();
    assert_eq!(
        (&verdict["signature"], &verdict["out"]),
        (&json!("trusted"), &json!("report.html"))
    );
    let top = section(&project.read("report.html"), "<body>");
    let signer = verdict["signer"].as_str().unwrap();
    assert!(top.starts_with(&format!(
        "Evidence report on bundle.json Verified Signed by the trusted key {signer}"
    )));
    assert_has(&top, "6 decisions made again");
    assert_has(&top, "Continuity not checked");
    assert_has(
        &page(&project, &[&bundle], 0),
        "<h1>Verified, but the signer was not checked</h1>",
    );
    assert_has(&exported(&busy_project()), "<h1>Verified, but not signed</h1>");
}

#[test]
fn it_tells_what_happened() {
    let project = busy_project();
    let page = exported(&project);
    assert_has(
        &section(&page, "<body>"),
        "Attempts 8 Allowed 6 Denied 1 Rejected 1 Writes 2 Outcome unknown 1",
    );
    assert_has(&section(&page, "<h2>Calls over time"), "bob 5 ana 3");
    let denials = section(&page, "<h2>Denials by policy");
    assert_has(&denials, "guard-writes last: a/write by ana");
    assert_has(&denials, "unknown_tool last: a/nothing by ana");
    let writes = section(&page, "<h2>Writes");
    assert!(
        writes.contains("bob b/write") && !writes.contains("ana") && !writes.contains("/read"),
        "{writes}"
    );
    assert_has(&writes, "b/plain");
    let unknown = section(&page, "<h2>Unknown outcomes");
    assert!(
        unknown.contains("bob a/write") && !unknown.contains("b/write"),
        "{unknown}"
    );
    let policies = section(&page, "<h2>Policies in force");
    assert_has(&policies, project.records("policy")[0]["digest"].as_str().unwrap());
    assert_has(&policies, "Version 1 7 decisions");
    assert_has(&policies, "@id(&quot;guard-writes&quot;)");
}

#[test]
fn a_later_range_shows_the_policy_that_it_carries_and_its_open_calls() {
    let page = page(
        &Project::empty(),
        &[&vector("bundle-late.json"), "--after", &vector("bundle-early.json")],
        0,
    );
    assert_has(&section(&page, "<body>"), "Continuity continues the earlier bundle");
    assert_has(&section(&page, "<h2>Policies in force"), "read-docs");
    assert_has(
        &section(&page, "<h2>Unknown outcomes"),
        "/srv/docs/open.md&quot;} read-docs open",
    );
}

#[test]
fn a_malformed_manifest_hides_no_record_from_the_page() {
    let project = Project::empty();
    let good = vector("bundle.json");
    let text = std::fs::read_to_string(&good).unwrap();
    project.write(
        "bad.json",
        text.replacen("metamcp.evidence.v1", "metamcp.evidence.v0", 1),
    );
    let attempts = |page: &str| {
        let count = regex::Regex::new(r"Attempts\D+(\d+)").unwrap();
        count.captures(page).unwrap()[1].parse::<u64>().unwrap()
    };
    let all = attempts(&page(&project, &[&good], 0));
    assert!(all > 0);
    assert_eq!(attempts(&page(&project, &["bad.json"], 1)), all);
}

#[test]
fn every_kind_of_failure_exits_1_and_marks_the_whole_page() {
    let project = Project::empty();
    let good = vector("bundle.json");
    let text = std::fs::read_to_string(&good).unwrap();
    project.write("edited.json", text.replace("/srv/private", "/srv/public"));
    project
        .write("cut.json", &text.as_bytes()[..text.len() / 2])
        .write("empty.json", "")
        .write("other/a.cedar", "");
    project.run(&["keygen", "--out", "other.pem"]).ok();
    for (args, problem) in [
        (
            vec![&*vector("bundle-forged-allow.json"), "--key", &vector("signer.pub.pem")],
            "record 3: it says `allow`",
        ),
        (vec!["edited.json"], "record 4: its content does not give its `hash`"),
        (vec!["cut.json"], "cut short"),
        (vec!["empty.json"], "cut short"),
        (vec![&good, "--key", "other.pub.pem"], "is none of the keys given"),
        (vec![&good, "--policies", "other"], "not those of a release"),
        (
            vec![&vector("bundle-early.json"), "--after", &vector("bundle-late.json")],
            "does not continue",
        ),
    ] {
        let page = page(&project, &args, 1);
        assert_has(&page, "<title>Verification FAILED");
        assert_has(&page, "<h1>Verification FAILED</h1>");
        assert_has(&section(&page, "<body>"), problem);
        assert_eq!(
            page.matches("<h2>").count(),
            page.matches(">unverified</span></h2>").count()
        );
        assert!(!page.contains("Verified") && !page.contains("trusted key") && !page.contains(r#"class="made""#));
    }
}

#[test]
fn awkward_names_stay_text_and_the_page_loads_nothing() {
    let project = awkward_project();
    project.run(&["export-evidence", "--out", "b.json"]).ok();
    let good = page(&project, &["b.json"], 0);
    assert_has(&good, "a/&lt;script&gt;alert(1)&lt;/script&gt;");
    assert_has(&good, r"a/&quot; onload=&#39;x&#39; &amp;amp;\u000d\u000a@sum(1)");
    assert_has(&good, "// &lt;/pre&gt;&lt;script&gt;");
    project.write("<b>.json", r#"{"<script>\u001b": 1}"#);
    for page in [good, page(&project, &["<b>.json"], 1)] {
        for markup in [
            "<script", "<img", "<link", "<b>eve", "<b>.json", "href=", "url(", "@import",
        ] {
            assert!(!page.contains(markup), "{markup}");
        }
        assert!(!page.chars().any(|c| c.is_control() && c != '\n' || c == '\u{202e}'));
        assert_has(&page, "default-src 'none'");
    }
}

#[test]
fn a_huge_bundle_gives_a_small_page_that_counts_all_and_says_what_was_cut() {
    let project = Project::empty();
    let records = (0..6000).map(|n| {
        let name = format!("{n}{}", "<".repeat(300));
        let timestamp = format!("{:04}-01-01T00:00:00.000Z", 2000 + n);
        let (tool, decision) = if n % 2 == 0 { ("mcp_discover", "allow") } else { ("mcp_call", "reject") };
        let mut record = json!({"type": "decision", "timestamp": timestamp, "tool": tool, "decision": decision, "server": name, "principal": name});
        if decision == "reject" {
            record["code"] = json!(name);
        }
        record
    });
    let page = exported(project.write(".metamcp/ledger.jsonl", chained(records)));
    assert!(page.len() < 1 << 20, "{}", page.len());
    assert!(page.matches("<g>").count() <= 72);
    assert_has(
        &section(&page, "<body>"),
        "Attempts 6,000 Allowed 3,000 Denied 0 Rejected 3,000",
    );
    assert_has(&section(&page, "<h2>Unknown outcomes"), "Not shown: 2,750 more calls.");
    assert_has(
        &section(&page, "<h2>Denials by policy"),
        "Not shown: 2,900 other rejections.",
    );
}

#[test]
fn long_and_many_policies_are_cut_and_it_says_so() {
    let project = Project::new();
    for version in 0..21 {
        let comment = format!("// {version}\n").repeat(if version == 0 { 80_000 } else { 1 });
        project.policy("a.cedar", &format!("{comment}forbid (principal, action, resource);"));
        project.run(&["call", "a", "read"]).exits(1);
    }
    let page = exported(&project);
    assert!(page.len() < 350_000, "{}", page.len());
    let policies = section(&page, "<h2>Policies in force");
    assert_has(&policies, "This text is cut");
    assert_has(&policies, "Not shown: the policies of 1 more decision.");
}

#[test]
fn recoveries_and_the_originals_bundle_and_an_empty_one_have_a_page() {
    let project = Project::new();
    project.write(".metamcp/ledger.jsonl", "");
    assert_has(&exported(&project), "There are no attempts.");
    project
        .write(".metamcp/ledger.jsonl", "{\"torn")
        .run(&["call", "a", "read"])
        .ok();
    assert_has(&section(&exported(&project), "<h2>Ledger recoveries"), "torn_line");
    let original = page(&project, &[&vector("original-bundle.json")], 0);
    assert_has(&section(&original, "<body>"), "Attempts 2");
    assert!(!original.contains("denied nothing"), "it cannot know that");
}

#[test]
fn a_job_that_cannot_be_done_exits_2_and_overwrites_nothing() {
    let project = Project::empty();
    let bundle = std::fs::read_to_string(vector("bundle.json")).unwrap();
    project.write("b.json", &bundle).write("report.html", "old");
    project
        .run(&["report", "missing.json"])
        .exits(2)
        .says("cannot read missing.json");
    project
        .run(&["report", "b.json", "--key", "b.json"])
        .exits(2)
        .says("not an Ed25519 public key");
    project
        .run(&["report", "b.json", "--out", "./b.json"])
        .exits(2)
        .says("would replace b.json");
    assert_eq!(
        (project.read("b.json"), project.read("report.html")),
        (bundle, "old".to_owned())
    );
}
