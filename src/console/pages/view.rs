//! What a page is made from, for a visitor who may read it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::console::sessions::Visitor;
use crate::console::state::Console;
use crate::core::approval::requests::HeldRequest;
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::ledger::tlog::Log;
use crate::policy::Policy;

pub struct View<'a> {
    pub console: &'a Console,
    pub visitor: &'a Visitor,
    pub policy: Arc<Policy>,
    /// The requests that wait for an approver, oldest first.
    pub waiting: Vec<Arc<HeldRequest>>,
    pub log: Result<Log<'a>>,
    query: HashMap<String, String>,
}

impl<'a> View<'a> {
    pub async fn new(
        console: &'a Console,
        visitor: &'a Visitor,
        policy: Arc<Policy>,
        query: HashMap<String, String>,
    ) -> Result<Self> {
        Ok(Self {
            waiting: console.requests.list().await?,
            log: Log::open(&*console.store),
            console,
            visitor,
            policy,
            query,
        })
    }

    /// A parameter of the URL, which is empty if it is not given.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", |value| value.trim())
    }

    /// An entity tag that changes whenever the page at `path` may have. Other callers' traffic leaves that of the waiting
    /// page alone, since making it reads every call's arguments.
    pub fn stamp(&self, path: &str) -> String {
        let activity = self.console.activity.read();
        let mut state = format!("{} {}", self.policy.snapshot().digest, activity.is_complete);
        for request in &self.waiting {
            state += &format!(
                " {}:{}:{}",
                request.id,
                request.answers.len(),
                activity.get(request.id).is_some()
            );
        }
        if path != "/" {
            state += &format!(" {} {:?}", activity.version, self.console.policy.with_fault().1);
            let latest = self.log.as_ref().ok().and_then(|log| log.head.latest.as_ref());
            state.extend(latest.map(|latest| latest.note.as_str()));
        }
        if path == "/policy" && self.policy.tallies.is_some() {
            // A call stops counting with no new record.
            state += &format!(" {}", time::UtcDateTime::now().unix_timestamp());
        }
        format!("\"{}\"", Digest::of(&[&state]))
    }
}
