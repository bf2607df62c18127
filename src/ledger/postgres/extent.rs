//! Where the chain in the database starts and ends, as one statement sees it.

use tokio_postgres::SimpleQueryMessage;

use super::connection::Connection;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::ledger::pruned::{PRUNED_FILE, Pruned};

const VERSION: &str = "1";

pub struct Extent {
    pub pruned: Option<Pruned>,
    pub head: ChainHead,
    /// Whether the chain passes through the head that was asked about. Of a pruned record, only the place is known.
    pub holds_known: bool,
}

impl Extent {
    pub fn read(connection: &Connection, known: &ChainHead) -> Result<Self> {
        let answer = connection.script(&Self::select(known))?;
        Self::of(&answer, known).map_err(|error| connection.failure(error))
    }

    pub fn select(known: &ChainHead) -> String {
        let last_known = known.next_seq.cast_signed().saturating_sub(1);
        format!(
            "SELECT version, last.seq + 1, last.hash, \
                 (SELECT hash FROM metamcp_records WHERE seq = {last_known}), \
                 (SELECT convert_from(bytes, 'UTF8') FROM metamcp_pruned WHERE name = '{PRUNED_FILE}') \
             FROM metamcp_ledger LEFT JOIN (SELECT seq, hash FROM metamcp_records ORDER BY seq DESC LIMIT 1) last ON true"
        )
    }

    /// `answer` is that to [`Self::select`].
    pub fn of(answer: &[SimpleQueryMessage], known: &ChainHead) -> Result<Self> {
        let row = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        let [version, next_seq, hash, known_hash, pruned] = std::array::from_fn(|column| row?.try_get(column).ok()?);
        if version != Some(VERSION) {
            let error = Error::new(format!("its tables are not of version {VERSION}"));
            return Err(error.help("use the release of metamcp that made them, or a later one"));
        }
        let pruned = pruned.map(|text| Pruned::parse(text.as_bytes())).transpose();
        let pruned = pruned.map_err(|error| error.at(PRUNED_FILE).help("restore it"))?;
        let start = pruned.as_ref().map(Pruned::head).unwrap_or_default();
        let last = next_seq.and_then(|seq| seq.parse().ok()).zip(hash);
        let last = last.map(|(next_seq, hash)| ChainHead {
            next_seq,
            hash: Digest::stated(hash),
        });
        Ok(Self {
            holds_known: known_hash == Some(known.hash.as_str()) || *known == start || known.next_seq < start.next_seq,
            head: last.filter(|last| last.next_seq > start.next_seq).unwrap_or(start),
            pruned,
        })
    }

    /// The `seq` of the first record that has not been pruned.
    pub fn first(&self) -> u64 {
        self.pruned.as_ref().map_or(0, |pruned| pruned.first)
    }
}
