//! Why a bundle could not be read.

use crate::core::error::Error;
use crate::core::json::{Ambiguity, Invalid};

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    /// The file could not be read, so nothing is known of the bundle.
    #[error(transparent)]
    Unreadable(Error),
    /// The file is no bundle, which fails verification.
    #[error(transparent)]
    Malformed(#[from] FormError),
}

#[derive(Debug, thiserror::Error)]
pub enum FormError {
    #[error("the file ends too soon, so it was cut short")]
    CutShort,
    #[error("expected `{wanted}` at byte {offset} of UTF-8 JSON")]
    Unexpected { wanted: char, offset: u64 },
    #[error("more follows the bundle, at byte {offset}")]
    TrailingText { offset: u64 },
    #[error("the value at byte {offset} is over the limit of {limit_mib} MiB")]
    TooLarge { offset: u64, limit_mib: usize },
    #[error("the value at byte {offset} is not UTF-8")]
    NotUtf8 { offset: u64 },
    #[error("the value at byte {offset} is {cause}")]
    NotJson { offset: u64, cause: Invalid },
    #[error(transparent)]
    Ambiguous(Ambiguity),
    #[error("a bundle has no member `{0}`")]
    UnknownMember(String),
    #[error("a bundle has no member `{0}`; if this is a ledger, `metamcp export-evidence` makes a bundle of it")]
    UnknownFirstMember(String),
    #[error(
        "a bundle has `manifest`, `policies` and `records`, perhaps `signature`, perhaps both `checkpoints` and `frontier`, \
         and nothing else; a receipt has `schema`, `proofs` and perhaps `content`"
    )]
    WrongMembers,
    /// One part of the bundle is not what it must be.
    #[error(transparent)]
    Part(Error),
    #[error("the schema `{found}` is not {known}; a newer verifier may know it")]
    UnknownSchema { found: String, known: &'static str },
    #[error("the manifest has a malformed hash, number or time")]
    MalformedManifest,
    #[error("`frontier` is not one base64 hash for each full subtree before the range")]
    MalformedFrontier,
    #[error("`checkpoints` holds something that is not a signed checkpoint")]
    MalformedCheckpoint,
}
