//! A child's process and all its descendants, which end together, even if the gateway is killed.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::config::Local;
use crate::core::error::{Error, Result};

#[cfg(unix)]
pub use self::unix::ProcessTree;
#[cfg(windows)]
pub use self::windows::ProcessTree;

/// Where the child's program is. On Windows this finds `npx.cmd` for `npx`, through PATHEXT.
pub fn locate(local: &Local) -> Result<PathBuf> {
    if !local.cwd.is_dir() {
        return Err(Error::new(format!("its folder {} does not exist", local.cwd.display())).help("correct `cwd`"));
    }
    which::which_in(&local.command, local.env.get(std::ffi::OsStr::new("PATH")), &local.cwd).map_err(|_| {
        let error = Error::new(format!(
            "the command `{}` was not found, or is not executable",
            local.command
        ));
        error.help(if local.command.contains(' ') {
            "`command` is never split, so put its arguments in `args`"
        } else if local.command.starts_with('~') {
            "no shell expands `~` here, so write ${userHome}"
        } else {
            "install it, or give its full path"
        })
    })
}

/// A child that has been started, and its standard streams.
pub struct Process {
    pub tree: ProcessTree,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Process {
    pub fn unconfined(local: &Local) -> Result<Self> {
        let mut command = Command::new(locate(local)?);
        command
            .args(&local.args)
            .env_clear()
            .envs(&local.env)
            .current_dir(&local.cwd)
            .stdin(Stdio::piped());
        Self::start(command, None)
    }

    /// `stdin` leads to the server, if the stdin of `command` does not.
    pub fn start(mut command: Command, stdin: Option<ChildStdin>) -> Result<Self> {
        let program = PathBuf::from(command.as_std().get_program());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = ProcessTree::start(command).map_err(|cause| Error::io("start", &program, &cause))?;
        let (own_stdin, stdout, stderr) = tree.streams();
        match (stdin.or(own_stdin), stdout, stderr) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok(Self {
                tree,
                stdin,
                stdout,
                stderr,
            }),
            _ => Err(Error::new("its standard streams could not be opened")),
        }
    }
}
