//! The connections that a sandbox has refused its child. A server seldom says why it could not connect, so the gateway does.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use tokio::time::Instant;

use crate::config::Target;

const REMEMBERED: usize = 8;
/// For each child, so that it cannot flood the log.
const LOGGED: usize = 1_000;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("{0}, which is not in `allowedDomains`")]
    NotAllowed(Target),
    #[error("{0}, which is in `deniedDomains`")]
    Denied(Target),
    #[error("{0}, whose address {1} is private and is not itself in `allowedDomains`")]
    Private(Target, IpAddr),
}

pub struct RefusedConnections {
    server: String,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    latest: VecDeque<(Instant, Refused)>,
    count: usize,
}

impl RefusedConnections {
    pub fn new(server: &str) -> Self {
        Self {
            server: server.to_owned(),
            seen: Mutex::default(),
        }
    }

    pub fn add(&self, refused: &Refused) {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.latest.retain(|(_, earlier)| earlier != refused);
        seen.latest.push_front((Instant::now(), refused.clone()));
        seen.latest.truncate(REMEMBERED);
        seen.count += 1;
        if seen.count <= LOGGED {
            let last = if seen.count == LOGGED {
                "; no more are logged"
            } else {
                ""
            };
            tracing::warn!(
                "server `{}`: its sandbox refused a connection to {refused}{last}",
                self.server
            );
        }
    }

    /// A sentence on those from `time` on, if there are any.
    pub fn since(&self, time: Instant) -> Option<String> {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = seen.latest.iter().rev().filter(|(when, _)| *when >= time);
        let all = recent
            .map(|(_, refused)| refused.to_string())
            .reduce(|all, next| format!("{all}, and to {next}"))?;
        Some(format!(
            "The sandbox of `{}` refused a connection to {all}.",
            self.server
        ))
    }
}
