//! Following the open requests in a ledger that other processes append to.
//!
//! Guarantee: from a held record on, every record is seen. So a request that is thought to be open, when the follower stands
//! at the store's head, has not been used. Whenever that is in doubt, the requests are forgotten and people are asked again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use time::UtcDateTime;
use tokio::sync::watch;

use super::store::{Change, ReadError, Reader, Store, start_of};
use crate::core::approval::requests::{HeldRequest, LIFETIME, OpenRequests};
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::Result;
use crate::core::json::Json;
use crate::core::record::{Record, RecordType, Verdict};

pub struct Follower {
    store: Arc<dyn Store>,
    reader: Option<Box<dyn Reader>>,
    pub head: ChainHead,
    pub open: OpenRequests,
    /// By the hash of the held record, those who wait for a request.
    watchers: HashMap<Digest, watch::Sender<Standing>>,
}

/// How a request stands.
#[derive(Clone)]
pub struct Standing {
    pub request: Arc<HeldRequest>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy)]
pub enum Ending {
    /// By the `allow` with this `seq`.
    Used(u64),
    Refused,
    Erased,
    /// It has lapsed, or its records were lost.
    Void,
}

impl Follower {
    /// It reads nothing until it is told to catch up.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            reader: None,
            head: ChainHead::default(),
            open: OpenRequests::default(),
            watchers: HashMap::new(),
        }
    }

    /// Reads what has been appended since the last time. At first, that is the last hour.
    pub fn catch_up(&mut self) -> Result<()> {
        let change = self.reader.as_mut().map(|reader| reader.refresh()).transpose()?;
        let mut reader = self.reader.take();
        if change != Some(Change::Continued) {
            reader = self.start()?;
        }
        if let Some(reader) = &mut reader {
            self.read_lines(&mut **reader)?;
        }
        self.reader = reader;
        self.open.end_lapsed(UtcDateTime::now());
        self.tell_watchers();
        Ok(())
    }

    fn start(&mut self) -> Result<Option<Box<dyn Reader>>> {
        self.forget();
        let Some(mut reader) = self.store.try_read()? else {
            return Ok(None);
        };
        self.head = start_of(&*reader);
        let last_too_old = reader.last_before(UtcDateTime::now() - LIFETIME)?;
        reader.seek(last_too_old.unwrap_or(0))?;
        Ok(Some(reader))
    }

    /// Makes the next [`Self::catch_up`] start anew.
    pub fn forget(&mut self) {
        self.reader = None;
        self.head = ChainHead::default();
        self.open = OpenRequests::default();
    }

    fn read_lines(&mut self, reader: &mut dyn Reader) -> Result<()> {
        loop {
            let is_understood = match reader.next_line() {
                Ok(None) => return Ok(()),
                Ok(Some(line)) => self.take_line(line).is_some(),
                Err(ReadError::Broken(_)) => false,
                Err(ReadError::Unreadable(error)) => return Err(error),
            };
            if !is_understood {
                self.open = OpenRequests::default();
            }
        }
    }

    /// `None` if the line may hide the end of a request. Most records are of no concern, and are not hashed again.
    fn take_line(&mut self, line: Json<'_>) -> Option<()> {
        let [seq, hash, prev, r#type, exact, held, confirms, approval] = line.pick([
            "seq",
            "hash",
            "prev",
            "type",
            "argsExact",
            "held",
            "confirms",
            "approval",
        ]);
        let follows = prev?.as_str()? == self.head.hash.as_str();
        self.head = ChainHead {
            next_seq: (seq?.as_number()? as u64).saturating_add(1),
            hash: Digest::stated(hash?.as_str()?),
        };
        if !follows {
            self.open = OpenRequests::default();
        }
        let is_of_concern = match RecordType::read(r#type) {
            Ok(RecordType::Approval | RecordType::Recovery | RecordType::Erasure) => true,
            Ok(RecordType::Decision) => [exact, held, confirms, approval].iter().any(Option::is_some),
            Ok(RecordType::Policy | RecordType::Outcome) | Err(_) => false,
        };
        if is_of_concern {
            let sealed = SealedRecord::read(line).ok()?;
            let record = sealed.record().ok()?;
            self.tell_of_ending(sealed.seq, &record);
            self.open.take(&sealed, &record);
        }
        Some(())
    }

    fn tell_of_ending(&mut self, seq: u64, record: &Record) {
        match record {
            Record::Decision(decision) => {
                let ending = match decision.verdict {
                    Verdict::Allow => Ending::Used(seq),
                    Verdict::Deny | Verdict::Reject => Ending::Refused,
                };
                if let Some(id) = self.open.named_by(decision) {
                    self.tell_of(id, ending);
                }
            }
            Record::Erasure(erasure) => erasure.calls.iter().for_each(|id| self.tell_of(*id, Ending::Erased)),
            _ => {}
        }
    }

    fn tell_of(&mut self, id: u64, ending: Ending) {
        if let Some(request) = self.open.by_id.get(&id)
            && let Some(watcher) = self.watchers.remove(&request.hash)
        {
            watcher.send_replace(Standing {
                request: request.clone(),
                ending: Some(ending),
            });
        }
    }

    fn tell_watchers(&mut self) {
        self.watchers.retain(|hash, watcher| {
            let id = watcher.borrow().request.id;
            let Some(request) = self.open.by_id.get(&id).filter(|request| request.hash == *hash) else {
                watcher.send_modify(|standing| standing.ending = Some(Ending::Void));
                return false;
            };
            if request.answers.len() != watcher.borrow().request.answers.len() {
                watcher.send_modify(|standing| standing.request = request.clone());
            }
            !watcher.is_closed()
        });
    }

    /// Tells of each answer to `request`, and of its end.
    pub fn watch(&mut self, request: &Arc<HeldRequest>) -> watch::Receiver<Standing> {
        let watcher = self.watchers.entry(request.hash.clone()).or_insert_with(|| {
            watch::Sender::new(Standing {
                request: request.clone(),
                ending: None,
            })
        });
        watcher.subscribe()
    }

    pub fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Catches up, and discards the arguments of every request that has ended. It gives the hashes of those that are left.
    ///
    /// Arguments are kept only after their record is appended. So if the ledger, read after the listing, has no such open
    /// request, it has ended.
    pub fn sweep(&mut self) -> Result<HashSet<Digest>> {
        let mut kept = HashSet::from_iter(self.store.held_arguments().list()?);
        self.catch_up()?;
        let open: HashSet<_> = self.open.by_id.values().map(|request| &request.hash).collect();
        for ended in kept.extract_if(|hash| !open.contains(hash)) {
            self.store.held_arguments().discard(&ended)?;
        }
        Ok(kept)
    }
}
