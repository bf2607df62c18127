//! The arguments of held calls, one file for each, in a folder beside the ledger that only its owner can read.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::beside::{Access, Beside};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::disk;
use crate::ledger::store::HeldArguments;

pub struct HeldFolder(Beside);

impl HeldFolder {
    /// If `ledger` is a link, the folder is beside the link.
    pub fn beside(ledger: &Path) -> Self {
        Self(Beside {
            ledger: ledger.to_owned(),
            stem: ledger.to_owned(),
        })
    }

    fn folder(&self) -> PathBuf {
        self.0.path("held")
    }

    fn file(&self, held: &Digest) -> PathBuf {
        self.folder().join(held.as_str())
    }

    /// It is not synced, so that it appears at once. If it is lost, sending the call again brings it back.
    fn write(&self, held: &Digest, text: &str) -> io::Result<()> {
        self.0.create_folder(&self.folder(), Access::OwnerOnly)?;
        let mut draft = tempfile::NamedTempFile::with_prefix_in(format!("{held}."), self.folder())?;
        draft.write_all(text.as_bytes())?;
        draft.persist(self.file(held))?;
        Ok(())
    }

    /// Each file, with the request that it is of. A draft that a kill has left behind is among them.
    fn files(&self) -> Result<impl Iterator<Item = (Digest, PathBuf)>> {
        let files = disk::list_if_present(&self.folder())?.into_iter();
        let named = files.filter_map(|(name, path)| Some((Digest::stated(name.split('.').next()?), path)));
        Ok(named.filter(|(held, _)| held.is_well_formed()))
    }
}

impl HeldArguments for HeldFolder {
    fn keep(&self, held: &Digest, text: &str) -> Result<()> {
        self.write(held, text)
            .map_err(|cause| Error::io("write", &self.file(held), &cause))
    }

    fn read(&self, held: &Digest) -> Result<Option<String>> {
        let path = self.file(held);
        disk::if_present(fs::read_to_string(&path)).map_err(|cause| Error::io("read", &path, &cause))
    }

    fn discard(&self, held: &Digest) -> Result<()> {
        for (_, path) in self.files()?.filter(|(of, _)| of == held) {
            disk::if_present(fs::remove_file(&path)).map_err(|cause| Error::io("delete", &path, &cause))?;
        }
        Ok(())
    }

    fn list(&self) -> Result<Vec<Digest>> {
        Ok(self.files()?.map(|(held, _)| held).collect())
    }
}
