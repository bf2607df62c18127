//! The last record that this process has seen in the database. If that is gone, the database has lost records.
//!
//! A restore is often made while every gateway is stopped, so it is also kept in the state folder, as one line.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::config::Database;
use crate::core::chain::ChainHead;
use crate::core::digest::Digest;
use crate::disk;

pub struct LastSeen {
    head: Option<ChainHead>,
    /// `None` if it is not kept, or cannot be.
    path: Option<PathBuf>,
    file: Option<File>,
}

impl LastSeen {
    pub fn new(database: &Database, state: Option<&Path>) -> Self {
        // The options may choose a schema, and so another ledger.
        let ledger = Digest::of(&[
            &database.address(),
            "?",
            database.config.get_options().unwrap_or_default(),
        ]);
        Self {
            head: None,
            path: state.map(|state| state.join(format!("ledger-{:.16}.head", ledger.as_str()))),
            file: None,
        }
    }

    pub fn head(&mut self) -> &ChainHead {
        let stored = || read(self.path.as_deref()?);
        self.head.get_or_insert_with(|| stored().unwrap_or_default())
    }

    pub fn set(&mut self, head: &ChainHead) {
        if self.head() == head {
            return;
        }
        self.head = Some(head.clone());
        if let Err(cause) = self.write(head)
            && let Some(path) = self.path.take()
        {
            let path = path.display();
            tracing::warn!(
                "cannot write {path} ({cause}), so records that are lost while this gateway is stopped go unnoticed"
            );
        }
    }

    /// The line always has the same length, so it is written in place. It is not synced: an older one only notices less.
    fn write(&mut self, head: &ChainHead) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                fs::create_dir_all(disk::parent(path))?;
                self.file.insert(disk::private().write(true).create(true).open(path)?)
            }
        };
        let stated = format!("{:020} {}", head.next_seq, head.hash);
        file.rewind()?;
        file.write_all(format!("{stated} {}\n", Digest::of(&[&stated])).as_bytes())
    }
}

/// The line ends with its own digest, so that a torn one is not taken for a lost record.
fn read(path: &Path) -> Option<ChainHead> {
    let line = fs::read_to_string(path).ok()?;
    let (stated, digest) = line.trim().rsplit_once(' ')?;
    let (next_seq, hash) = stated.split_once(' ')?;
    let head = ChainHead {
        next_seq: next_seq.parse().ok()?,
        hash: Digest::stated(hash),
    };
    (Digest::of(&[stated]).as_str() == digest).then_some(head)
}
