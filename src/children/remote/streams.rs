//! The three kinds of event stream: a request's answer, what a server says unasked, and the old transport's one stream.

use std::time::Duration;

use http::HeaderMap;
use tokio::time::{Instant, sleep, timeout};

use super::body::{self, Events, ResumePoint};
use super::link::Http;
use super::mirror;
use super::peer::Outgoing;
use crate::children::link::Fault;

/// The wait before a stream is opened again, if the server names none, and the least and most that it may be.
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How long a stream may go on after its answer before its connection is given up.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// The old transport's first event comes at once. A silent stream is that of a Streamable HTTP server.
const ENDPOINT_LIMIT: Duration = Duration::from_secs(10);

impl Http {
    /// Reads until request `id` is answered. A stream that breaks is picked up again with a GET, never a second POST.
    pub(super) async fn read_answer(&self, id: u64, mut events: Events, resumable: bool) -> Result<(), Fault> {
        let mut bookmark = ResumePoint::default();
        while self.inbox.awaits(id) {
            match events.next("message", &mut bookmark).await {
                Ok(message) => self.deliver(message, Some(id)).await,
                Err(lost @ Fault::Lost(_)) if resumable && bookmark.id.is_some() => {
                    sleep(bookmark.retry.unwrap_or(RETRY).max(SHORTEST_RETRY)).await;
                    let resumed = self.peer.send(&self.resumption(&bookmark)).await;
                    events = resumed
                        .ok()
                        .and_then(|response| Events::of(response).ok())
                        .ok_or(lost)?;
                }
                Err(fault) => return Err(fault),
            }
        }
        tokio::spawn(timeout(DRAIN_LIMIT, events.drain()));
        Ok(())
    }

    fn resumption(&self, bookmark: &ResumePoint) -> Outgoing<'static> {
        let mut headers = self.session_headers();
        if let Some(id) = &bookmark.id {
            headers.insert("last-event-id", id.clone());
        }
        Outgoing::get(headers)
    }

    /// Keeps a stream open, if the server offers one: the answer to `subscription`, or else the session's own.
    pub(super) async fn listen(self, subscription: Option<String>) {
        let mut bookmark = ResumePoint::default();
        let mut pause = RETRY;
        loop {
            let request = match subscription.clone() {
                Some(subscription) => Outgoing::post(mirror::standard("subscriptions/listen"), subscription),
                None => self.resumption(&bookmark),
            };
            let opened = Instant::now();
            match self.peer.send(&request).await.map(Events::of) {
                Ok(Ok(events)) => {
                    self.read_all(events, &mut bookmark).await;
                    // A change may be announced while nobody listens.
                    self.inbox.tools_changed();
                }
                Ok(Err(response)) if !response.status().is_server_error() => return,
                Err(Fault::Unauthorized(_)) => return,
                _ => {}
            }
            pause = if opened.elapsed() > pause {
                RETRY
            } else {
                LONGEST_RETRY.min(pause * 2)
            };
            sleep(bookmark.retry.unwrap_or_default().max(pause)).await;
        }
    }

    /// Opens the old transport's stream, whose first event says where to post. The future reads the rest.
    pub(super) async fn open_old_stream(&self) -> Result<impl Future<Output = ()> + use<>, Fault> {
        let response = self.peer.send(&Outgoing::get(HeaderMap::new())).await?;
        let base = response.url().clone();
        let mut bookmark = ResumePoint::default();
        let not_old = |why: &str| Fault::Lost(format!(r#"{why}; check its `url`, or try "transportType": "http""#));
        let mut events = match Events::of(response) {
            Ok(events) => events,
            Err(response) => return Err(not_old(&body::fault(*response).await.words())),
        };
        let endpoint = timeout(ENDPOINT_LIMIT, events.next("endpoint", &mut bookmark)).await;
        let endpoint = endpoint.map_err(|_| not_old("its stream names no endpoint"))??;
        self.peer.move_to(self.peer.resolve(&base, endpoint.trim())?);
        let link = self.clone();
        Ok(async move {
            let end = link.read_all(events, &mut bookmark).await;
            if let Fault::TooLarge(_) = end {
                link.inbox.oversized(None);
            }
            link.inbox
                .close(Fault::Lost(format!("its event stream ended: {}", end.words())));
        })
    }

    /// Says why the stream ended.
    async fn read_all(&self, mut events: Events, bookmark: &mut ResumePoint) -> Fault {
        loop {
            match events.next("message", bookmark).await {
                Ok(message) => self.deliver(message, None).await,
                Err(fault) => return fault,
            }
        }
    }
}
