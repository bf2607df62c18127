//! `ledger copy`, between files. The interop suite copies to PostgreSQL and back.

use serde_json::json;

use crate::support::*;

const LEDGER: &str = ".metamcp/ledger.jsonl";
const COPY: [&str; 5] = ["ledger", "copy", "--to", "new/ledger", "--json"];

fn call(project: &Project, word: &str) {
    let args = json!({"word": word}).to_string();
    project.run(&["call", "a", "read", &args, "--keep-content"]).ok();
}

#[test]
fn a_second_run_adds_what_is_new_and_erases_what_was_erased() {
    let project = Project::new();
    let copied_content = || {
        String::from_iter(
            project
                .files("new/ledger.content")
                .iter()
                .map(|it| project.read(it.to_str().unwrap())),
        )
    };
    call(&project, "first");
    assert_eq!(project.run(&COPY).ok().json()["records"], 3);
    assert_has(&copied_content(), "first");

    call(&project, "second");
    project.run(&["erase", "--call", "1", "--yes"]).ok();
    assert_eq!(
        [(); 2].map(|()| project.run(&COPY).ok().json()["records"].clone()),
        [4, 0]
    );
    assert_eq!(project.read("new/ledger"), project.read(LEDGER));
    assert!(copied_content().contains("second") && !copied_content().contains("first"));
}

#[test]
fn a_pruned_ledger_is_copied_with_what_its_exports_need() {
    let project = Project::new();
    let mut client = project.serve(&[]);
    ok(&client.call("a", "read", json!({})));
    project.run(&["export-evidence", "--out", "old.json"]).ok();
    project.run(&["ledger", "rotate"]).ok();
    ok(&client.call("a", "read", json!({})));
    let prune = ["ledger", "prune", "--before", "3000-01-01", "--exported", "old.json"];
    project.run(&prune).ok().says("Pruned 1 segment");
    assert_eq!(project.run(&COPY).ok().json()["records"], 2);
    let export = [
        "export-evidence",
        "--ledger",
        "new/ledger",
        "--after",
        "old.json",
        "--out",
        "new.json",
    ];
    project.run(&export).ok();
    project.run(&["verify", "old.json", "new.json"]).ok();
}

#[test]
fn a_target_that_holds_anything_else_is_left_as_it_is() {
    let project = Project::new();
    call(&project, "ours");
    project.run(&["call", "a", "read", "--ledger", "other"]).ok();
    let longer = project.read(LEDGER);
    project
        .write("longer", &longer)
        .run(&["call", "a", "read", "--ledger", "longer"])
        .ok();
    for text in [
        project.read("other"),
        project.read("longer"),
        "Notes\n".to_owned(),
        longer[..50].to_owned(),
    ] {
        project.write("new/ledger", &text).run(&COPY).exits(2);
        assert_eq!(project.read("new/ledger"), text);
    }
}

#[test]
fn a_broken_chain_is_not_copied() {
    let project = Project::new();
    call(&project, "word");
    let whole = project.read(LEDGER);
    project.write(LEDGER, whole.replace(r#""status":"ok""#, r#""status":"failed""#));
    project.run(&COPY).exits(1).says("line 3");
    project.write(LEDGER, whole.split_once('\n').unwrap().1);
    project.run(&COPY).exits(2).says("were cut from it");
    assert_eq!(project.read("new/ledger"), "");
}

#[test]
fn content_that_no_erasure_names_is_never_deleted_from_the_target() {
    let project = Project::new();
    call(&project, "ours");
    project.run(&COPY).ok();
    std::fs::remove_dir_all(project.path(".metamcp/ledger.jsonl.content")).unwrap();
    project.run(&COPY).ok();
    std::fs::remove_file(project.path("new/ledger")).unwrap();
    project.run(&COPY).exits(2).says("kept content of an earlier ledger");
    assert_eq!(project.files("new/ledger.content").len(), 1);
}
