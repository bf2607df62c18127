//! A scratch folder with a config, in which the real binary runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Client, METAMCP, Ran, Run};

/// The server in `tests/child`. Cargo builds it only when no one test target is named, so this makes sure.
pub fn child_program() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", "--example", "child", "--message-format", "json"]);
        // A profile's folder has its name, except that of `dev`.
        let profile = Path::new(METAMCP).parent().unwrap().file_name().unwrap();
        cargo
            .args(["--profile".as_ref(), profile].iter().filter(|_| profile != "debug"))
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        // Build scripts watch these, so the values that Cargo gave this test would make dependencies stale.
        let given = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for (name, _) in std::env::vars_os().filter(|(name, _)| given(&name.to_string_lossy())) {
            cargo.env_remove(name);
        }
        let built = lines(&cargo.run().ok().stdout);
        built
            .iter()
            .find_map(|message| message["executable"].as_str())
            .unwrap()
            .into()
    });
    &BUILT
}

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

pub struct Project {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Project {
    /// With no files at all.
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    /// With one child, `a`, which has the tools `read`, `write` and `plain`.
    pub fn new() -> Self {
        let project = Self::empty();
        project.child("a", json!({}));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// A file's permission bits.
    #[cfg(unix)]
    pub fn mode(&self, file: impl AsRef<std::path::Path>) -> u32 {
        std::os::unix::fs::MetadataExt::mode(&self.root.join(file).metadata().unwrap()) & 0o777
    }

    #[cfg(unix)]
    pub fn set_mode(&self, file: &str, mode: u32) {
        std::fs::set_permissions(self.path(file), std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    }

    /// Writes a whole file in one step, making its folder if need be.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        let draft = self.path(".draft");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, path).unwrap();
        self
    }

    /// A file's text, or nothing if it does not exist.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Sets a server's entry in `.mcp.json`. `null` removes it.
    pub fn server(&self, name: &str, entry: Value) -> &Self {
        let mut config = serde_json::from_str(&self.read(".mcp.json")).unwrap_or(json!({"mcpServers": {}}));
        config["mcpServers"][name] = entry;
        config["mcpServers"]
            .as_object_mut()
            .unwrap()
            .retain(|_, entry| !entry.is_null());
        self.write(".mcp.json", config.to_string())
    }

    /// The entry that starts the test child as `name`, with `more` members.
    pub fn entry(&self, name: &str, more: Value) -> Value {
        let mut entry = json!({"command": child_program(), "args": [self.path(name)]});
        entry
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().cloned().unwrap());
        entry
    }

    /// Configures the test child as `name`, with `more` members in its entry.
    pub fn child(&self, name: &str, more: Value) -> &Self {
        self.server(name, self.entry(name, more))
    }

    /// Sets the `Script` of the child `name`, which `tests/child/main.rs` describes.
    pub fn script(&self, name: &str, script: Value) -> &Self {
        self.write(&format!("{name}.script"), script.to_string())
    }

    /// Writes a file of the policy folder.
    pub fn policy(&self, name: &str, text: &str) -> &Self {
        self.write(&format!(".metamcp/policies/{name}"), text)
    }

    /// Writes a Method. Unless `spec` says otherwise, it reads and takes any object.
    pub fn method(&self, name: &str, spec: Value) -> &Self {
        self.write(
            &format!(".metamcp/methods/{name}.json"),
            Self::manifest(name, spec).to_string(),
        )
    }

    pub fn manifest(name: &str, spec: Value) -> Value {
        let mut whole = json!({"effects": "read", "inputSchema": {"type": "object"}});
        whole
            .as_object_mut()
            .unwrap()
            .extend(spec.as_object().cloned().unwrap());
        json!({"apiVersion": "metamcp.io/v1alpha1", "kind": "Method", "metadata": {"name": name, "version": "1.0.0"}, "spec": whole})
    }

    /// `program`, to run here, with `home` as the user's folder and no other variable but PATH.
    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&self.root)
            .env_clear()
            .env("HOME", self.path("home"));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// `metamcp`, to run here.
    pub fn command(&self, args: &[&str]) -> Command {
        self.program(METAMCP, args)
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).run()
    }

    /// A client of a new gateway, past `initialize`.
    pub fn serve(&self, flags: &[&str]) -> Client {
        Client::start(&mut self.command(flags))
    }

    /// The messages with `method` that the child `name` has received.
    pub fn received(&self, name: &str, method: &str) -> Vec<Value> {
        lines(&self.read(&format!("{name}.journal")))
            .into_iter()
            .filter(|line| line["method"] == method)
            .collect()
    }

    /// The `params` of each call that the child `name` has received.
    pub fn calls(&self, name: &str) -> Vec<Value> {
        super::column(&self.received(name, "tools/call"), "params")
    }

    /// The process id of each start of the child `name`.
    pub fn starts(&self, name: &str) -> Vec<u32> {
        self.received(name, "start")
            .iter()
            .map(|start| start["pid"].as_u64().unwrap() as u32)
            .collect()
    }

    /// Each file under `folder`, at any depth and in order.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let inside = |path: PathBuf| if path.is_dir() { self.files(path) } else { vec![path] };
        let mut files: Vec<_> = entries.flat_map(|entry| inside(entry.path())).collect();
        files.sort();
        files
    }

    /// The files of the state folder that hold `text`.
    pub fn files_with(&self, text: &str) -> Vec<PathBuf> {
        let holds_it = |path: &PathBuf| self.read(path.to_str().unwrap()).contains(text);
        self.files(".metamcp").into_iter().filter(holds_it).collect()
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        self.files(".metamcp/ledger.jsonl.segments")
    }

    /// Puts a copy of the folder or file `from` in the place of `to`.
    pub fn copy(&self, from: &str, to: &str) {
        self.program("rm", &["-rf", to]).run().ok();
        self.program("cp", &["-a", from, to]).run().ok();
    }

    /// The records of the closed segments and of the open file.
    pub fn ledger(&self) -> Vec<Value> {
        let files = self.segments().into_iter().chain([self.path(".metamcp/ledger.jsonl")]);
        files
            .flat_map(|file| lines(&self.read(file.to_str().unwrap())))
            .collect()
    }

    /// The ledger's records of one type.
    pub fn records(&self, r#type: &str) -> Vec<Value> {
        self.ledger()
            .into_iter()
            .filter(|record| record["type"] == r#type)
            .collect()
    }

    /// Exports the ledger, requires the bundle to verify, and gives the verdict.
    #[track_caller]
    pub fn verified(&self) -> Value {
        self.run(&["export-evidence"]).ok();
        self.run(&["export-evidence", "--verify", "--json"]).ok().json()
    }
}
