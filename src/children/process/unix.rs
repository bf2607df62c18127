//! A child with all its descendants, on Unix.

use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use crate::limits::TERM_GRACE;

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

    pub(super) fn streams(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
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
