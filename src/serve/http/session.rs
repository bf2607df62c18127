//! What the handshake era needs a session for, with no session kept.
//!
//! `initialize` gives the client an id that no replica stores or checks, and that grants nothing. Its random half tells
//! the client's request 7 from every other client's, so that it can be cancelled. Its other half is the client's name
//! for the ledger, which is self-declared in any case. A mark between the two says that the client can ask its user.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::headers::header;
use crate::children::ClientId;
use crate::core::text;
use crate::policy::Requester;
use crate::random;

pub const HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const CLIENT_BYTES: usize = 128;
const HAS_FORMS: &str = "~forms";

pub fn new_id(client: &str, has_forms: bool) -> Option<HeaderValue> {
    let random = random::id::<16>().ok()?;
    let client = BASE64_URL_SAFE_NO_PAD.encode(&*text::cut(client, CLIENT_BYTES));
    let mark = if has_forms { HAS_FORMS } else { "" };
    HeaderValue::try_from(format!("{random}{mark}.{client}")).ok()
}

/// Whether the client's handshake offered form elicitation.
pub fn has_forms(headers: &HeaderMap) -> bool {
    let halves = header(headers, HEADER).and_then(|id| id.split_once('.'));
    halves.is_some_and(|(random, _)| random.ends_with(HAS_FORMS))
}

/// The client's name, from the id that it was given.
pub fn client(headers: &HeaderMap) -> Option<String> {
    let (_, client) = header(headers, HEADER)?.split_once('.')?;
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(client).ok()?).ok()
}

/// Names one client. The principal is part of it, so a stolen session id gets nobody else's questions.
pub fn client_id(requester: &Requester, headers: &HeaderMap) -> Option<ClientId> {
    Some(format!("{}\n{}", header(headers, HEADER)?, requester.principal.name).into())
}

/// Names one request. The principal is part of it, so even a stolen session id cancels nobody else's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RequestKey {
    principal: String,
    session: String,
    request: RequestId,
}

impl RequestKey {
    /// `None` with no session id: callers who share a token could not be told apart.
    pub fn new(requester: &Requester, headers: &HeaderMap, request: &RequestId) -> Option<Self> {
        let session = header(headers, HEADER).filter(|session| !session.is_empty())?;
        Some(Self {
            principal: requester.principal.name.clone(),
            session: session.to_owned(),
            request: request.clone(),
        })
    }
}

/// The requests that a notification can cancel.
#[derive(Clone, Default)]
pub struct CancellableRequests(Arc<Mutex<HashMap<RequestKey, CancellationToken>>>);

/// A request is [`CancellableRequests`] until this is dropped.
pub struct Registration(CancellableRequests, RequestKey);

impl CancellableRequests {
    fn requests(&self) -> MutexGuard<'_, HashMap<RequestKey, CancellationToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if that request is already running.
    pub fn register(&self, key: RequestKey, cancel: &CancellationToken) -> Option<Registration> {
        let mut requests = self.requests();
        let Entry::Vacant(place) = requests.entry(key.clone()) else {
            return None;
        };
        place.insert(cancel.clone());
        Some(Registration(self.clone(), key))
    }

    pub fn cancel(&self, key: &RequestKey) {
        self.requests().get(key).inspect(|cancel| cancel.cancel());
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.requests().remove(&self.1);
    }
}
