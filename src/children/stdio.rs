//! A local child, spoken to over its standard streams.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::link::{Fault, Link, Request};
use super::process::Process;
use super::sandbox::Sandbox;
use crate::core::error::Result;
use crate::core::limits::KIB;
use crate::limits::TERM_GRACE;
use crate::secrets::Masker;
use crate::wire::{Frame, Frames, Outbox};

/// How much stderr is kept, and how much of that is shown. The rest is there so that a credential is masked whole.
const STDERR_KEPT: usize = 32 * KIB;
const STDERR_SHOWN: usize = 2 * KIB;
/// A line of this many times the message limit is taken never to end.
const ENDLESS: usize = 4;
/// After one sign of the child's end, how long to wait for the others.
const DRAIN_TIME: Duration = Duration::from_millis(250);

pub struct Stdio {
    outbox: Outbox,
    inbox: Arc<Inbox>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Stdio {
    pub fn start(process: Process, sandbox: Option<Arc<Sandbox>>, inbox: Arc<Inbox>, stderr_report: Stderr) -> Self {
        let Process {
            mut tree,
            stdin,
            stdout,
            stderr,
        } = process;
        let (outbox, writing) = Outbox::new(stdin);
        let stop = CancellationToken::new();
        let stopped = CancellationToken::new();
        let link = Self {
            outbox: outbox.clone(),
            inbox: inbox.clone(),
            stop: stop.clone(),
            stopped: stopped.clone(),
        };
        tokio::spawn(async move {
            let _stopped = stopped.drop_guard();
            let tail = Arc::new(Mutex::new(Vec::new()));
            let mut tailing = tokio::spawn(keep_tail(stderr, tail.clone()));
            let mut reading = tokio::spawn(read(stdout, inbox.clone(), outbox));
            // Leaving this drops `writing`, which closes the child's stdin. A cancellation that is queued is written first.
            let stdout_ended = tokio::select! {
                biased;
                _ = writing => false,
                _ = &mut reading => true,
                _ = tree.exit() => false,
                () = stop.cancelled() => false,
            };
            let (status, ..) = tokio::join!(
                timeout(DRAIN_TIME, tree.exit()),
                timeout(DRAIN_TIME, &mut tailing),
                async {
                    // The time for the child's last lines does not run out because a large one is being parsed.
                    if !stdout_ended && timeout(DRAIN_TIME, &mut reading).await.is_err() && inbox.finish_taking().await
                    {
                        let _ = timeout(DRAIN_TIME, &mut reading).await;
                    }
                },
            );
            let status = status
                .ok()
                .flatten()
                .map_or("it closed its stdin or stdout".to_owned(), |status| {
                    format!("it ended with {status}")
                });
            let why = stderr_report.describe(
                status,
                &tail.lock().unwrap_or_else(PoisonError::into_inner),
                stop.is_cancelled(),
            );
            inbox.close(Fault::Lost(why));
            // A sandbox is asked to end in its own way, since no signal to the group reaches into it.
            if let Some(sandbox) = sandbox {
                sandbox.end();
                let _ = timeout(TERM_GRACE, tree.exit()).await;
            }
            tree.end(async { tailing.is_finished() || (&mut tailing).await.is_ok() })
                .await;
            reading.abort();
            tailing.abort();
        });
        link
    }
}

#[async_trait::async_trait]
impl Link for Stdio {
    async fn request(&self, request: Request<'_>) -> Result<(), Fault> {
        self.outbox.wait_for_room().await;
        if self.outbox.push(request.text) {
            request.sent.store(true, Relaxed);
            return Ok(());
        }
        Err(self.inbox.closed().await.clone())
    }

    fn notify(&self, message: String) {
        self.outbox.push(message);
    }

    async fn close(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }
}

async fn read(stdout: ChildStdout, inbox: Arc<Inbox>, outbox: Outbox) {
    let mut frames = Frames::new(stdout);
    // Whether the oversized line that is being dropped has been pinned on its request.
    let mut is_pinned = false;
    while let Some(frame) = frames.next().await {
        match frame {
            // A child that asks and never reads gets no more answers, so that they cannot pile up.
            Frame::Line(line) => {
                if let Some(reply) = inbox.take(line, None).await
                    && outbox.has_room()
                {
                    outbox.push(reply);
                }
            }
            Frame::Overflow { id, multiple: 1 } => {
                is_pinned = id.inspect(|id| inbox.oversized(Some(id.view()))).is_some();
            }
            Frame::Overflow {
                multiple: ENDLESS.., ..
            } => {
                if !is_pinned {
                    inbox.oversized(None);
                }
                return inbox.close(Fault::Lost(
                    "it wrote a line that does not end, and was stopped".to_owned(),
                ));
            }
            Frame::OverflowEnd { id } if !is_pinned => inbox.oversized(id.as_ref().map(|id| id.view())),
            Frame::Overflow { .. } | Frame::OverflowEnd { .. } => {}
        }
        // Lines that are already buffered cost no wait, so a chatty child would otherwise hold the thread.
        tokio::task::consume_budget().await;
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 8 * KIB];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(chunk.get(..length).unwrap_or_default());
        let excess = tail.len().saturating_sub(STDERR_KEPT);
        tail.drain(..excess);
    }
}

/// What becomes of the end of a child's stderr.
pub struct Stderr {
    pub server: String,
    pub masker: Masker,
    /// Whether it goes to the log in place of the callers.
    pub is_for_the_log: bool,
}

impl Stderr {
    /// What the callers are told of a child that ended with `status`, and wrote `tail` last.
    fn describe(&self, status: String, tail: &[u8], was_stopped: bool) -> String {
        let text = String::from_utf8_lossy(tail);
        let masked = self.masker.text_and_patterns(text.trim());
        match masked.get(masked.ceil_char_boundary(masked.len().saturating_sub(STDERR_SHOWN))..) {
            None | Some("") => status,
            Some(_) if self.is_for_the_log && was_stopped => status,
            Some(end) if self.is_for_the_log => {
                tracing::warn!("server `{}`: {status}; its stderr ends:\n{end}", self.server);
                format!("{status}; the gateway's log has its stderr")
            }
            Some(end) => format!("{status}; its stderr ends:\n{end}"),
        }
    }
}
