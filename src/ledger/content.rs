//! Keeping a call's masked arguments and result outside the chain.
//!
//! What is kept of one call is a few lines of JSON. The first says whose it is, so that it can be erased even if its records
//! have been pruned, or a kill came before they were written. A resumed call shares what is kept of its held record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::store::Store;
use crate::clock;
use crate::core::approval::requests::HeldRequest;
use crate::core::content::{Content, Salt, Salted};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::record::Decision;
use crate::core::timestamp::Timestamp;
use crate::policy::Arguments;
use crate::secrets::Masker;
use crate::workers;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Owner(Owner),
    Args(Salted),
    Result(Salted),
    /// The `seq` of one of its decisions, which has been pruned.
    Pruned(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Owner {
    pub principal: Option<String>,
    pub timestamp: Timestamp,
    /// Of a step, the name of its run's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Digest>,
}

/// All that is kept of one call. Nothing in it has been checked.
#[derive(Default)]
pub struct Kept {
    pub owner: Option<Owner>,
    pub content: Content,
    pub pruned_decisions: Vec<u64>,
}

/// A call's arguments, on their way into a record with salted digests.
pub struct SaltedArguments<'a> {
    store: &'a dyn Store,
    args: &'a Arguments,
    masked: Salted,
}

impl Line {
    /// It starts with a line end, so that it is whole even if the line before is torn.
    fn text(&self) -> String {
        ["\n", JsonBuf::of(self).text()].concat()
    }
}

impl Kept {
    /// `call` is the salted digest of its arguments. A line that is torn or damaged is left out.
    pub fn read(store: &dyn Store, call: &Digest) -> Result<Option<Self>> {
        let Some(text) = store.content().read(call)? else {
            return Ok(None);
        };
        let mut kept = Self::default();
        for line in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match line {
                Line::Owner(owner) => kept.owner = Some(owner),
                Line::Args(args) => kept.content.args = Some(args),
                Line::Result(result) => kept.content.result = Some(result),
                Line::Pruned(seq) => kept.pruned_decisions.push(seq),
            }
        }
        Ok(Some(kept))
    }

    /// The arguments of `decision`, if they are kept and have its digest.
    pub fn arguments_of(store: &dyn Store, decision: &Decision) -> Result<Option<Salted>> {
        let Some(call) = decision.salted_args() else {
            return Ok(None);
        };
        let args = Self::read(store, call)?.and_then(|kept| kept.content.args);
        Ok(args.filter(|args| args.digest() == *call))
    }

    /// Notes that the decision `seq` of `call` is about to be pruned, so that an erasure can still name it.
    pub(super) fn note_pruned(store: &dyn Store, call: &Digest, seq: u64) -> Result<()> {
        store.content().add(call, &Line::Pruned(seq).text())
    }
}

impl<'a> SaltedArguments<'a> {
    pub fn new(store: &'a dyn Store, args: &'a Arguments, masker: &Masker) -> Result<Self> {
        let redact_patterns = true;
        let masked = masker.masked(args.json(), redact_patterns);
        Ok(Self {
            store,
            args,
            masked: with_new_salt(masked.as_ref().map_or(args.json(), JsonBuf::view))?,
        })
    }

    /// Gives `decision` the digests that these arguments have with their own salt.
    pub fn salt(&self, decision: &mut Decision) {
        self.salt_with(self.masked.salt, decision);
    }

    /// Gives it those that they have with the salt of `request`, and says whether that is at hand.
    pub fn salt_as(&self, request: &HeldRequest, decision: &mut Decision) -> bool {
        let held = Kept::arguments_of(self.store, &request.decision).ok().flatten();
        held.map(|held| self.salt_with(held.salt, decision)).is_some()
    }

    fn salt_with(&self, salt: Salt, decision: &mut Decision) {
        decision.salted = true;
        decision.args_digest = Some(salt.digest(&self.masked.json));
        if decision.args_exact.is_some() {
            decision.args_exact = Some(salt.digest(self.args.json().exact_form().text()));
        }
    }

    /// Stores them under their own salt. It comes before their record, so that a failure leaves no call half kept.
    ///
    /// Nothing is stored of a step whose `run` has been erased.
    pub fn keep(&self, principal: Option<&str>, run: Option<&Digest>) -> Result<()> {
        if let Some(run) = run
            && self.store.content().read(run)?.is_none()
        {
            return Ok(());
        }
        let owner = Line::Owner(Owner {
            principal: principal.map(str::to_owned),
            timestamp: clock::now(),
            run: run.cloned(),
        });
        let text = owner.text() + &Line::Args(self.masked.clone()).text();
        self.store.content().keep(&self.masked.digest(), &text)
    }
}

/// Keeps the masked `result` of `call`, unless that has been erased meanwhile, and gives its salted digest.
pub async fn keep_result(store: Arc<dyn Store>, call: Digest, result: JsonBuf) -> Result<Digest> {
    let keep = move |result: JsonBuf| {
        let salted = with_new_salt(result.view())?;
        let digest = salted.digest();
        if let Err(error) = store.content().add(&call, &Line::Result(salted).text()) {
            tracing::error!("a call's result is not kept: {error}");
        }
        Ok(digest)
    };
    workers::run_by_size(result.text().len(), move || keep(result)).await
}

fn with_new_salt(json: Json<'_>) -> Result<Salted> {
    let mut salt = [0; 32];
    getrandom::fill(&mut salt).map_err(|cause| Error::new(format!("cannot get a salt: {cause}")))?;
    Ok(Salted {
        salt: Salt(salt),
        json: json.canonical().json.into_text(),
    })
}
