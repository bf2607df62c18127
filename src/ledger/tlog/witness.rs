//! Asking one witness to cosign a checkpoint (c2sp.org/tlog-witness).

use std::time::Duration;

use http::StatusCode;
use time::UtcDateTime;
use url::Url;

use super::signing::signature_line;
use super::tiles::StoredTree;
use crate::core::error::Error;
use crate::core::limits::KIB;
use crate::core::tlog::checkpoint::decimal;
use crate::core::tlog::note::NoteSignature;
use crate::core::tlog::trust::Witness;
use crate::web::{self, BodyError};

/// For all the requests to one witness in a round.
const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES: usize = 64 * KIB;
/// The first request may guess wrongly at the size that the witness holds.
const TRIES: usize = 3;

pub struct Request<'a> {
    pub tree: &'a StoredTree<'a>,
    /// The checkpoint's text, and that text as a note with the log's signature.
    pub text: &'a str,
    pub note: &'a str,
}

pub struct Cosignature {
    /// Its line in the note.
    pub line: String,
    pub time: UtcDateTime,
    /// The size of the tree that the witness had seen before.
    pub old_size: u64,
}

/// Each completes a sentence that starts with the witness's name.
#[derive(Debug, thiserror::Error)]
pub enum WitnessError {
    #[error("has no http or https URL in the trust file")]
    NoUrl,
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("did not answer within {} s", TIMEOUT.as_secs())]
    Slow,
    #[error("does not know this log or its key (HTTP {0}); give its operator the trust file's `log` line")]
    UnknownLog(u16),
    #[error("answered with HTTP {0}")]
    Status(u16),
    #[error("gave an answer that the protocol does not have")]
    Nonsense,
    #[error("gave no good cosignature by its key in the trust file")]
    NoCosignature,
    #[error("was not asked, because {0}")]
    NoProof(Error),
    #[error("has cosigned {0} records of this origin, which is more than the ledger has, so that was cut or replaced")]
    Cut(u64),
    #[error("has cosigned other records under this origin, so the ledger was rewritten, or is a second one")]
    Fork,
}

impl WitnessError {
    pub fn is_a_contradiction(&self) -> bool {
        matches!(self, Self::Cut(_) | Self::Fork)
    }
}

impl Request<'_> {
    /// `old_size` is that of the tree which `witness` is thought to have seen last.
    pub async fn send(&self, witness: &Witness, old_size: u64) -> Result<Cosignature, WitnessError> {
        let exchange = tokio::time::timeout(TIMEOUT, self.exchange(witness, old_size));
        exchange.await.unwrap_or(Err(WitnessError::Slow))
    }

    async fn exchange(&self, witness: &Witness, mut old_size: u64) -> Result<Cosignature, WitnessError> {
        let url = endpoint(witness).ok_or(WitnessError::NoUrl)?;
        for _ in 0..TRIES {
            let (status, reply) = post(&url, self.body(old_size)?).await?;
            old_size = match status {
                StatusCode::OK => return self.cosignature_in(&reply, witness, old_size),
                StatusCode::CONFLICT => self.size_to_retry_from(reply.trim(), old_size)?,
                StatusCode::UNPROCESSABLE_ENTITY => return Err(WitnessError::Fork),
                StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => return Err(WitnessError::UnknownLog(status.as_u16())),
                _ => return Err(WitnessError::Status(status.as_u16())),
            };
        }
        Err(WitnessError::Nonsense)
    }

    fn body(&self, old_size: u64) -> Result<String, WitnessError> {
        let proof = self.tree.consistency_proof(old_size).map_err(WitnessError::NoProof)?;
        let proof: String = proof.iter().map(|hash| hash.to_base64() + "\n").collect();
        Ok(format!("old {old_size}\n{proof}\n{}", self.note))
    }

    /// A conflict gives the size that the witness holds. Some witnesses tell of a fork with one that gives no new size.
    fn size_to_retry_from(&self, reply: &str, old_size: u64) -> Result<u64, WitnessError> {
        match decimal(reply) {
            Some(size) if size > self.tree.size() => Err(WitnessError::Cut(size)),
            Some(size) if size != old_size => Ok(size),
            None if !reply.is_empty() => Err(WitnessError::Nonsense),
            _ => Err(WitnessError::Fork),
        }
    }

    /// Nothing of a reply is kept but one cosignature that has been checked.
    fn cosignature_in(&self, reply: &str, witness: &Witness, old_size: u64) -> Result<Cosignature, WitnessError> {
        let key = &witness.key;
        let checked = |signature: NoteSignature<'_>| {
            Some(Cosignature {
                time: key.cosigned_at(self.text, &signature.bytes)?,
                line: signature_line(key, &signature.bytes),
                old_size,
            })
        };
        let mut signatures = reply.lines().filter_map(NoteSignature::parse);
        let own = signatures.find(|it| it.name == key.name && it.key_id == key.id);
        own.and_then(checked).ok_or(WitnessError::NoCosignature)
    }
}

fn endpoint(witness: &Witness) -> Option<Url> {
    let mut url = web::parse_url(witness.url.as_ref()?)?;
    url.path_segments_mut().ok()?.pop_if_empty().push("add-checkpoint");
    Some(url)
}

/// No error quotes the URL, which may hold a credential.
async fn post(url: &Url, body: String) -> Result<(StatusCode, String), WitnessError> {
    let unreachable = |error: reqwest::Error| WitnessError::Unreachable(web::root_cause(&error.without_url()));
    let client = web::client_for(url).build().map_err(unreachable)?;
    let response = client.post(url.clone()).body(body).send().await.map_err(unreachable)?;
    let status = response.status();
    match web::text(response, REPLY_BYTES).await {
        Ok(reply) => Ok((status, reply)),
        Err(BodyError::TooLarge) => Err(WitnessError::Nonsense),
        Err(BodyError::Cut(cause)) => Err(WitnessError::Unreachable(cause)),
    }
}
