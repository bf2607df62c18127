//! Writing files so that a crash leaves the old or the new, never half.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::core::error::{Error, Result};
use crate::core::files::{self, read_text};

/// The folder that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Options for a file that only its owner may read.
pub fn private() -> fs::OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Makes the name of a new or renamed file survive a power cut.
pub fn sync_name(path: &Path) -> io::Result<()> {
    sync_folder(parent(path))
}

/// Windows offers no such call.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}

/// Refuses an output that is one of the command's own inputs, a file in a folder beside one, such as a ledger's segment, or a key.
pub fn refuse_to_overwrite<'a>(out: &'a Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if out == "-" {
        return Err(Error::new("the output is a file, and cannot be stdout").help("name one with --out"));
    }
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    let is_key = target.is_file() && read_text(&target).is_ok_and(|text| text.trim_start().starts_with("-----BEGIN"));
    let is_part_of = |input: PathBuf| {
        input == target
            || target
                .ancestors()
                .skip(1)
                .any(|folder| folder.with_extension("") == input)
    };
    let input = inputs
        .into_iter()
        .find(|input| input.canonicalize().is_ok_and(is_part_of));
    match input.or(is_key.then_some(out)) {
        Some(input) => {
            Err(Error::new(format!("the output would replace {}", input.display())).help("choose another --out"))
        }
        None => Ok(()),
    }
}

/// Replaces `path` with what `fill` writes, or leaves it as it was. A new file is private; an old one keeps its mode.
pub fn replace_with<T>(path: &Path, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    let failed = |cause: io::Error| Error::io("write", path, &cause);
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    fs::create_dir_all(parent(&target)).map_err(failed)?;
    let mut draft = tempfile::NamedTempFile::new_in(parent(&target)).map_err(failed)?;
    if let Ok(old) = fs::metadata(&target) {
        if !old.is_file() {
            return Err(Error::new(format!("{} is not a regular file", path.display())).help("name a file to write"));
        }
        draft.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    let filled = fill(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&target).map_err(|error| failed(error.error))?;
    sync_name(&target).map_err(failed)?;
    Ok(filled)
}

/// [`replace_with`], for bytes at hand.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| {
        io::Write::write_all(file, bytes).map_err(|cause| Error::io("write", path, &cause))
    })
}

/// Writes a new file that others may read, and its folder if need be. It fails if the file exists.
pub fn create(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(parent(path))
        .and_then(|()| io::Write::write_all(&mut File::create_new(path)?, text.as_bytes()))
        .map_err(|cause| Error::io("write", path, &cause))
}

/// `None` in place of the error that a file does not exist.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// What `folder` holds, or nothing if there is no such folder.
pub fn list_if_present(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let metadata = if_present(fs::metadata(folder)).map_err(|cause| Error::io("read the folder", folder, &cause))?;
    if metadata.is_some_and(|metadata| metadata.is_dir()) {
        files::list(folder)
    } else {
        Ok(Vec::new())
    }
}
