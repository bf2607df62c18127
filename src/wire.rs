//! JSON-RPC messages, one to a line, within the stated limits. Clients and children are read alike.

use std::io;
use std::sync::LazyLock;

use regex::Regex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, watch};

use crate::core::json::{Json, JsonBuf};
use crate::core::limits::{KIB, MIB};
use crate::limits::MESSAGE_BYTES;
use crate::workers;

/// How much of the end of an oversized line is kept, to find its id.
const TAIL_BYTES: usize = 512;
const BUFFER_BYTES: usize = 64 * KIB;
/// A line this long gets all the room that it could need, so that it is not copied as it grows. Unused room takes no memory.
const LONG_LINE_BYTES: usize = 2 * MIB;
/// With this much unwritten, an [`Outbox`] has no room.
const BACKLOG_BYTES: usize = 4 * MIB;

pub enum Frame {
    Line(String),
    /// The line has passed the limit, and the rest of it is being dropped. This comes again at each multiple of the
    /// limit, with the count. The id is known if it came before the bulk.
    Overflow {
        id: Option<JsonBuf>,
        multiple: usize,
    },
    /// An oversized line has ended. The id is given if it came after the bulk.
    OverflowEnd {
        id: Option<JsonBuf>,
    },
}

pub struct Frames<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    /// How much of this line has been dropped.
    dropped: usize,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            line: Vec::new(),
            dropped: 0,
        }
    }

    /// `None` at the end of the stream. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            let buffer = self.reader.fill_buf().await.unwrap_or_default();
            if buffer.is_empty() && self.line.is_empty() {
                return None;
            }
            let line_end = memchr::memchr(b'\n', buffer);
            let (part, _) = buffer.split_at(line_end.unwrap_or(buffer.len()));
            let ended = line_end.is_some() || buffer.is_empty();
            workers::step_by_size(self.line.len(), || {
                if (LONG_LINE_BYTES..MESSAGE_BYTES).contains(&self.line.len()) {
                    self.line.reserve_exact(MESSAGE_BYTES + BUFFER_BYTES - self.line.len());
                }
                self.line.extend_from_slice(part);
            });
            let taken = part.len();
            self.reader.consume(taken);

            if self.dropped > 0 || self.line.len() > MESSAGE_BYTES {
                let before = self.dropped / (MESSAGE_BYTES - TAIL_BYTES);
                let id = if self.dropped == 0 {
                    leading_id(&String::from_utf8_lossy(&self.line))
                } else {
                    None
                };
                let excess = self.line.len().saturating_sub(TAIL_BYTES);
                self.line = self.line.split_off(excess);
                self.dropped += excess;
                let multiple = self.dropped / (MESSAGE_BYTES - TAIL_BYTES);
                if multiple > before {
                    return Some(Frame::Overflow { id, multiple });
                }
            }
            if ended {
                self.reader.consume(usize::from(line_end.is_some()));
                let bytes = std::mem::take(&mut self.line);
                let line = workers::step_by_size(bytes.len(), || {
                    String::from_utf8(bytes)
                        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
                });
                return Some(if std::mem::take(&mut self.dropped) > 0 {
                    Frame::OverflowEnd { id: trailing_id(&line) }
                } else {
                    Frame::Line(line)
                });
            }
        }
    }
}

/// The id of a message that cannot be read as a whole, so that whoever waits for it can be told.
pub fn leading_id(message: &str) -> Option<JsonBuf> {
    Json::salvage(message, "id").map(Json::to_buf)
}

/// The TypeScript SDK writes the id last.
fn trailing_id(tail: &str) -> Option<JsonBuf> {
    static LAST_MEMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"[^\\]"id" *: *(-?[0-9]+|"[^"\\]*") *(, *"jsonrpc" *: *"2\.0" *)?\}[ \r]*$"#).ok()
    });
    Json::parse(LAST_MEMBER.as_ref()?.captures(tail)?.get(1)?.as_str())
        .ok()
        .map(Json::to_buf)
}

/// `message` as one line. In valid JSON a line end can only be white space.
pub fn one_line(message: String) -> String {
    if memchr::memchr2(b'\n', b'\r', message.as_bytes()).is_some() {
        message.replace(['\n', '\r'], " ")
    } else {
        message
    }
}

pub fn response(id: Json<'_>, result: &str) -> String {
    [r#"{"jsonrpc":"2.0","id":"#, id.text(), r#","result":"#, result, "}"].concat()
}

pub fn error_response(id: Json<'_>, code: i32, message: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":{}}}}}"#,
        JsonBuf::of(&message).text()
    )
}

/// Messages on their way out. One task writes them, so a caller that gives up never leaves half a line.
#[derive(Clone)]
pub struct Outbox {
    queue: mpsc::UnboundedSender<String>,
    backlog: watch::Sender<usize>,
}

impl Outbox {
    /// The future does the writing. It ends when writing fails, or when every `Outbox` is gone and all is written.
    pub fn new<W: AsyncWrite + Unpin>(mut writer: W) -> (Self, impl Future<Output = io::Result<()>>) {
        let (queue, mut queued) = mpsc::unbounded_channel::<String>();
        let backlog = watch::Sender::new(0);
        let outbox = Self {
            queue,
            backlog: backlog.clone(),
        };
        (outbox, async move {
            while let Some(mut batch) = queued.recv().await {
                while batch.len() < 64 * KIB
                    && let Ok(line) = queued.try_recv()
                {
                    batch.push_str(&line);
                }
                writer.write_all(batch.as_bytes()).await?;
                writer.flush().await?;
                // Somebody can be waiting only if there was no room.
                backlog.send_if_modified(|bytes| std::mem::replace(bytes, *bytes - batch.len()) >= BACKLOG_BYTES);
            }
            Ok(())
        })
    }

    /// Queues `message`, and says whether the stream is still open.
    pub fn push(&self, message: String) -> bool {
        let mut line = one_line(message);
        // Growing in the usual way would double the room of a large message.
        line.reserve_exact(1);
        line.push('\n');
        self.backlog.send_if_modified(|bytes| {
            *bytes += line.len();
            false
        });
        self.queue.send(line).is_ok()
    }

    pub fn has_room(&self) -> bool {
        *self.backlog.borrow() < BACKLOG_BYTES
    }

    /// Back-pressure: waits while the other side is not reading.
    pub async fn wait_for_room(&self) {
        if !self.has_room() {
            let mut backlog = self.backlog.subscribe();
            tokio::select! {
                _ = backlog.wait_for(|bytes| *bytes < BACKLOG_BYTES) => {}
                () = self.queue.closed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lines_arrive_whole_and_in_order_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let message = |_| {
                (0..random.usize(..60))
                    .map(|_| random.choice(['a', 'é', '😀', '"', '\n', '\r']).unwrap())
                    .collect()
            };
            let messages: Vec<String> = (0..10).map(message).collect();
            let (writer, reader) = tokio::io::duplex(random.usize(1..40));
            let (outbox, writing) = Outbox::new(writer);
            assert!(messages.iter().all(|message| outbox.push(message.clone())));
            drop(outbox);
            let writing = tokio::spawn(writing);

            let mut frames = Frames::new(reader);
            for message in &messages {
                let Some(Frame::Line(line)) = frames.next().await else {
                    panic!("{message:?} is missing")
                };
                assert_eq!(line, message.replace(['\n', '\r'], " "));
            }
            assert!(frames.next().await.is_none());
            writing.await.unwrap().unwrap();
        }
    }
}
