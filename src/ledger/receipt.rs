//! Making a receipt: the records of one call, each with a proof that it is in a witnessed tree.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::Serialize;

use super::blocks::BlockIndex;
use super::policies::policy_record;
use super::scan::Scan;
use super::store::Store;
use super::story::Story;
use super::tlog::{KeptCheckpoint, Log, StoredTree};
use crate::core::bundle::read::RECEIPT_SCHEMA;
use crate::core::bundle::stream::VALUE_BYTES;
use crate::core::chain::SealedRecord;
use crate::core::content::Content;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::core::limits::MIB;
use crate::core::tlog::proof::{FIRST_LINE, Proof};
use crate::core::tlog::tree::TreeHash;
use crate::core::tlog::trust::Trust;

pub struct ReceiptOptions<'a> {
    pub with_policy: bool,
    pub with_content: bool,
    /// Use only checkpoints that count under this.
    pub trust: Option<&'a Trust>,
}

#[derive(Serialize)]
pub struct Receipt {
    schema: &'static str,
    pub proofs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// The `seq` of the call's last decision.
    #[serde(skip)]
    pub seq: u64,
}

impl Receipt {
    /// Each record is proven in the first checkpoint that held it, which shows how soon it was witnessed.
    pub fn of(store: &dyn Store, seq: u64, options: &ReceiptOptions<'_>) -> Result<Self> {
        let log = Log::open(store)?;
        let tree = log.tree()?;
        let story = Story::find(store, seq)?;
        let decision = &story.decision;
        if decision.says.ends_a_request() && story.held.is_none() {
            let error = Error::new("the call's held record has been pruned");
            return Err(error.help("the bundle that has it is the evidence now"));
        }
        let first_checkpoint = |record: &SealedRecord| {
            log.first_to_hold(record.seq, options.trust)?.ok_or_else(|| {
                Error::new(format!("no quorum has cosigned record {} yet", record.seq)).help("run `metamcp checkpoint`")
            })
        };

        let mut proofs = BTreeMap::new();
        let decisions = story.decisions().map(|it| &it.sealed);
        let answers = story.answers.iter().map(|it| &it.sealed);
        for record in decisions
            .chain(answers)
            .chain(story.outcome.iter().map(|it| &it.sealed))
        {
            proofs.insert(record.seq, prove(&log, &tree, record, &first_checkpoint(record)?)?);
        }
        if options.with_policy {
            // A policy's own first checkpoint may be of a key that has long been retired.
            let checkpoint = first_checkpoint(&decision.sealed)?;
            for record in policy_records(store, &story)? {
                proofs.insert(record.seq, prove(&log, &tree, &record, &checkpoint)?);
            }
        }
        Ok(Self {
            schema: RECEIPT_SCHEMA,
            proofs: proofs.into_values().collect(),
            content: options.with_content.then(|| content_of(&story)).transpose()?,
            seq: decision.sealed.seq,
        })
    }
}

fn prove(log: &Log<'_>, tree: &StoredTree<'_>, record: &SealedRecord, checkpoint: &KeptCheckpoint) -> Result<String> {
    let extra = BASE64.encode(record.json().with("hash", None).text());
    let path = tree.inclusion_proof(record.seq, checkpoint.size)?;
    let path: String = path.iter().map(|hash| hash.to_base64() + "\n").collect();
    let text = format!(
        "{FIRST_LINE}\nextra {extra}\nindex {}\n{path}\n{}",
        record.seq, checkpoint.note
    );
    let proof_and_leaf = Proof::parse(&text).zip(TreeHash::leaf(&record.hash));
    if proof_and_leaf.is_some_and(|(proof, leaf)| proof.is_of(leaf)) {
        Ok(text)
    } else {
        Err(log.contradiction(checkpoint.size))
    }
}

fn policy_records(store: &dyn Store, story: &Story) -> Result<Vec<SealedRecord>> {
    let mut scan = Scan::new(store.read()?);
    let index = BlockIndex::current(store, &mut scan)?;
    let record_of = |policy| {
        let record = policy_record(store, &mut scan, policy, index.policy_seq(policy))?;
        record
            .filter(|record| record.seq < story.decision.sealed.seq)
            .ok_or_else(|| {
                Error::new(format!("no record holds the policy {policy} before the call")).help("pass --no-policy")
            })
    };
    story
        .decisions()
        .filter_map(|it| it.says.policy.as_ref())
        .map(record_of)
        .collect()
}

fn content_of(story: &Story) -> Result<Content> {
    let without_it = |why: String| Error::new(why).help("leave out --with-content");
    let content = story.checked_content()?.ok_or_else(|| match &story.erasure {
        Some(erasure) => without_it(format!(
            "the call's content was erased, in record {}",
            erasure.sealed.seq
        )),
        None => without_it("no content is kept of this call".to_owned()),
    })?;
    if JsonBuf::of(&content).text().len() > VALUE_BYTES {
        return Err(without_it(format!(
            "the call's content is over a receipt's limit of {} MiB",
            VALUE_BYTES / MIB
        )));
    }
    Ok(content)
}
