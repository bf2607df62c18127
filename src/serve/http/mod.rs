//! Serving many clients over Streamable HTTP. Nothing is kept between requests, so any replica can take any request.
//!
//! A request passes [`connection`]'s limits, [`sites`]' checks and [`auth`], in that order, before its body is read;
//! it then waits for its turn, in [`fairness`]. [`routes`] is that path. [`exchange`] then gives it to the handler that stdio uses too.
//!
//! rmcp's own HTTP server is not used. It reads a call into its lossy types, starts a service for each request, and
//! gives the older revisions a way to cancel only by keeping sessions.

mod auth;
mod budget;
pub mod connection;
mod era;
mod exchange;
mod fairness;
pub mod headers;
mod metrics;
pub mod reply;
mod repoll;
mod routes;
mod session;
mod settings;
mod sites;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::auth::Auth;
use self::exchange::Exchanges;
use self::fairness::Callers;
use self::routes::Routes;
use self::sites::Sites;
use crate::core::error::{Error, Result};
use crate::gateway::Gateway;
use crate::policy::Requester;
use crate::secrets::SecretProvider;

pub use self::settings::Settings;

/// How long the replies to cancelled calls get to leave.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct Server {
    listener: TcpListener,
    routes: Arc<Routes>,
    grace: Duration,
    tasks: TaskTracker,
    halt: CancellationToken,
}

impl Server {
    /// Checks the whole set-up, and only then opens the port. `requester` is the caller whom no token names.
    pub fn bind(
        settings: Settings,
        secrets: &dyn SecretProvider,
        gateway: Arc<Gateway>,
        requester: Requester,
    ) -> Result<Self> {
        let auth = Auth::new(secrets, requester)?;
        let address = connection::resolve(&settings.host, settings.port)?;
        let exposed = !address.ip().to_canonical().is_loopback();
        if matches!(auth, Auth::Open(_)) {
            if exposed {
                let error = Error::new(format!(
                    "{} is not loopback, and no authentication is set",
                    settings.host
                ));
                return Err(error.help(auth::HOW_TO_SET));
            }
            tracing::warn!(
                "no authentication, so every program on this machine can call; {}",
                auth::HOW_TO_SET
            );
        }
        let sites = Sites::new(&settings, auth.public_host(), exposed)?;
        let path = routes::checked_path(&settings.path)?;
        let listener = connection::listen(address)?;
        let tasks = TaskTracker::new();
        let halt = CancellationToken::new();
        let exchanges = Exchanges::new(gateway.clone(), settings.timeout, tasks.clone(), halt.clone());
        let routes = Routes {
            gateway,
            path,
            timeout: settings.timeout,
            sites,
            auth,
            callers: Callers::new(),
            exchanges,
            metrics: Default::default(),
        };
        Ok(Self {
            listener,
            routes: Arc::new(routes),
            grace: settings.grace,
            tasks,
            halt,
        })
    }

    /// Where clients connect.
    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "http://{}{}",
            self.listener.local_addr().map_err(Error::new)?,
            self.routes.path
        ))
    }

    /// Serves until `stop` is cancelled. Calls in flight then get their grace, and the rest are cancelled and recorded.
    pub async fn serve(self, stop: CancellationToken) {
        let Self {
            listener,
            routes,
            grace,
            tasks,
            halt,
        } = self;
        stop.run_until_cancelled(connection::accept(listener, &routes, &tasks, &stop))
            .await;
        tasks.close();
        let _ = tokio::time::timeout(grace, tasks.wait()).await;
        halt.cancel();
        let _ = tokio::join!(
            routes.gateway.shut_down(),
            tokio::time::timeout(DRAIN_TIME, tasks.wait())
        );
    }
}
