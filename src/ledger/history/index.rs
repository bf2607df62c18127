//! A [`Fold`] as bytes, so that a new process need not read the whole ledger. It holds nothing that the ledger does not.
//!
//! It is the SHA-256 of the rest, one line of JSON, and then for each series its additions. Each of those is two LEB128
//! numbers: the milliseconds by which it ends after the one before, and its amount.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::fold::Fold;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::history::tallies::Definitions;
use crate::core::history::totals::{Addition, History, SeriesKey};
use crate::core::json::JsonBuf;
use crate::core::timestamp::Timestamp;

pub const FILE: &str = "tallies";
/// An index of another version is ignored, and made anew.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    next_seq: u64,
    hash: Digest,
    definitions: HashMap<Digest, Definitions>,
    damaged_at: Option<Timestamp>,
    /// Each series, with the number of its additions.
    enforced: Vec<(SeriesKey, usize)>,
    shadow: Vec<(SeriesKey, usize)>,
}

pub fn encode(fold: &Fold) -> Vec<u8> {
    let lengths =
        |history: &History| Vec::from_iter(history.series.iter().map(|(key, it)| (key.clone(), it.additions.len())));
    let header = Header {
        version: VERSION,
        next_seq: fold.head.next_seq,
        hash: fold.head.hash.clone(),
        definitions: fold.definitions.clone(),
        damaged_at: fold.damaged_at.clone(),
        enforced: lengths(&fold.enforced),
        shadow: lengths(&fold.shadow),
    };
    let mut body = (JsonBuf::of(&header).into_text() + "\n").into_bytes();
    for series in fold.enforced.series.values().chain(fold.shadow.series.values()) {
        let mut last_end = 0;
        for addition in &series.additions {
            write_number(&mut body, addition.ends.wrapping_sub(last_end).cast_unsigned());
            write_number(&mut body, addition.units);
            last_end = addition.ends;
        }
    }
    [Sha256::digest(&body).as_slice(), &body].concat()
}

/// `None` unless `bytes` are just what [`encode`] gave.
pub fn decode(bytes: &[u8]) -> Option<Fold> {
    let (checksum, body) = bytes.split_at_checked(32)?;
    if Sha256::digest(body).as_slice() != checksum {
        return None;
    }
    let (header, numbers) = body.split_at(memchr::memchr(b'\n', body)? + 1);
    let header = serde_json::from_slice::<Header>(header)
        .ok()
        .filter(|header| header.version == VERSION)?;
    let mut numbers = numbers.iter();
    Some(Fold {
        head: ChainHead {
            next_seq: header.next_seq,
            hash: header.hash,
        },
        definitions: header.definitions,
        damaged_at: header.damaged_at,
        enforced: read_history(header.enforced, &mut numbers)?,
        shadow: read_history(header.shadow, &mut numbers)?,
        ..Fold::default()
    })
}

fn read_history(lengths: Vec<(SeriesKey, usize)>, numbers: &mut std::slice::Iter<'_, u8>) -> Option<History> {
    let mut history = History::default();
    for (key, length) in lengths {
        let mut ends = 0_i64;
        let additions = std::iter::from_fn(|| {
            ends = ends.wrapping_add(read_number(numbers)?.cast_signed());
            Some(Addition {
                ends,
                units: read_number(numbers)?,
            })
        });
        history.extend(key.clone(), additions.take(length));
        if history.series.get(&key)?.additions.len() != length {
            return None;
        }
    }
    Some(history)
}

fn write_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn read_number(bytes: &mut std::slice::Iter<'_, u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.next()?;
        number |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(number);
        }
    }
    None
}
