//! Setting aside what is no record, and putting records in its place.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use sha2::{Digest as _, Sha256};

use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::json::word;
use crate::core::limits::MIB;
use crate::core::record::{Recovery, RecoveryReason};
use crate::disk;

/// Copies the ledger from the offset `from` to a file beside it, durably, and gives the record that says so.
pub fn copy_aside(path: &Path, mut file: &File, from: u64, reason: RecoveryReason) -> io::Result<Recovery> {
    let mut copy = tempfile::NamedTempFile::new_in(disk::parent(path))?;
    let mut hasher = Sha256::new();
    let mut bytes = 0;
    let mut chunk = Vec::new();
    file.seek(SeekFrom::Start(from))?;
    while file.take(MIB as u64).read_to_end(&mut chunk)? > 0 {
        copy.write_all(&chunk)?;
        hasher.update(&chunk);
        bytes += chunk.len() as u64;
        chunk.clear();
    }
    copy.as_file().sync_all()?;
    let digest = hex::encode(hasher.finalize());
    let copy_path = path.with_added_extension(format!("{}-{digest:.16}", word(&reason)));
    copy.persist(&copy_path)?;
    disk::sync_name(&copy_path)?;
    Ok(Recovery {
        file: copy_path.file_name().map(|name| name.to_string_lossy().into_owned()),
        bytes: Some(bytes),
        sha256: Some(Digest::stated(digest)),
        ..Recovery::new(reason)
    })
}

/// Writes `lines` over the end of the ledger, so that there is no moment at which that is gone and nothing says so.
pub fn overwrite_end(path: &Path, from: u64, lines: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::Start(from))?;
    file.write_all(lines)?;
    file.set_len(from + lines.len() as u64)
}

/// Gives the ledger's name to a new file in one step, with `lines` already in it.
pub fn replace_file(path: &Path, lines: &[u8]) -> io::Result<()> {
    let replaced = disk::replace_with(path, |file| {
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .map_err(Error::new)?;
        file.write_all(lines).map_err(|cause| Error::io("write", path, &cause))
    });
    replaced.map_err(io::Error::other)
}
