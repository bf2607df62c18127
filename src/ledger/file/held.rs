//! The arguments of held calls, one file for each, in a folder beside the ledger that only its owner can read.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::ledger::store::HeldArguments;

pub struct HeldFolder(PathBuf);

impl HeldFolder {
    pub fn beside(ledger: &Path) -> Self {
        Self(ledger.with_added_extension("held"))
    }

    fn file(&self, held: &Digest) -> PathBuf {
        self.0.join(held.as_str())
    }

    /// It is not synced, so that it appears at once. If it is lost, sending the call again brings it back.
    fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.0)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path)?;
        Ok(())
    }
}

impl HeldArguments for HeldFolder {
    fn keep(&self, held: &Digest, text: &str) -> Result<()> {
        let path = self.file(held);
        self.write(&path, text)
            .map_err(|cause| Error::io("write", &path, &cause))
    }

    fn read(&self, held: &Digest) -> Result<Option<String>> {
        let path = self.file(held);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("read", &path, &cause)),
        }
    }

    fn discard(&self, held: &Digest) -> Result<()> {
        let path = self.file(held);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::io("delete", &path, &cause)),
            _ => Ok(()),
        }
    }

    fn list(&self) -> Result<Vec<Digest>> {
        if !self.0.is_dir() {
            return Ok(Vec::new());
        }
        let names = files::list(&self.0)?.into_iter().map(|(name, _)| Digest::stated(name));
        Ok(names.filter(Digest::is_well_formed).collect())
    }
}
