//! Who may read the console. A session grants no more than that: each answer needs a signature of its own.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::COOKIE;

use super::site::Site;
use crate::core::approval::approvers::Approvers;
use crate::core::approval::webauthn::{Assertion, Passkey};
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::random;

const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const CHALLENGE_LIFETIME: Duration = Duration::from_secs(300);
/// Past this many, the oldest is forgotten.
const MAX_TICKETS: usize = 4096;

pub struct Sessions {
    /// What the printed link holds. There is none beyond loopback.
    link_token: Option<String>,
    cookie_name: String,
    is_https: bool,
    sessions: Tickets<Visitor>,
    challenges: Tickets<()>,
}

#[derive(Clone)]
pub enum Visitor {
    WithLink,
    Approver { name: String, passkey: Box<Passkey> },
}

/// Random values that have been given out. Only their digests are kept, so comparing them tells an attacker nothing.
struct Tickets<T>(Mutex<VecDeque<(Digest, Instant, T)>>);

impl Sessions {
    pub fn new(site: &Site) -> Result<Self> {
        Ok(Self {
            link_token: site.is_local.then(random_token).transpose()?,
            cookie_name: site.cookie_name(),
            is_https: site.is_https,
            sessions: Tickets(Mutex::default()),
            challenges: Tickets(Mutex::default()),
        })
    }

    pub fn link_token(&self) -> Option<&str> {
        self.link_token.as_deref()
    }

    pub fn is_link_token(&self, token: &str) -> bool {
        self.link_token()
            .is_some_and(|ours| Digest::of(&[ours]) == Digest::of(&[token]))
    }

    /// Starts a session, and gives its `Set-Cookie` header. It is `Lax`, so that a link in a chat opens a request.
    pub fn start(&self, visitor: Visitor) -> Result<String> {
        let token = self.sessions.issue(visitor, SESSION_LIFETIME)?;
        let secure = if self.is_https { "; Secure" } else { "" };
        Ok(format!(
            "{}={token}; Path=/; HttpOnly; SameSite=Lax{secure}",
            self.cookie_name
        ))
    }

    /// An approver's session ends when their passkey is taken out of `approvers`.
    pub fn visitor(&self, headers: &HeaderMap, approvers: &Approvers) -> Option<Visitor> {
        let visitor = self.tokens(headers).find_map(|token| self.sessions.get(token))?;
        let is_current = match &visitor {
            Visitor::WithLink => true,
            Visitor::Approver { name, passkey } => approvers
                .by_name
                .get(name)
                .is_some_and(|approver| approver.passkeys.contains(passkey)),
        };
        is_current.then_some(visitor)
    }

    pub fn end(&self, headers: &HeaderMap) {
        for token in self.tokens(headers) {
            self.sessions.take(token);
        }
    }

    /// A value that serves for one sign-in.
    pub fn new_nonce(&self) -> Result<String> {
        self.challenges.issue((), CHALLENGE_LIFETIME)
    }

    /// The approver whose passkey has signed the [`sign_in_message`] of `nonce`.
    pub fn identify(&self, nonce: &str, assertion: &Assertion, site: &Site, approvers: &Approvers) -> Option<Visitor> {
        self.challenges.take(nonce)?;
        let message = sign_in_message(nonce);
        approvers.by_name.iter().find_map(|(name, approver)| {
            let passkey = site
                .passkeys(approver)
                .find(|passkey| passkey.has_signed(&message, assertion))?;
            Some(Visitor::Approver {
                name: name.clone(),
                passkey: Box::new(passkey.clone()),
            })
        })
    }

    fn tokens<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a str> {
        let lines = headers
            .get_all(COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok());
        let cookies = lines.flat_map(|line| line.split(';'));
        cookies.filter_map(|cookie| cookie.trim().strip_prefix(&self.cookie_name)?.strip_prefix('='))
    }
}

/// It is no JSON, so its signature can never pass for that of a statement.
pub fn sign_in_message(nonce: &str) -> String {
    format!("Sign in to the metamcp console: {nonce}")
}

impl<T: Clone> Tickets<T> {
    fn issue(&self, value: T, lifetime: Duration) -> Result<String> {
        let token = random_token()?;
        let mut tickets = self.current();
        if tickets.len() == MAX_TICKETS {
            tickets.pop_front();
        }
        tickets.push_back((Digest::of(&[&token]), Instant::now() + lifetime, value));
        Ok(token)
    }

    fn get(&self, token: &str) -> Option<T> {
        let digest = Digest::of(&[token]);
        let tickets = self.current();
        tickets
            .iter()
            .find(|(known, ..)| *known == digest)
            .map(|(.., value)| value.clone())
    }

    fn take(&self, token: &str) -> Option<T> {
        let digest = Digest::of(&[token]);
        let mut tickets = self.current();
        let index = tickets.iter().position(|(known, ..)| *known == digest)?;
        tickets.remove(index).map(|(.., value)| value)
    }

    fn current(&self) -> MutexGuard<'_, VecDeque<(Digest, Instant, T)>> {
        let mut tickets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        tickets.retain(|(_, expires, _)| now < *expires);
        tickets
    }
}

fn random_token() -> Result<String> {
    random::id::<24>()
}
