//! Bubblewrap's command line.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::init;
use super::private::{self, Private};
use crate::children::sandbox::mounts::Access;
use crate::children::sandbox::plan::{OWN_FOLDER, Plan};
use crate::children::sandbox::route::{Route, is_within, real_paths};
use crate::core::error::{Error, Result};

#[rustfmt::skip]
const CONFINEMENT: [&str; 17] = [
    "--unshare-all", "--unshare-user", "--cap-drop", "ALL",
    // In a namespace of its own making, a child could rename what is a mount point here.
    "--disable-userns",
    // Otherwise it could signal the gateway's process group, and type into the user's terminal.
    "--new-session",
    "--as-pid-1", "--hostname", "sandbox", "--dev", "/dev",
    // Root may write the kernel's settings under /proc/sys, even with no capability.
    "--proc", "/proc", "--remount-ro", "/proc",
    "--dir", OWN_FOLDER,
];

/// It passes over one that a sandboxed server could have put on PATH.
pub fn find(writable: &[PathBuf]) -> Result<PathBuf> {
    let writable = real_paths(writable);
    let is_safe = |path: &PathBuf| {
        let route = Route::to(path);
        let is_the_systems = route.end.starts_with("/usr");
        path.is_absolute()
            && (is_the_systems || !is_within(&route.end, &writable))
            && route.link_within(&writable).is_none()
    };
    let found = which::which_all("bwrap").into_iter().flatten().find(is_safe);
    found.ok_or_else(|| {
        Error::new("the sandbox needs bubblewrap, and no `bwrap` is on PATH outside the folders that sandboxes write")
            .help("install the package `bubblewrap`, version 0.8 or later")
    })
}

/// Why no sandbox came about, given what bubblewrap `said`.
pub fn failure(said: &str, cause: &io::Error) -> Error {
    let why = Some(said.trim()).filter(|said| !said.is_empty());
    Error::new(format!(
        "the sandbox could not be built: {}",
        why.map_or_else(|| cause.to_string(), str::to_owned)
    ))
    .help(
        "it needs bubblewrap 0.8 or later, and the right to make user namespaces, which a container or AppArmor may withhold",
    )
}

pub fn command(bubblewrap: &Path, mut plan: Plan, cwd: &Path, private: &Private) -> Result<Command> {
    let cwd = Route::to(cwd).end;
    if !plan.mounts.shows(&cwd) && cwd.parent().is_some() {
        plan.mounts.0.insert(cwd.clone(), Access::Hidden);
    }
    let mut command = Command::new(bubblewrap);
    // The server's variables and arguments go to process 1. Here, `LD_PRELOAD` would act outside the sandbox.
    command.env_clear().current_dir("/").args(CONFINEMENT);
    let init = Path::new(OWN_FOLDER).join("init");
    command.arg("--ro-bind").args([&own_program()?, &init]);
    add_private(&mut command, &mut plan, private)?;
    add_plan(&mut command, &plan, &cwd);
    command.args(["--remount-ro", "/", "--chdir"]).arg(cwd);
    command.arg("--").arg(init).arg(init::FLAG);
    Ok(command)
}

fn own_program() -> Result<PathBuf> {
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    program.ok_or_else(|| Error::new("metamcp's own program has been replaced or removed").help("restart the gateway"))
}

fn add_private(command: &mut Command, plan: &mut Plan, private: &Private) -> Result<()> {
    command.arg("--bind").arg(&private.home).arg(private::HOME);
    command.arg("--bind").arg(&private.temp).arg(private::TEMP);
    for (file, place) in &private.etc {
        if !plan.mounts.0.contains_key(place) && !plan.mounts.shows(place) {
            command.arg("--ro-bind").args([file, place]);
        }
    }
    let temp = Path::new("/tmp");
    if plan.mounts.0.contains_key(temp) {
        return Ok(());
    }
    command.arg("--bind").arg(&private.temp).arg(temp);
    // What is shown of the real /tmp is mounted in a folder that the child has filled, perhaps with links. An empty mount at
    // the first step keeps bubblewrap from following those.
    let below_temp = plan.mounts.0.keys().chain(plan.links.keys());
    let first_steps = below_temp.filter_map(|path| Some(path.strip_prefix(temp).ok()?.iter().next()?.to_owned()));
    for name in first_steps.collect::<BTreeSet<_>>() {
        private.make_way_in_temp(&name)?;
        if !plan.links.contains_key(&temp.join(&name)) {
            plan.mounts.0.entry(temp.join(name)).or_insert(Access::Hidden);
        }
    }
    Ok(())
}

fn add_plan(command: &mut Command, plan: &Plan, cwd: &Path) {
    let mut empty_folders = Vec::new();
    for (path, access) in &plan.mounts.0 {
        match access {
            Access::Read => command.arg("--ro-bind").args([path, path]),
            Access::Write => command.arg("--bind").args([path, path]),
            // No device works on such a mount, so opening this one is refused.
            Access::Hidden if !path.is_dir() => command.args(["--ro-bind", "/dev/null"]).arg(path),
            Access::Hidden => {
                empty_folders.push(path);
                let mut placed = plan.mounts.0.keys().chain(plan.links.keys());
                let is_entered = path == cwd || placed.any(|other| other != path && other.starts_with(path));
                // A folder that can be listed and not entered has files that are refused, and not missing. Git would take
                // missing ones for deleted.
                let mode = if is_entered { "0755" } else { "0444" };
                command.args(["--perms", mode, "--tmpfs"]).arg(path)
            }
        };
    }
    for (link, target) in &plan.links {
        command.arg("--symlink").args([target, link]);
    }
    for folder in empty_folders {
        command.arg("--remount-ro").arg(folder);
    }
}
