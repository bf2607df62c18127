//! Sending spans to an OpenTelemetry collector, as OTLP over HTTP with JSON.
//!
//! Spans are not evidence. Each is sent at most once, and a collector that is slow or away never holds up a call.

mod collector;
mod span;

use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::collector::Collector;
pub use self::span::{Span, SpanKind, Value};
use crate::core::error::{Error, Result};
use crate::secrets::Masker;
use crate::web::{self, root_cause};

/// Past so many unsent spans, new ones are dropped.
const BACKLOG: usize = 8_192;
const BATCH_SPANS: usize = 512;
/// How long a span waits for others to be sent with.
const BATCH_DELAY: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a gateway that is ending waits for the last spans.
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct Exporter {
    sender: Arc<Sender>,
    /// It is made with its task, at the first span.
    queue: OnceLock<mpsc::Sender<Span>>,
    task: TaskTracker,
    overflow_warning: Once,
}

struct Sender {
    collector: Collector,
    client: reqwest::Client,
    ending: CancellationToken,
}

impl Exporter {
    pub fn from_environment(masker: &Masker) -> Result<Self> {
        let collector = Collector::from_environment(masker)?;
        let client = web::with_roots_for(&collector.url, web::client_for(&collector.url));
        let client = client.timeout(TIMEOUT).build();
        let sender = Sender {
            client: client.map_err(|error| Error::new(format!("cannot set up TLS: {}", root_cause(&error))))?,
            collector,
            ending: CancellationToken::new(),
        };
        Ok(Self {
            sender: Arc::new(sender),
            queue: OnceLock::new(),
            task: TaskTracker::new(),
            overflow_warning: Once::new(),
        })
    }

    pub fn export(&self, span: Span) {
        let queue = self.queue.get_or_init(|| {
            let (queue, spans) = mpsc::channel(BACKLOG);
            self.task.spawn(self.sender.clone().keep_sending(spans));
            queue
        });
        if queue.try_send(span).is_err() {
            let warn = || tracing::warn!("the collector takes spans too slowly, so some are dropped");
            self.overflow_warning.call_once(warn);
        }
    }

    pub async fn finish(&self) {
        self.sender.ending.cancel();
        self.task.close();
        let _ = tokio::time::timeout(LAST_WAIT, self.task.wait()).await;
    }
}

impl Sender {
    async fn keep_sending(self: Arc<Self>, mut spans: mpsc::Receiver<Span>) {
        let mut is_failing = false;
        loop {
            let first = tokio::select! {
                biased;
                Some(span) = spans.recv() => span,
                () = self.ending.cancelled() => return,
            };
            if spans.len() < BATCH_SPANS {
                self.ending.run_until_cancelled(tokio::time::sleep(BATCH_DELAY)).await;
            }
            let others = std::iter::from_fn(|| spans.try_recv().ok());
            let batch: Vec<_> = std::iter::once(first).chain(others).take(BATCH_SPANS).collect();
            let failure = self.send(&batch).await.err();
            let was_failing = std::mem::replace(&mut is_failing, failure.is_some());
            if let Some(error) = failure.filter(|_| !was_failing) {
                let cause = root_cause(&error.without_url());
                tracing::warn!("spans are dropped until the collector takes them again: {cause}");
            }
        }
    }

    async fn send(&self, spans: &[Span]) -> reqwest::Result<()> {
        let Collector { url, headers, resource } = &self.collector;
        let request = self.client.post(url.clone()).headers(headers.clone());
        let response = request.json(&span::request(resource, spans)).send().await?;
        response.error_for_status().map(drop)
    }
}
