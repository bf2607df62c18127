//! Connections: how many there may be, and how long a client may keep one waiting.

use std::convert::Infallible;
use std::io::{self, IoSlice, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::reply::Response;
use super::repoll::repolled;
use crate::core::error::{Error, Result};
use crate::limits::{HTTP_CONNECTIONS, HTTP_HEADER_BYTES, LARGE_BYTES};
use crate::workers;

const BACKLOG: u32 = 1024;
/// After a failed accept, which most likely means that the system is out of something.
const PAUSE: Duration = Duration::from_millis(100);
/// Closing a socket that has unread bytes resets it, and a client that is still sending would never see its refusal.
const LINGER: Duration = Duration::from_secs(2);

/// What answers the requests on a port: the gateway's routes, or the console's.
pub trait Service: Send + Sync + 'static {
    fn answer(&self, request: http::Request<Incoming>, client: SocketAddr) -> impl Future<Output = Response> + Send;
    /// How long a client may idle, or take to send a request or read a reply.
    fn timeout(&self) -> Duration;
    /// Notes that a connection was turned away.
    fn note_overload(&self) {}
}

/// The address that `host` names. IPv4 comes first, since more clients reach `localhost` that way.
pub fn resolve(host: &str, port: u16) -> Result<SocketAddr> {
    let found = (host.trim_matches(['[', ']']), port).to_socket_addrs();
    found
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| {
            Error::new(format!("--host `{host}` is not an address or a known name"))
                .help("write it as in 127.0.0.1 or ::1")
        })
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    bind(address).map_err(|cause| {
        Error::new(format!("cannot listen on {address}: {cause}")).help("choose another --host or --port")
    })
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // This lets a restart take the port at once. On Windows it would let another program take it too.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Takes connections until it is dropped.
pub async fn accept(listener: TcpListener, service: &Arc<impl Service>, tasks: &TaskTracker, stop: &CancellationToken) {
    let limit = connection_limit();
    let places = Arc::new(Semaphore::new(limit));
    loop {
        match (listener.accept().await, places.clone().try_acquire_owned()) {
            (Ok((stream, client)), Ok(place)) => {
                let service = service.clone();
                let stop = stop.child_token();
                tasks.spawn(async move {
                    converse(stream, client, &*service, &stop).await;
                    drop(place);
                });
            }
            (Ok((stream, _)), Err(_)) => {
                service.note_overload();
                let refusal = format!(
                    "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\r\n\
                     The limit of {limit} connections is reached. Nothing was sent.\n"
                );
                let _ = stream
                    .into_std()
                    .and_then(|mut stream| stream.write_all(refusal.as_bytes()));
            }
            (Err(cause), _) => {
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// Clients get at most half of the files that the process may open, so the ledger and the children never go short.
fn connection_limit() -> usize {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let files = getrlimit(Resource::Nofile);
        let wanted = 2 * HTTP_CONNECTIONS as u64;
        if let Some(current) = files.current.filter(|current| *current < wanted) {
            let raised = files.maximum.map_or(wanted, |maximum| maximum.min(wanted));
            let granted = setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(raised),
                    ..files
                },
            );
            return granted.map_or(current, |()| raised) as usize / 2;
        }
    }
    HTTP_CONNECTIONS
}

async fn converse(stream: TcpStream, client: SocketAddr, service: &impl Service, stop: &CancellationToken) {
    let _ = stream.set_nodelay(true);
    let mut socket = TimedStream {
        stream,
        patience: service.timeout(),
        deadline: None,
    };
    {
        let answer = service_fn(|request| async move { Ok::<_, Infallible>(service.answer(request, client).await) });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(service.timeout())
                .max_header_size(HTTP_HEADER_BYTES)
                .max_buf_size(2 * HTTP_HEADER_BYTES)
                .serve_connection(TokioIo::new(&mut socket), answer)
        );
        if stop.run_until_cancelled(repolled(connection.as_mut())).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    let _ = socket.stream.shutdown().await;
    let mut nowhere = tokio::io::sink();
    stop.run_until_cancelled(tokio::time::timeout(
        LINGER,
        tokio::io::copy(&mut socket.stream, &mut nowhere),
    ))
    .await;
}

/// A socket that gives up on a client which does not take its reply. The clock runs from the first write that has to
/// wait until all is written, so reading a byte now and then does not stop it.
struct TimedStream {
    stream: TcpStream,
    patience: Duration,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for TimedStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedStream {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self {
            stream,
            patience,
            deadline,
        } = &mut *self;
        let bytes = parts.iter().map(|part| part.len()).sum();
        let written = workers::step_by_size(bytes, || match parts.iter().find(|part| !part.is_empty()) {
            // The socket would take megabytes in one step.
            Some(first) if bytes > LARGE_BYTES => {
                Pin::new(stream).poll_write(cx, first.get(..LARGE_BYTES).unwrap_or(first))
            }
            _ => Pin::new(stream).poll_write_vectored(cx, parts),
        });
        if written.is_ready() {
            return written;
        }
        ready!(
            deadline
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(*patience)))
                .as_mut()
                .poll(cx)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
