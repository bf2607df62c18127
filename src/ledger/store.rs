//! Where a ledger is kept. Every reader and writer goes through a [`Store`].
//!
//! Each store keeps this contract, and the suite in `tests.rs` holds it to that.
//!
//! - **One turn at a time.** While a [`Turn`] lives, no other turn begins, in this process or any other.
//! - **Only after the head.** A batch is appended only if it follows the record that really is the store's last, whatever
//!   that record's type.
//! - **Appended, then durable.** Once [`Turn::append`] succeeds, the batch survives the end of this process. It survives a
//!   power cut once [`Store::sync`] succeeds, and in any case within 100 ms.
//! - **An error tells nothing.** After a failed append, any part of the batch may be there, unless the error is
//!   [`StoreError::Unavailable`]. After a failed sync, no turn begins again.
//! - **Nothing is discarded, and nothing is mended in silence.** A store never makes a record. If it finds damage or a loss,
//!   it asks for a `recovery` record, and repairs nothing until that is appended.
//! - **Records come back as they went in**, byte for byte and in order. A reader changes nothing and holds up no turn.
//! - **Held arguments are no part of the chain.** They are kept whole or not at all, and may be lost in a power cut.
//! - **Nor is kept content.** Any part of it may be lost in a power cut. Once it is discarded, no addition brings it back.
//! - **Nor are the side files.** Each is replaced whole or not at all, and durably. Whoever reads one checks it.
//! - **Segments do not show.** Closing one changes nothing for a reader or a turn, in any process.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use time::UtcDateTime;

use super::batch::{Batch, RecordTooLarge};
use super::pruned::Pruned;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::Json;
use crate::core::record::{Recovery, RecoveryReason};

/// A turn holds up every other process, so more records than this are read between turns.
pub const RECORDS_READ_IN_A_TURN: u64 = 1_000;
/// How long a process waits for the turns of others.
pub const TURN_TIMEOUT: Duration = Duration::from_secs(10);

/// A store is displayed as the name by which its user knows it.
#[async_trait::async_trait]
pub trait Store: Display + Send + Sync {
    /// Waits for the sole right to append, for a bounded time. Dropping the future loses nothing.
    async fn begin_turn(&self) -> Result<Box<dyn Turn>, StoreError>;

    /// Waits until all that has been appended would survive a power cut.
    async fn sync(&self) -> Result<(), StoreError>;

    /// A reader at the first record. `None` if there is no ledger yet.
    fn try_read(&self) -> Result<Option<Box<dyn Reader>>>;

    /// Whether this process could append, and who else has access. It creates and changes nothing.
    fn check_access(&self) -> Result<Privacy>;

    fn held_arguments(&self) -> &dyn HeldArguments;

    fn content(&self) -> &dyn KeptContent;

    /// One of the files that are kept with the ledger, such as an index. A `name` may have parts, joined by `/`.
    fn read_side_file(&self, name: &str) -> Result<Option<Vec<u8>>>;

    fn write_side_file(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// The names of those under `folder`, at any depth.
    fn side_files(&self, folder: &str) -> Result<Vec<String>>;

    /// Waits for a `lock`, for a bounded time. It is held until it is dropped, and holds up no turn.
    fn lock(&self, lock: Lock) -> Result<Box<dyn Send>>;

    /// Whether its records are deleted in segments, and not one by one.
    fn has_segments(&self) -> bool;

    /// The runs of records that can each be deleted as one, oldest first.
    fn closed_segments(&self) -> Result<Vec<Range<u64>>>;

    /// Deletes the records that [`Pruned`] has been written for.
    fn delete_pruned(&self) -> Result<()>;

    /// [`Self::try_read`], for a job that needs a ledger.
    fn read(&self) -> Result<Box<dyn Reader>> {
        self.try_read()?.ok_or_else(|| {
            Error::new(format!("there is no ledger at {self}"))
                .help("a gateway makes it at its first call; name another with --config or --ledger")
        })
    }
}

#[derive(Clone, Copy)]
pub enum Lock {
    /// The sole right to grow the tree and to make a checkpoint.
    Tree,
    Prune,
}

impl Lock {
    pub const TIMEOUT: Duration = Duration::from_secs(60);

    /// The error of a wait that has run out.
    pub fn is_taken(place: &dyn Display) -> Error {
        Error::new(format!("another `checkpoint` or `ledger prune` holds {place}")).help("let it finish, or end it")
    }
}

/// What an approver must read of each held call, by the hash of its held record. Every process on the store sees the same.
pub trait HeldArguments {
    fn keep(&self, held: &Digest, text: &str) -> Result<()>;
    fn read(&self, held: &Digest) -> Result<Option<String>>;
    /// It is no error if nothing is kept.
    fn discard(&self, held: &Digest) -> Result<()>;
    fn list(&self) -> Result<Vec<Digest>>;
}

/// The arguments and the result of each call, by the salted digest of its arguments.
pub trait KeptContent {
    fn keep(&self, call: &Digest, text: &str) -> Result<()>;
    /// Appends `text` to what is kept of `call`, if anything is.
    fn add(&self, call: &Digest, text: &str) -> Result<()>;
    fn read(&self, call: &Digest) -> Result<Option<String>>;
    /// Fails if it is known beforehand that this process has no right to discard any.
    fn check_may_discard(&self) -> Result<()> {
        Ok(())
    }
    /// It is durable, and it is no error if nothing is kept.
    fn discard(&self, calls: &[Digest]) -> Result<()>;
    fn list(&self) -> Result<Vec<Digest>>;
}

/// The sole right to append. Dropping it ends the turn.
#[async_trait::async_trait]
pub trait Turn: Send {
    /// Where the next batch must start.
    fn head(&self) -> &ChainHead;

    fn generation(&self) -> Generation;

    /// The records with which the next batch must start.
    fn recoveries(&self) -> &[Recovery];

    /// Fails if the last append that failed for lack of space would fail again.
    fn check_space(&mut self) -> Result<(), StoreError>;

    async fn append(self: Box<Self>, batch: &Batch) -> Result<(), StoreError>;

    /// Closes the present segment, unless it is empty, and gives its records' numbers. No `recovery` may be due.
    fn close_segment(self: Box<Self>) -> Result<Option<Range<u64>>>;
}

/// It changes whenever the records that this process has appended may no longer be in the store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Generation(pub u64);

/// Reads the lines that a store had when the reader was made, or last refreshed.
pub trait Reader: Send {
    /// The next line. After a [`ReadError::Broken`], reading goes on with the line that follows.
    fn next_line(&mut self) -> Result<Option<Json<'_>>, ReadError>;

    /// Goes to the first record whose `seq` is at least this one. Past 0, it relies on the records being in order.
    fn seek(&mut self, seq: u64) -> Result<()>;

    /// The `seq` of the last record that is stamped before `time`. It relies on the clock never having gone back, and
    /// leaves the reader anywhere.
    fn last_before(&mut self, time: UtcDateTime) -> Result<Option<u64>>;

    /// What came before its first record, if that has been pruned.
    fn pruned(&self) -> Option<&Pruned>;

    /// Waits until every line that it can give would survive a power cut, whichever process wrote it.
    fn sync(&self) -> Result<()>;

    /// Takes in what has been written since.
    fn refresh(&mut self) -> Result<Change>;

    /// How many bytes have been read, and how many there are. A store may estimate them, but they differ at the end
    /// only by an unfinished last line.
    fn bytes_read(&self) -> u64;
    fn bytes_total(&self) -> u64;

    /// `cause`, as a fault of the line that was given last.
    fn broken(&self, cause: &dyn Display) -> Error;
}

/// The head that the first record of `reader` should follow.
pub fn start_of(reader: &dyn Reader) -> ChainHead {
    reader.pruned().map(Pruned::head).unwrap_or_default()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    /// The store still holds what has been read, and reading goes on from there.
    Continued,
    /// It does not, so reading starts again from its first record.
    Restarted,
    /// The place where it stood has been pruned, so reading starts again from the first record that is left.
    Pruned,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Privacy {
    OwnerOnly,
    OpenToOthers,
    /// This process's role in the database may change or delete records.
    RoleCanRewrite,
}

#[derive(Debug)]
pub enum ReadError {
    /// The store could not be read, so nothing is known of the ledger.
    Unreadable(Error),
    /// The ledger is not what a gateway wrote.
    Broken(Error),
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Unreadable(error) => error,
            ReadError::Broken(error) => error.exit_with(ExitStatus::No),
        }
    }
}

/// Why a record was not appended, or may not be durable. Each completes a sentence about the ledger.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Io(Arc<io::Error>),
    /// Nothing was appended, and a later try may succeed.
    #[error(transparent)]
    Unavailable(Error),
    #[error("it is not known whether the record was committed: {0}")]
    InDoubt(Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("another process holds its lock; resume or end that process")]
    Locked,
    #[error(
        "its last line is not a sound record ({0}); \
         keep the file as evidence and move it aside, and a new file will start"
    )]
    Damaged(String),
    #[error("a sync failed ({0}); check the disk, then restart the gateway")]
    SyncFailed(Arc<io::Error>),
    #[error("its segments cannot be read ({0})")]
    Segments(Error),
    #[error("the records do not follow its last one")]
    WrongHead,
    #[error(transparent)]
    TooLarge(#[from] RecordTooLarge),
    #[error("it lost records, or was moved or replaced, while the Method ran, so the Method stops")]
    RunLost,
    #[error("its open requests cannot be read from it ({0})")]
    RequestsUnreadable(String),
    #[error("the history of its tallies cannot be read from it ({0})")]
    HistoryUnreadable(String),
    #[error(
        "it has lost records, so the tallies are not known; find out what moved or cut it, and then restart the gateway"
    )]
    HistoryLost,
    #[error(
        "a record that could still count in a tally is missing or unreadable, as `metamcp log` shows; \
         keep the ledger as evidence, move it aside and restart the gateway, and the tallies will start from 0"
    )]
    HistoryDamaged,
    #[error("the task that was writing to it ended")]
    Abandoned,
}

impl StoreError {
    /// The error of a job that was writing to `store`.
    pub fn writing_to(&self, store: &dyn Store) -> Error {
        Error::new(format!("cannot write the ledger {store}: {self}"))
    }
}

impl From<io::Error> for StoreError {
    fn from(cause: io::Error) -> Self {
        Self::Io(Arc::new(cause))
    }
}

impl Recovery {
    /// One with no details.
    pub fn new(reason: RecoveryReason) -> Self {
        Self {
            reason,
            last_seq: None,
            last_hash: None,
            file: None,
            bytes: None,
            sha256: None,
            outcome: None,
            decision_hash: None,
        }
    }
}
