//! What users stored with each release, under `fixtures/stored`, opens whole. Those files are never edited.

use super::verdict;
use crate::support::*;

#[test]
fn what_each_release_stored_still_opens() {
    let releases: Vec<_> = std::fs::read_dir(shipped("fixtures/stored"))
        .unwrap()
        .flatten()
        .collect();
    assert!(
        releases
            .iter()
            .any(|release| release.file_name() == env!("CARGO_PKG_VERSION"))
    );
    for release in releases {
        let project = Project::new();
        let stored = |name| release.path().join(name).into_os_string().into_string().unwrap();
        let [bundle, key, policies, methods] = ["bundle.json", "signer.pub.pem", "policies", "methods"].map(stored);
        assert_eq!(
            verdict(&project, &[&bundle, "--key", &key, "--policies", &policies])["replayed"],
            4
        );
        project.run(&["policy", "test", &policies]).ok();

        project.write(".metamcp/ledger.jsonl", std::fs::read(stored("ledger.jsonl")).unwrap());
        let run = [
            "run",
            "docs.read",
            r#"{"path":"/srv/docs/c"}"#,
            "--group=staff",
            "--scope=docs",
        ];
        project
            .command(&run)
            .args(["--policies", &policies, "--methods", &methods])
            .run()
            .ok();
        project.run(&["log"]).ok().says("guard-writes");
        project
            .run(&["export-evidence", "--out", "next.json", "--after", &bundle])
            .ok();
        assert_eq!(
            verdict(&project, &["next.json", "--after", &bundle, "--policies", &policies])["ok"],
            true
        );
    }
}
