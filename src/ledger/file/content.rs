//! Kept content: one file for each call, so that erasing one call is deleting one file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::beside::{Access, Beside};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::disk;
use crate::ledger::store::KeptContent;

const FOLDER: &str = "content";

pub struct ContentFolder(pub Beside);

impl ContentFolder {
    /// `None` for what is no digest, since a record may state anything. The first two digits name a folder.
    fn file(&self, call: &Digest) -> Option<PathBuf> {
        let folder = call.as_str().get(..2).filter(|_| call.is_well_formed())?;
        Some(self.0.path(&format!("{FOLDER}/{folder}/{call}")))
    }

    /// It has no draft, which a kill could leave behind where no erasure would look.
    fn create(&self, path: &Path, text: &str) -> io::Result<()> {
        self.0.create_folder(disk::parent(path), Access::OwnerOnly)?;
        disk::private()
            .write(true)
            .create_new(true)
            .open(path)?
            .write_all(text.as_bytes())
    }

    /// Does `job` on the file of `call`, if there is one.
    fn with_file<T>(&self, call: &Digest, verb: &str, job: impl FnOnce(&Path) -> io::Result<T>) -> Result<Option<T>> {
        let Some(path) = self.file(call) else { return Ok(None) };
        disk::if_present(job(&path)).map_err(|cause| Error::io(verb, &path, &cause))
    }
}

impl KeptContent for ContentFolder {
    fn keep(&self, call: &Digest, text: &str) -> Result<()> {
        let path = self
            .file(call)
            .ok_or_else(|| Error::new(format!("`{call}` is not a digest")))?;
        self.create(&path, text)
            .map_err(|cause| Error::io("write", &path, &cause))
    }

    fn add(&self, call: &Digest, text: &str) -> Result<()> {
        let append = |path: &Path| File::options().append(true).open(path)?.write_all(text.as_bytes());
        self.with_file(call, "write", append).map(drop)
    }

    fn read(&self, call: &Digest) -> Result<Option<String>> {
        let bytes = self.with_file(call, "read", |path| fs::read(path))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn discard(&self, calls: &[Digest]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for call in calls {
            let delete = |path: &Path| fs::remove_file(path).map(|()| disk::parent(path).to_owned());
            folders.extend(self.with_file(call, "delete", delete)?);
        }
        let sync = |folder: &PathBuf| disk::sync_folder(folder).map_err(|cause| Error::io("sync", folder, &cause));
        folders.iter().try_for_each(sync)
    }

    fn list(&self) -> Result<Vec<Digest>> {
        let mut calls = Vec::new();
        for (_, folder) in disk::list_if_present(&self.0.path(FOLDER))? {
            let names = disk::list_if_present(&folder)?
                .into_iter()
                .map(|(name, _)| Digest::stated(name));
            calls.extend(names.filter(Digest::is_well_formed));
        }
        Ok(calls)
    }
}
