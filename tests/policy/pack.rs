//! `policy init --pack`. The interop suite tries the pack on the real servers.

use serde_json::json;

use crate::support::*;

#[test]
fn the_pack_fits_a_workspace_with_an_odd_name_and_guards_the_gateways_files_wherever_they_are() {
    let project = Project::empty();
    let workspace = project.path("a \"b* c");
    project.write("a \"b* c/servers.json", r#"{"mcpServers": {}}"#);
    let run = |args: &[&str]| {
        let mut command = project.command(args);
        command
            .args(["--config", "servers.json", "--policies", "rules/live"])
            .current_dir(&workspace)
            .run()
    };
    run(&["policy", "init", "--pack", "coding-agent"])
        .ok()
        .says("Git's history");
    run(&["policy", "check"]).ok();
    run(&["policy", "test"]).ok();
    let sibling = project.path("a \"bX c/a.rs");
    for (path, status) in [
        ("src/a.rs", 0),
        ("rules/live/web.cedar", 1),
        ("servers.json", 1),
        (sibling.to_str().unwrap(), 1),
    ] {
        let args = json!({"path": path}).to_string();
        run(&["policy", "explain", "filesystem", "write_file", &args, "--allow-writes"]).exits(status);
    }
    run(&["policy", "init", "--pack", "coding-agent"])
        .exits(2)
        .says("nothing was written");
}
