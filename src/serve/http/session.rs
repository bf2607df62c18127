//! What the handshake era needs a session for, with no session kept.
//!
//! `initialize` gives the client an id that no replica stores or checks, and that grants nothing. Its random half tells
//! the client's request 7 from every other client's, so that it can be cancelled. Its other half is the client's name
//! for the ledger, which is self-declared in any case.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use crate::policy::Asker;
use crate::text;

pub const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const CLIENT_BYTES: usize = 128;

pub fn new_id(client: &str) -> Option<HeaderValue> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).ok()?;
    let client = BASE64_URL_SAFE_NO_PAD.encode(&*text::cut(client, CLIENT_BYTES));
    HeaderValue::try_from(format!("{}.{client}", hex::encode(random))).ok()
}

/// The client's name, from the id that it was given.
pub fn client(headers: &HeaderMap) -> Option<String> {
    let (_, client) = super::header(headers, HEADER)?.split_once('.')?;
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(client).ok()?).ok()
}

/// Names one request. The principal is part of it, so even a stolen session id cancels nobody else's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Ticket {
    principal: String,
    session: String,
    request: RequestId,
}

impl Ticket {
    /// `None` with no session id: callers who share a token could not be told apart.
    pub fn new(asker: &Asker, headers: &HeaderMap, request: &RequestId) -> Option<Self> {
        let session = super::header(headers, HEADER).filter(|session| !session.is_empty())?;
        Some(Self { principal: asker.principal.name.clone(), session: session.to_owned(), request: request.clone() })
    }
}

/// The requests that a notification can cancel.
#[derive(Clone, Default)]
pub struct Running(Arc<Mutex<HashMap<Ticket, CancellationToken>>>);

/// A request is [`Running`] until this is dropped.
pub struct Listed(Running, Ticket);

impl Running {
    fn requests(&self) -> MutexGuard<'_, HashMap<Ticket, CancellationToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if that request is already running.
    pub fn list(&self, ticket: Ticket, cancel: &CancellationToken) -> Option<Listed> {
        let mut requests = self.requests();
        let Entry::Vacant(place) = requests.entry(ticket.clone()) else { return None };
        place.insert(cancel.clone());
        Some(Listed(self.clone(), ticket))
    }

    pub fn cancel(&self, ticket: &Ticket) {
        self.requests().get(ticket).inspect(|cancel| cancel.cancel());
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.requests().remove(&self.1);
    }
}
