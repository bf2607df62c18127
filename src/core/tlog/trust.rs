//! Whom an auditor trusts: the logs, the witnesses, and the quorum that a checkpoint needs.

use time::UtcDateTime;

use super::checkpoint::Checkpoint;
use super::note::NoteKey;
use crate::core::text::cut;

pub struct Trust {
    pub logs: Vec<NoteKey>,
    /// The witnesses and the groups. A group comes after its members.
    pub members: Vec<Member>,
    /// The place of one of those, or `None` if the file asks for no witness.
    pub quorum: Option<usize>,
}

pub enum Member {
    Witness(Box<Witness>),
    Group { threshold: usize, members: Vec<usize> },
}

pub struct Witness {
    /// Its name in this file.
    pub name: String,
    pub key: NoteKey,
    #[allow(dead_code, reason = "only `checkpoint` talks to a witness")]
    pub url: Option<String>,
}

/// What the signatures on a checkpoint of a trusted log show.
pub struct Cosigned<'a> {
    /// The name of each witness that has cosigned it, and when.
    pub witnesses: Vec<(&'a str, Span)>,
    /// `None` if those are no quorum.
    pub quorum: Option<Quorum>,
}

#[derive(Clone, Copy)]
pub enum Quorum {
    NotAskedFor,
    Reached(Span),
}

/// When a witness or a group has seen a tree.
#[derive(Clone, Copy)]
pub struct Span {
    /// The tree existed by this time.
    pub first: UtcDateTime,
    /// It was still the log's latest at this time.
    pub last: UtcDateTime,
}

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error("the trust file has no log with its origin, `{0}`")]
    UnknownOrigin(String),
    #[error("it is not signed by a key that the trust file gives for its origin")]
    UnknownKey,
    #[error("its signature in the name of `{0}` is false")]
    FalseSignature(String),
}

impl Trust {
    /// Checks every signature on `checkpoint` that is by a key of this file, and ignores the others.
    pub fn check(&self, checkpoint: &Checkpoint<'_>) -> Result<Cosigned<'_>, Untrusted> {
        self.check_log_signature(checkpoint)?;
        let mut witnesses = Vec::new();
        let mut spans = Vec::new();
        for member in &self.members {
            let span = match member {
                Member::Witness(witness) => {
                    let span = witness.span_of(checkpoint)?;
                    witnesses.extend(span.map(|span| (witness.name.as_str(), span)));
                    span
                }
                Member::Group { threshold, members } => {
                    let cosigned = members.iter().filter_map(|place| *spans.get(*place)?);
                    Span::of_group(cosigned.collect(), *threshold)
                }
            };
            spans.push(span);
        }
        let quorum = match self.quorum {
            Some(place) => spans.get(place).copied().flatten().map(Quorum::Reached),
            None => Some(Quorum::NotAskedFor),
        };
        Ok(Cosigned { witnesses, quorum })
    }

    fn check_log_signature(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Untrusted> {
        let mut verdict = Err(Untrusted::UnknownOrigin(cut(checkpoint.origin, 200).into_owned()));
        for key in self.logs.iter().filter(|key| key.name == checkpoint.origin) {
            verdict = verdict.or(Err(Untrusted::UnknownKey));
            for signature in checkpoint.note.signatures_of(key) {
                if !key.has_signed(checkpoint.note.text, &signature.bytes) {
                    return Err(Untrusted::FalseSignature(key.name.clone()));
                }
                verdict = Ok(());
            }
        }
        verdict
    }
}

impl Witness {
    /// However many cosignatures it has on `checkpoint`, it is one witness.
    fn span_of(&self, checkpoint: &Checkpoint<'_>) -> Result<Option<Span>, Untrusted> {
        let mut span: Option<Span> = None;
        for signature in checkpoint.note.signatures_of(&self.key) {
            let time = self.key.cosigned_at(checkpoint.note.text, &signature.bytes);
            let time = time.ok_or_else(|| Untrusted::FalseSignature(self.name.clone()))?;
            let once = Span {
                first: time,
                last: time,
            };
            span = Some(span.map_or(once, |span| span.with(once)));
        }
        Ok(span)
    }
}

impl Quorum {
    /// What two notes on one tree show together.
    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Reached(one), Self::Reached(other)) => Self::Reached(one.with(other)),
            _ => self,
        }
    }
}

impl Span {
    fn with(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    /// Each end is a time that `threshold` members vouch for, so fewer than that cannot improve it.
    fn of_group(mut members: Vec<Self>, threshold: usize) -> Option<Self> {
        members.sort_by_key(|span| span.first);
        let first = members.get(threshold - 1)?.first;
        members.sort_by_key(|span| std::cmp::Reverse(span.last));
        let last = members.get(threshold - 1)?.last;
        Some(Self { first, last })
    }
}
