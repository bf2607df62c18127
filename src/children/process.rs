//! A child's process and all its descendants, which end together, even if the gateway is killed.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::config::Local;
use crate::core::error::{Error, Result};

pub use self::platform::ProcessTree;

/// How long a child has to clean up, once it has been asked to end.
pub const TERM_GRACE: Duration = Duration::from_secs(1);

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

type Streams = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

#[cfg(unix)]
mod platform {
    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::Child;

    use super::*;

    /// It waits on a pipe that only the gateway holds, so it wakes when the gateway dies, however that happens.
    const WATCHDOG: &str = "trap '' TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";

    /// A process group. The watchdog leads it, which also keeps its id from being reused while we may still signal it.
    pub struct ProcessTree {
        child: Child,
        watchdog: Option<Child>,
        group: Option<Pid>,
    }

    impl ProcessTree {
        pub(super) fn start(mut command: Command) -> std::io::Result<Self> {
            let mut watchdog = Command::new("/bin/sh");
            watchdog
                .args(["-c", WATCHDOG])
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
                .current_dir("/");
            watchdog
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .kill_on_drop(true);
            let watchdog = watchdog
                .spawn()
                .inspect_err(|cause| tracing::warn!("with no /bin/sh ({cause}), children may outlive a killed gateway"))
                .ok();
            let pid = |child: &Child| i32::try_from(child.id()?).ok();
            let leader = watchdog.as_ref().and_then(pid);
            let child = command.process_group(leader.unwrap_or(0)).spawn()?;
            Ok(Self {
                group: leader.or(pid(&child)).and_then(Pid::from_raw),
                child,
                watchdog,
            })
        }

        pub(super) fn streams(&mut self) -> Streams {
            (
                self.child.stdin.take(),
                self.child.stdout.take(),
                self.child.stderr.take(),
            )
        }

        /// Waits for the child itself.
        pub async fn exit(&mut self) -> Option<ExitStatus> {
            self.child.wait().await.ok()
        }

        /// Asks the whole group to end, and then makes it. A wrapper exits before its server does, so the grace also
        /// lasts until the child's output has `closed`.
        pub async fn end(mut self, closed: impl Future) {
            self.signal(Signal::TERM);
            let _ = tokio::time::timeout(TERM_GRACE, async { tokio::join!(self.child.wait(), closed) }).await;
            self.signal(Signal::KILL);
            self.group = None;
            // The child may have left the group.
            let _ = self.child.kill().await;
            if let Some(watchdog) = &mut self.watchdog {
                let _ = watchdog.wait().await;
            }
        }

        fn signal(&self, signal: Signal) {
            let _ = self.group.map(|group| kill_process_group(group, signal));
        }
    }

    impl Drop for ProcessTree {
        fn drop(&mut self) {
            self.signal(Signal::KILL);
        }
    }
}

#[cfg(windows)]
mod platform {
    use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

    use super::*;

    /// A job object. Windows ends it when its last handle closes, so also when the gateway is killed.
    pub struct ProcessTree(Box<dyn ChildWrapper>);

    impl ProcessTree {
        pub(super) fn start(command: Command) -> std::io::Result<Self> {
            CommandWrap::from(command)
                .wrap(KillOnDrop)
                .wrap(JobObject)
                .spawn()
                .map(Self)
        }

        pub(super) fn streams(&mut self) -> Streams {
            (self.0.stdin().take(), self.0.stdout().take(), self.0.stderr().take())
        }

        /// Waits for the child itself.
        pub async fn exit(&mut self) -> Option<ExitStatus> {
            self.0.inner_mut().wait().await.ok()
        }

        pub async fn end(mut self, _closed: impl Future) {
            let _ = Box::into_pin(self.0.kill()).await;
        }
    }
}
