//! The files without which a server cannot run: the system's, and those of its own program.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::route::{Route, is_within};
use crate::config::Local;

/// Programs, libraries and their public settings. The rest of `/etc` holds secrets that root could read.
#[rustfmt::skip]
pub const SYSTEM: [&str; 23] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types",
    "/etc/fonts", "/etc/gitconfig",
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
    "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem",
];

/// The variables that name the roots of a private CA.
const CERTIFICATE_VARIABLES: [&str; 5] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// What is shown of the folder above a program's `bin`. Its `share` and `etc` are not: `~/.local/share` holds keyrings.
#[rustfmt::skip]
const INSTALLATION: [&str; 7] = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl/cacert.pem", "ssl/cert.pem"];

const SCRIPT_EXTENSIONS: [&str; 7] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh"];
/// A program, its interpreter, and so on.
const MAX_INTERPRETERS: usize = 4;

/// Finds a program's files. A sandbox may have rewritten whatever is `writable`, so the word of a link or a `#!` line in
/// there opens nothing, except a Python or a Node.
pub struct Finder<'a> {
    pub local: &'a Local,
    pub writable: &'a [PathBuf],
    pub found: Vec<Route>,
    pub seen: BTreeSet<(PathBuf, bool)>,
}

impl Finder<'_> {
    pub fn add_server(&mut self, program: &Path) {
        let is_trusted = true;
        self.add_program(program, is_trusted, MAX_INTERPRETERS);
        let first_operand = self.local.args.iter().find(|arg| !arg.starts_with('-'));
        if let Some(script) = first_operand.map(|arg| self.local.cwd.join(arg))
            && SCRIPT_EXTENSIONS
                .iter()
                .any(|it| script.extension() == Some(it.as_ref()))
            && script.is_file()
        {
            self.add(packages_around(&script).unwrap_or(&script));
        }
        for name in CERTIFICATE_VARIABLES {
            if let Some(path) = self.local.env.get(OsStr::new(name)).filter(|path| !path.is_empty()) {
                self.add(&self.local.cwd.join(path));
            }
        }
    }

    fn add(&mut self, path: &Path) {
        let route = Route::to(path);
        if route.is_present() && route.link_within(self.writable).is_none() {
            self.found.push(route);
        }
    }

    fn add_program(&mut self, path: &Path, is_trusted: bool, depth: usize) {
        if !self.seen.insert((path.to_owned(), is_trusted)) {
            return;
        }
        let route = Route::to(path);
        let is_trusted = is_trusted && route.link_within(self.writable).is_none();
        if which::which(&route.end).is_err() || !(is_trusted || is_runtime(&route.end)) {
            return;
        }
        let mut interpreters = self.interpreters_of(&route.end);
        for file in route.links.iter().map(|link| &link.path).chain([&route.end]) {
            interpreters.extend(self.add_installation(file));
        }
        // `uvx` only starts the `uv` beside it.
        interpreters.extend(route.end.ends_with("uvx").then(|| route.end.with_file_name("uv")));
        let is_trusted = is_trusted && !is_within(&route.end, self.writable);
        self.found.push(route);
        if let Some(depth) = depth.checked_sub(1) {
            for interpreter in &interpreters {
                self.add_program(interpreter, is_trusted, depth);
            }
        }
    }

    /// Adds what was installed with `file`. If that is a virtual environment, it gives its Python.
    fn add_installation(&mut self, file: &Path) -> Option<PathBuf> {
        if let Some(packages) = packages_around(file) {
            self.add(packages);
            return None;
        }
        let folder = file.parent()?;
        let prefix = folder.parent()?;
        if folder.ends_with("bin") {
            INSTALLATION.iter().for_each(|part| self.add(&prefix.join(part)));
            return prefix.join("pyvenv.cfg").is_file().then(|| folder.join("python"));
        }
        // pyenv and asdf keep every version beside their shims.
        if folder.ends_with("shims") && ["versions", "installs"].iter().any(|it| prefix.join(it).is_dir()) {
            self.add(prefix);
        }
        None
    }

    /// What the `#!` line of `file` starts.
    fn interpreters_of(&self, file: &Path) -> Vec<PathBuf> {
        let mut head = Vec::new();
        let _ = File::open(file).and_then(|file| file.take(256).read_to_end(&mut head));
        let head = String::from_utf8_lossy(&head);
        let line = head.lines().next().and_then(|line| line.strip_prefix("#!"));
        let mut words = line.unwrap_or_default().split_whitespace();
        let Some(first) = words.next().map(|word| self.local.cwd.join(word)) else {
            return Vec::new();
        };
        let named = words.find(|word| first.ends_with("env") && !word.starts_with('-') && !word.contains('='));
        let search = self.local.env.get(OsStr::new("PATH"));
        let found = named.and_then(|name| which::which_in(name, search, &self.local.cwd).ok());
        [first].into_iter().chain(found).collect()
    }
}

/// The outermost `node_modules` that holds `file`.
fn packages_around(file: &Path) -> Option<&Path> {
    file.ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last()
}

fn is_runtime(program: &Path) -> bool {
    let name = program.file_name().and_then(OsStr::to_str).unwrap_or_default();
    matches!(
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
        "python" | "node"
    )
}
