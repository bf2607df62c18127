//! The web console: the calls that wait, the ledger's activity, and the policy in force.
//!
//! It is a process of its own, which shares only the ledger and the policy folder with the gateways. It holds no key and
//! changes no policy. The one thing that it writes is an answer that an approver's passkey has signed.
//!
//! A request passes the checks of [`site`], and then those of [`sessions`]; [`routes`] is that path.

mod activity;
mod answers;
mod calls;
mod indexer;
mod live_policy;
mod pages;
mod routes;
mod sessions;
mod site;
mod state;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use self::live_policy::LivePolicy;
use self::sessions::Sessions;
use self::site::Site;
use self::state::Console;
use crate::approver::PendingRequests;
use crate::config::Places;
use crate::core::error::{Error, Result};
use crate::ledger::store_of;
use crate::serve::http::connection;

pub struct Settings {
    pub places: Places,
    pub host: String,
    pub port: u16,
    /// Where browsers reach it. By default, that is `localhost`.
    pub url: Option<Url>,
}

pub struct Server {
    listener: TcpListener,
    console: Arc<Console>,
}

impl Server {
    pub fn bind(settings: Settings) -> Result<Self> {
        let Settings {
            places,
            host,
            port,
            url,
        } = settings;
        let policy = LivePolicy::load(places.policies.clone())?;
        let address = connection::resolve(&host, port)?;
        Site::new(url.as_ref(), address)?;
        let listener = connection::listen(address)?;
        // With `--port 0`, the port is known only now.
        let site = Site::new(url.as_ref(), listener.local_addr().map_err(Error::new)?)?;
        let store = store_of(&places);
        let console = Console {
            sessions: Sessions::new(&site)?,
            activity: indexer::start(store.clone())?,
            requests: PendingRequests::new(&places),
            site,
            policy,
            store,
        };
        Ok(Self {
            listener,
            console: Arc::new(console),
        })
    }

    /// On loopback, whoever has this link may read the console.
    pub fn link(&self) -> String {
        match self.console.sessions.link_token() {
            Some(token) => format!("{}/?token={token}", self.console.site.origin),
            None => format!("{}/", self.console.site.origin),
        }
    }

    pub async fn serve(self, stop: CancellationToken) {
        let tasks = TaskTracker::new();
        stop.run_until_cancelled(connection::accept(self.listener, &self.console, &tasks, &stop))
            .await;
    }
}
