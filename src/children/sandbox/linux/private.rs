//! What a sandboxed child has for itself: a home and a temp folder that last, and a few files of `/etc`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::config::Profile;
use crate::core::error::{Error, Result};
use crate::disk;

/// Where the child finds them.
pub const HOME: &str = "/metamcp-sandbox/home";
pub const TEMP: &str = "/metamcp-sandbox/tmp";

pub struct Private {
    pub home: PathBuf,
    pub temp: PathBuf,
    /// Each file, and its place in the sandbox.
    pub etc: Vec<(PathBuf, PathBuf)>,
}

impl Private {
    /// Those of `owner`, under `all`.
    pub fn create(all: &Path, owner: &str) -> Result<Self> {
        let folder = all.join(owner);
        let [home, temp] = ["home", "tmp"].map(|name| folder.join(name));
        for path in [&home, &temp] {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
            created.map_err(|cause| Error::io("create", path, &cause))?;
        }
        write_if_changed(&all.join(".gitignore"), "*\n")?;

        // Programs look up their user and `localhost`. They have no need of the machine's other users and hosts.
        let name = whoami::username().unwrap_or_else(|_| "user".to_owned());
        let user = rustix::process::getuid().as_raw();
        let group = rustix::process::getgid().as_raw();
        let mut etc = Vec::new();
        for (file, text) in [
            ("passwd", format!("{name}:x:{user}:{group}::{HOME}:/bin/sh\n")),
            ("group", format!("{name}:x:{group}:\n")),
            ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".to_owned()),
        ] {
            write_if_changed(&folder.join(file), &text)?;
            etc.push((folder.join(file), Path::new("/etc").join(file)));
        }
        Ok(Self { home, temp, etc })
    }

    /// Removes a link that stands where `name` is to be mounted.
    pub fn make_way_in_temp(&self, name: &OsStr) -> Result<()> {
        let path = self.temp.join(name);
        let metadata = disk::if_present(path.symlink_metadata()).map_err(|cause| Error::io("read", &path, &cause))?;
        if metadata.is_some_and(|metadata| metadata.is_symlink()) {
            fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, &cause))?;
        }
        Ok(())
    }
}

fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    fs::write(path, text).map_err(|cause| Error::io("write", path, &cause))
}

/// A server looks for `~/.gitconfig` in its own home. So each allowed path below the user's home gets a link there.
pub fn home_links(profile: &Profile) -> Vec<(OsString, OsString)> {
    let Some(home) = std::env::home_dir() else {
        return Vec::new();
    };
    let allowed = profile
        .filesystem
        .allow_read
        .iter()
        .chain(&profile.filesystem.allow_write);
    let link_to = |path: &PathBuf| Some((path.strip_prefix(&home).ok()?.into(), path.into()));
    allowed
        .filter(|path| **path != home && path.exists())
        .filter_map(link_to)
        .collect()
}
