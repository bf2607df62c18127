//! `metamcp demo`: a real gateway process, a real child and a real ledger, in a scratch folder.
//! What it prints under each heading is what came back, and it fails if that is not what the heading says.

mod approver;
mod client;
mod forger;
pub mod server;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use self::approver::DemoApprover;
use self::client::Client;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::files;
use crate::core::output::{Answer, say};
use crate::disk;

const FILES: [(&str, &str); 4] = [
    ("notes/launch.md", "Launch is on Tuesday."),
    ("notes/team.md", "Ana reviews the policies."),
    (
        ".metamcp/policies/notes.cedar",
        include_str!("../../fixtures/demo/notes.cedar"),
    ),
    (
        ".metamcp/methods/first.json",
        include_str!("../../fixtures/demo/first.json"),
    ),
];

pub fn run() -> Result<Answer> {
    let scratch = tempfile::tempdir().map_err(Error::new)?;
    let demo = Demo {
        program: std::env::current_exe().map_err(Error::new)?,
        folder: scratch.path(),
    };
    let config =
        json!({"mcpServers": {"notes": {"command": demo.program.to_string_lossy(), "args": ["demo", "--server"]}}})
            .to_string();
    let approver = DemoApprover::new()?;
    let enrolment = approver.enrolment()?;
    let made = [
        (".mcp.json", &*config),
        (".metamcp/policies/approvers.json", &*enrolment),
    ];
    for (name, text) in FILES.into_iter().chain(made) {
        disk::replace(&demo.folder.join(name), text.as_bytes())?;
    }
    demo.calls()?;
    demo.approval(&approver)?;
    demo.evidence()?;
    Answer::Yes.saying("\nNext: `metamcp add --list` shows servers to put behind the gateway, and `metamcp init` connects your editor.")
}

struct Demo<'a> {
    program: PathBuf,
    folder: &'a Path,
}

impl Demo<'_> {
    fn calls(&self) -> Result<()> {
        let mut client = Client::start(self.command(&[]))?;
        let tools = client.ask("tools/list", json!({}))?;
        let names: Vec<_> = items(&tools, "/tools").map(|tool| text(tool, "/name")).collect();
        step(
            "1. A client sees three tools, whatever is behind them",
            names.len() == 3,
            &names.join(", "),
        )?;

        let found = client.call(
            "mcp_discover",
            json!({"query": "read a note", "server": "notes", "refresh": true}),
        )?;
        let hits: Vec<_> = items(&found, "/structuredContent/tools")
            .map(|hit| format!("{}: {}", text(hit, "/tool"), text(hit, "/description")))
            .collect();
        step(
            "2. A search for \"read a note\" finds only what policy could allow",
            !hits.is_empty() && !hits.concat().contains("write_note"),
            &hits.join("\n"),
        )?;

        let read = client.call(
            "mcp_call",
            json!({"server": "notes", "tool": "read_note", "args": {"name": "launch.md"}}),
        )?;
        let shown = format!(
            "{}\n(decided in ledger record {})",
            text(&read, "/content/0/text"),
            text(&read, "/_meta/io.metamcp~1record/seq")
        );
        step(
            "3. A read is allowed, recorded, and then sent",
            text(&read, "/isError") == "false",
            &shown,
        )?;

        let write = client.call(
            "mcp_call",
            json!({"server": "notes", "tool": "write_note", "args": {"name": "new.md", "text": "hi"}}),
        )?;
        let written = self.folder.join("notes/new.md").exists();
        let shown = format!("{}\n(notes/new.md exists: {written})", text(&write, "/content/0/text"));
        step(
            "4. A write is denied",
            text(&write, "/structuredContent/error/code") == "denied" && !written,
            &shown,
        )?;

        let run = client.call("mcp_run", json!({"method": "notes.first", "input": {}}))?;
        let steps = items(&run, "/structuredContent/trace")
            .map(|step| format!("step {}: {}\n", text(step, "/tool"), text(step, "/status")));
        let shown = steps.collect::<String>() + &text(&run, "/structuredContent/output");
        step(
            "5. A Method makes two calls as one, each decided by itself",
            text(&run, "/structuredContent/status") == "completed",
            &shown,
        )?;
        client.close()
    }

    fn approval(&self, approver: &DemoApprover) -> Result<()> {
        let mut client =
            Client::start(self.command(&["--principal", "agent", "--allow-writes", "--approval-wait", "0"]))?;
        let delete = json!({"server": "notes", "tool": "delete_note", "args": {"name": "team.md"}});
        let exists = || self.folder.join("notes/team.md").exists();
        let held = client.call("mcp_call", delete.clone())?;
        let id = held
            .pointer("/structuredContent/error/approval/id")
            .and_then(Value::as_u64);
        let shown = format!(
            "{}\n(notes/team.md exists: {})",
            text(&held, "/content/0/text"),
            exists()
        );
        step(
            "6. With --allow-writes, a deletion is still held until a person approves it",
            id.is_some() && exists(),
            &shown,
        )?;

        let answer = approver.approve(self.folder, id.unwrap_or_default())?;
        let done = client.call("mcp_call", delete.clone())?;
        let again = text(&client.call("mcp_call", delete)?, "/structuredContent/error/code");
        let shown = format!(
            "{} signs an approval, which is ledger record {answer}.\nThe same call again: {}\nAnd once more: {again}\n(notes/team.md exists: {})",
            approver::NAME,
            text(&done, "/content/0/text"),
            exists()
        );
        step(
            "7. With a signed approval, it runs, and only once",
            !exists() && again == "approval_required",
            &shown,
        )?;
        client.close()
    }

    fn evidence(&self) -> Result<()> {
        self.shell(&["keygen", "--out", "signer.pem"])?;
        let (_, exported) = self.shell(&["export-evidence", "--sign-key", "signer.pem", "--out", "bundle.json"])?;
        let (status, verified) = self.shell(&["verify", "bundle.json", "--key", "signer.pub.pem"])?;
        step(
            "8. An auditor needs only the bundle and a public key",
            status == Some(0),
            &(exported + &verified),
        )?;

        disk::replace(
            &self.folder.join("edited.json"),
            forger::allow_every_denial(&files::read_text(&self.folder.join("bundle.json"))?).as_bytes(),
        )?;
        let (status, shown) = self.shell(&["verify", "edited.json", "--key", "signer.pub.pem"])?;
        step(
            "9. A tampered copy, with the denial changed to `allow`, fails",
            status == Some(1),
            &shown,
        )?;

        let ledger = forger::allow_every_denial(&files::read_text(&self.folder.join(".metamcp/ledger.jsonl"))?);
        disk::replace(&self.folder.join("forged.jsonl"), forger::rechain(&ledger)?.as_bytes())?;
        self.shell(&[
            "export-evidence",
            "--ledger",
            "forged.jsonl",
            "--sign-key",
            "signer.pem",
            "--out",
            "forged.json",
        ])?;
        let (status, shown) = self.shell(&["verify", "forged.json", "--key", "signer.pub.pem"])?;
        step(
            "10. It still fails with every hash made anew and the real key's signature: the decision is run again",
            status == Some(1),
            &shown,
        )
    }

    /// The user's own `METAMCP_*` settings must not reach into the demo.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(self.folder).env_clear();
        command.envs(
            std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"METAMCP_") && name != "PORT"),
        );
        command
    }

    fn shell(&self, args: &[&str]) -> Result<(Option<i32>, String)> {
        let output = self.command(args).output().map_err(Error::new)?;
        Ok((
            output.status.code(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        ))
    }
}

fn step(heading: &str, as_said: bool, shown: &str) -> Result<()> {
    say(&format!("\n{heading}\n   {}", shown.trim_end().replace('\n', "\n   ")))?;
    if as_said {
        Ok(())
    } else {
        Err(Error::new("that is not what should have happened")
            .help("please report it")
            .exit_with(ExitStatus::No))
    }
}

fn text(value: &Value, pointer: &str) -> String {
    value
        .pointer(pointer)
        .map(|found| found.as_str().map_or_else(|| found.to_string(), str::to_owned))
        .unwrap_or_default()
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}
