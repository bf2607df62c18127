//! What a remote server sends back, as one message or as a stream of events, within the limit for one message.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use reqwest::Response;
use sse_stream::{Sse, SseStream};

use crate::children::inbox::Inbox;
use crate::children::link::Fault;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::MIB;
use crate::limits::MESSAGE_BYTES;
use crate::web::{self, BodyError, root_cause};
use crate::workers;

/// An event is measured exactly once it is whole. Until then, this leaves room for its framing and a last chunk.
const UNFINISHED_BYTES: usize = MESSAGE_BYTES + MIB;

pub fn has_type(response: &Response, media_type: &str) -> bool {
    let stated = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    stated.is_some_and(|stated| stated.trim().eq_ignore_ascii_case(media_type))
}

pub async fn text(response: Response) -> Result<String, Fault> {
    web::text(response, MESSAGE_BYTES).await.map_err(|unread| match unread {
        BodyError::TooLarge => Inbox::too_long(),
        BodyError::Cut(cause) => cut(&cause),
    })
}

fn cut(cause: &str) -> Fault {
    Fault::Lost(format!("the reply broke off: {cause}"))
}

/// The fault of a response that holds no answer to the request.
pub async fn fault(response: Response) -> Fault {
    let status = response.status();
    let is_page = has_type(&response, "text/html");
    let text = if is_page {
        String::new()
    } else {
        text(response).await.unwrap_or_default()
    };
    let [id, error] = Json::parse(&text).map_or([None; 2], |message| message.pick(["id", "error"]));
    let words = format!("it answered HTTP {status} {}", text.trim())
        .trim_end()
        .to_owned();
    match error.filter(|error| error.kind() == Kind::Object) {
        Some(error) if status.is_client_error() || id.and_then(Json::present).is_some() => {
            Fault::Refused(error.to_buf())
        }
        _ if status.is_client_error() => Fault::Refused(JsonBuf::of(&words)),
        // A proxy's 502 or 504 says nothing of what the server behind it did.
        _ => Fault::Lost(words),
    }
}

/// Server-sent events.
pub struct Events {
    stream: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// The bytes that have come since the last whole event.
    unfinished: Arc<AtomicUsize>,
}

/// Where a stream that ends can be picked up again, and how long the server wants us to wait first.
#[derive(Default)]
pub struct ResumePoint {
    pub id: Option<HeaderValue>,
    pub retry: Option<Duration>,
}

impl Events {
    /// Gives the response back if it is not a stream.
    pub fn of(response: Response) -> Result<Self, Box<Response>> {
        if !response.status().is_success() || !has_type(&response, "text/event-stream") {
            return Err(Box::new(response));
        }
        let unfinished = Arc::new(AtomicUsize::new(0));
        let counted = unfinished.clone();
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| std::io::Error::other(root_cause(&error)))?;
            match counted.fetch_add(chunk.len(), Relaxed) {
                ..=UNFINISHED_BYTES => Ok(chunk),
                _ => Err(std::io::Error::from(std::io::ErrorKind::FileTooLarge)),
            }
        });
        Ok(Self {
            stream: SseStream::from_bytes_stream(chunks).boxed(),
            unfinished,
        })
    }

    /// The data of the next event called `name`. The end of the stream is a fault, since somebody waits for more.
    pub async fn next(&mut self, name: &str, bookmark: &mut ResumePoint) -> Result<String, Fault> {
        loop {
            // Events that are already buffered cost no wait, so a chatty server would otherwise hold the thread.
            tokio::task::consume_budget().await;
            let next = poll_fn(|context| {
                workers::step_by_size(self.unfinished.load(Relaxed), || self.stream.poll_next_unpin(context))
            });
            let event = match next.await {
                Some(Ok(event)) => event,
                Some(Err(_)) if self.unfinished.load(Relaxed) > UNFINISHED_BYTES => return Err(Inbox::too_long()),
                Some(Err(error)) => return Err(cut(&root_cause(&error))),
                None => return Err(Fault::Lost("it closed its event stream".to_owned())),
            };
            self.unfinished.store(0, Relaxed);
            if let Some(id) = event.id {
                bookmark.id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
            }
            bookmark.retry = event.retry.map(Duration::from_millis).or(bookmark.retry);
            let called = event
                .event
                .as_deref()
                .filter(|called| !called.is_empty())
                .unwrap_or("message");
            match event.data {
                Some(data) if data.len() > MESSAGE_BYTES => return Err(Inbox::too_long()),
                Some(data) if called == name => return Ok(data),
                _ => {}
            }
        }
    }

    /// Reads to the end, which is what returns the connection to the pool.
    pub async fn drain(mut self) {
        while self.next("", &mut ResumePoint::default()).await.is_ok() {}
    }
}
