//! Reading the files that people edit.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::limits::{FILE_BYTES, MIB};

pub const BOM: &str = "\u{feff}";

/// A UTF-8 file of at most [`FILE_BYTES`], with no BOM and with LF line ends.
pub fn read_text(path: &Path) -> Result<String> {
    read_limited(
        File::open(path).map_err(|cause| Error::io("read", path, &cause))?,
        path,
        FILE_BYTES,
    )
}

/// [`read_text`], from a `source` that errors call `path`.
pub fn read_limited(source: impl Read, path: &Path, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::io("read", path, &cause))?;
    if bytes.len() > limit {
        let error = Error::new(format!("the file is over the limit of {} MiB", limit / MIB));
        return Err(error
            .at(path.display())
            .help("split it, or check that this is the right file"));
    }
    let text = io::read_to_string(bytes.as_slice()).map_err(|cause| Error::io("read", path, &cause))?;
    Ok(text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n"))
}

/// What `folder` holds, by name. Hidden names are left out: editors and Kubernetes keep their own files under them.
pub fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|cause| Error::io("read the folder", folder, &cause))?;
    let mut files: Vec<_> = entries
        .iter()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
        .collect();
    files.retain(|(name, _)| !name.starts_with('.'));
    files.sort();
    Ok(files)
}

/// `name` without `suffix`, if it ends that way in any letter case.
pub fn strip_suffix<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}
