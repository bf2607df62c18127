//! A child with all its descendants, on Windows.

use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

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

    pub(super) fn streams(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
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
