//! Each gateway, set up in front of the same echo child.

use serde_json::json;

use crate::peer::{Launch, free_port};
use crate::support::*;

const DIRECT: &str = r#"{"name":"read","arguments":ARGS}"#;

/// A program that `benches/run` has installed.
fn installed(program: &str) -> String {
    format!(
        "{}/{program}",
        std::env::var("PEERS").expect("start this with benches/run")
    )
}

/// A project with a credential to mask, and `count` policies of its own: one reads an argument, and the others are
/// about other tools.
pub fn project(count: usize) -> Project {
    let project = Project::empty();
    project.server(
        "a",
        json!({"command": child_program(), "env": {"API_TOKEN": "a-credential-to-look-for"}}),
    );
    let docs = r#"permit (principal, action, resource in Server::"a") when { context.args has path && context.args.path like "/srv/docs/*" };"#;
    let other = |n| match n % 2 {
        0 => format!(r#"permit (principal in Group::"team{n}", action, resource == Tool::"a/other{n}");"#),
        _ => format!(
            r#"forbid (principal, action == Action::"call", resource) when {{ resource.name == "other{n}" && !context.allowWrites }};"#
        ),
    };
    let policies: Vec<_> = (1..count).map(other).chain([docs.to_owned()]).collect();
    project
        .policy("args.cedarschema", "type Args = { path?: Path };")
        .policy("p.cedar", &policies.join("\n"));
    project
}

pub fn child(project: &Project) -> Launch {
    Launch {
        command: project.program(child_program().to_str().unwrap(), &[]),
        http: None,
        params: DIRECT.to_owned(),
    }
}

pub fn metamcp(project: &Project, tool: &str) -> Launch {
    let params = format!(r#"{{"name":"mcp_call","arguments":{{"server":"a","tool":"{tool}","args":ARGS}}}}"#);
    Launch {
        command: project.command(&["--allow-writes"]),
        http: None,
        params,
    }
}

pub fn metamcp_over_http(project: &Project) -> Launch {
    let mut launch = metamcp(project, "read");
    let port = free_port();
    launch
        .command
        .args(["--transport", "http", "--port", &port.to_string()]);
    Launch {
        http: Some((port, "/mcp")),
        ..launch
    }
}

pub fn mcp_proxy(project: &Project) -> Launch {
    let port = free_port();
    let config = format!(
        "[proxy]\nname = 'peer'\ntool_exposure = 'direct'\nlisten = {{ host = '127.0.0.1', port = {port} }}\n\
         [[backends]]\nname = 'a'\ntransport = 'stdio'\ncommand = '{}'\n\
         [observability]\naudit = false\nlog_level = 'error'\n",
        child_program().display()
    );
    let command = project
        .write("proxy.toml", config)
        .program(&installed("bin/mcp-proxy"), &["--config", "proxy.toml"]);
    Launch {
        command,
        http: Some((port, "/")),
        params: DIRECT.replace("read", "a/read"),
    }
}

pub fn obsigno(project: &Project) -> Launch {
    let policy = r#"permit (principal, action, resource) when { context.arguments.path like "/srv/docs/*" };"#;
    let args = [
        "--policy-backend",
        "cedar",
        "--policy",
        "obsigno.cedar",
        "--",
        child_program().to_str().unwrap(),
    ];
    let command = project
        .write("obsigno.cedar", policy)
        .program(&installed("venv/bin/obsigno-mcp"), &args);
    Launch {
        command,
        http: None,
        params: DIRECT.to_owned(),
    }
}
