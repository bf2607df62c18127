//! The two exchanges in which a passkey signs: to answer a request, and to sign in. Each gets a challenge, and brings it
//! back signed.

use serde::{Deserialize, Serialize};

use super::sessions::sign_in_message;
use super::state::Console;
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::approval::statement::{Approval, ApproverVerdict, Statement};
use crate::core::approval::webauthn::{self, Assertion, Passkey};
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};

/// What a page needs in order to have a passkey sign `subject`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge<T> {
    subject: T,
    challenge: String,
    rp_id: String,
    credentials: Vec<String>,
}

/// The answer that an approver means to give.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intent {
    id: u64,
    /// The hash of the record whose call the page showed.
    held: Digest,
    approver: String,
    verdict: ApproverVerdict,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    nonce: String,
    assertion: Assertion,
}

impl Console {
    pub(super) async fn statement_to_sign(&self, intent: Intent) -> Result<Challenge<Statement>> {
        let policy = self.policy.current();
        let pending = self.requests.find(intent.id, &policy).await?;
        if pending.held.hash != intent.held {
            return Err(no("this is no longer the request that the page shows").help("reload the page"));
        }
        let name = &intent.approver;
        let approver = policy.approvers.by_name.get(name).ok_or_else(no_passkey)?;
        let facts = approver.facts(name, &pending.requester.principal.name, true);
        self.requests
            .check_may_answer(&pending, &policy, name, intent.verdict, facts)?;
        let statement = pending.statement(name, intent.verdict, intent.note.as_deref())?;
        let message = statement.canonical();
        Challenge::new(statement, message.text(), self.site.passkeys(approver))
    }

    /// Gives the `seq` of the answer's record.
    pub(super) async fn record_answer(&self, approval: Approval) -> Result<u64> {
        self.requests.answer(approval, &self.policy.current()).await
    }

    pub(super) fn sign_in_challenge(&self) -> Result<Challenge<String>> {
        let policy = self.policy.current();
        let approvers = policy.approvers.by_name.values();
        let nonce = self.sessions.new_nonce()?;
        let message = sign_in_message(&nonce);
        Challenge::new(nonce, &message, approvers.flat_map(|it| self.site.passkeys(it)))
    }

    /// Gives the `Set-Cookie` header of the new session.
    pub(super) fn sign_in(&self, SignIn { nonce, assertion }: &SignIn) -> Result<String> {
        let visitor = self
            .sessions
            .identify(nonce, assertion, &self.site, &self.policy.current().approvers);
        let visitor =
            visitor.ok_or_else(|| no("that is no enrolled passkey, or it took too long").help("try again"))?;
        self.sessions.start(visitor)
    }
}

impl<T> Challenge<T> {
    fn new<'a>(subject: T, message: &str, passkeys: impl Iterator<Item = &'a Passkey>) -> Result<Self> {
        let passkeys: Vec<_> = passkeys.collect();
        Ok(Self {
            subject,
            challenge: webauthn::challenge(message),
            rp_id: passkeys.first().ok_or_else(no_passkey)?.rp_id.clone(),
            credentials: passkeys.iter().map(|passkey| passkey.id.clone()).collect(),
        })
    }
}

fn no(message: &str) -> Error {
    Error::new(message).exit_with(ExitStatus::No)
}

fn no_passkey() -> Error {
    no(&format!("{APPROVERS_FILE} has no passkey for this address")).help("enrol one, and have a reviewer add it")
}
