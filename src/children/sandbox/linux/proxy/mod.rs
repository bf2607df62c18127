//! The one way out of a sandbox's network: an HTTP proxy that connects only to what the profile allows.
//!
//! Its listening sockets belong to the sandbox's namespace, so nothing else on the machine can reach it.

mod addresses;
mod head;
mod upstream;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::head::Request;
use self::upstream::Upstream;
use crate::children::sandbox::refused::{Refused, RefusedConnections};
use crate::config::{Domain, Network, Target};
use crate::limits::SANDBOX_CONNECTIONS;

/// For a request's head to arrive, and for a connection to be made.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Proxy {
    network: Network,
    upstream: Upstream,
    refused: Arc<RefusedConnections>,
    places: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the sandbox refuses connections to {0}")]
    Refused(#[from] Refused),
    #[error("the sandbox's proxy could not connect: {0}")]
    Unreachable(#[from] io::Error),
}

/// The allowed ports of the machine's loopback. A database's client knows no proxy, and finds these where it expects them.
pub fn forwarded(network: &Network) -> Vec<SocketAddr> {
    let targets = network.allowed_domains.0.iter().filter_map(Domain::target);
    let addresses = targets.filter_map(|target| target.address());
    addresses.filter(|address| address.ip().is_loopback()).collect()
}

impl Proxy {
    /// `env` is what the entry gives the server, and may name a proxy of the user's.
    pub fn new(network: &Network, env: &BTreeMap<OsString, OsString>, refused: Arc<RefusedConnections>) -> Arc<Self> {
        Arc::new(Self {
            network: network.clone(),
            upstream: Upstream::new(env),
            refused,
            places: Arc::new(Semaphore::new(SANDBOX_CONNECTIONS)),
        })
    }

    /// Serves until the guard is dropped. The first of `listeners` is the proxy's, and the others are [`forwarded`].
    pub fn serve(self: Arc<Self>, listeners: Vec<std::net::TcpListener>) -> io::Result<DropGuard> {
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        for (index, listener) in listeners.into_iter().enumerate() {
            listener.set_nonblocking(true)?;
            let forward_to = (index > 0).then_some(listener.local_addr()?);
            let accepting = self
                .clone()
                .accept(TcpListener::from_std(listener)?, forward_to, stop.clone());
            tokio::spawn(stop.clone().run_until_cancelled_owned(accepting));
        }
        Ok(guard)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, forward_to: Option<SocketAddr>, stop: CancellationToken) {
        loop {
            let Ok((child, _)) = listener.accept().await else {
                // The gateway may be out of descriptors for now.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(place) = self.places.clone().acquire_owned().await else {
                return;
            };
            let proxy = self.clone();
            tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                let _place = place;
                let _ = child.set_nodelay(true);
                match forward_to {
                    Some(address) => proxy.forward(child, address).await,
                    None => proxy.answer(BufReader::new(child)).await,
                }
            }));
        }
    }

    async fn forward(&self, mut child: TcpStream, address: SocketAddr) -> io::Result<()> {
        let mut remote = self.connect(&address.into()).await.map_err(io::Error::other)?;
        tokio::io::copy_bidirectional(&mut child, &mut remote).await.map(drop)
    }

    async fn answer(&self, mut child: BufReader<TcpStream>) -> io::Result<()> {
        let head = timeout(PATIENCE, head::read(&mut child)).await??;
        let Some(Request { target, plain }) = Request::parse(&head) else {
            let why = "the sandbox's proxy takes CONNECT, and requests for a whole http:// URL";
            return child.write_all(head::error("400 Bad Request", why).as_bytes()).await;
        };
        let mut remote = match self.connect(&target).await {
            Ok(remote) => remote,
            Err(failure) => {
                let status = match failure {
                    Failure::Refused(_) => "403 Forbidden",
                    Failure::Unreachable(_) => "502 Bad Gateway",
                };
                return child.write_all(head::error(status, failure).as_bytes()).await;
            }
        };
        match plain {
            Some(head) => remote.write_all(&head).await?,
            None => child.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?,
        }
        tokio::io::copy_bidirectional(&mut child, &mut remote).await.map(drop)
    }

    async fn connect(&self, target: &Target) -> Result<BufReader<TcpStream>, Failure> {
        let connected = timeout(PATIENCE, self.check_and_connect(target)).await;
        let connected = connected.map_err(io::Error::from)?;
        if let Err(Failure::Refused(refused)) = &connected {
            self.refused.add(refused);
        }
        connected
    }

    /// A name is looked up only once it is allowed, since a query can carry data out. The connection goes to the very
    /// addresses that were checked.
    async fn check_and_connect(&self, target: &Target) -> Result<BufReader<TcpStream>, Failure> {
        addresses::check_target(&self.network, target)?;
        let permitted = match addresses::resolve(target).await {
            Ok(found) => Ok(addresses::permitted(&self.network, target, found)?),
            Err(cause) => Err(cause),
        };
        let is_on_this_machine = permitted.iter().flatten().any(|address| address.ip().is_loopback());
        // Behind a company's proxy, outside names may not resolve at all.
        if let Some(upstream) = self.upstream.for_target(target).filter(|_| !is_on_this_machine) {
            return Ok(upstream::tunnel(&upstream, target).await?);
        }
        let remote = TcpStream::connect(permitted?.as_slice()).await?;
        remote.set_nodelay(true)?;
        Ok(BufReader::new(remote))
    }
}
