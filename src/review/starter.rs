//! Making a policy folder.

use std::path::Path;

use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::policy::folder::ARGS_FILE;
use crate::disk;

pub const FILES: [(&str, &str); 3] = [
    (ARGS_FILE, include_str!("../../policies/starter/args.cedarschema")),
    ("starter.cedar", include_str!("../../policies/starter/starter.cedar")),
    (
        "starter.test.json",
        include_str!("../../policies/starter/starter.test.json"),
    ),
];

/// The same, where each write asks the user.
pub const ASKING_FILES: [(&str, &str); 3] = [
    FILES[0],
    (
        "starter.cedar",
        include_str!("../../policies/starter-ask/starter.cedar"),
    ),
    (
        "starter.test.json",
        include_str!("../../policies/starter-ask/starter.test.json"),
    ),
];

/// Writes `contents` into `folder`, which must hold no policy yet: new permits beside old ones would widen it.
pub fn create(folder: &Path, contents: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<()> {
    let present = if folder.exists() {
        files::list(folder)?
    } else {
        Vec::new()
    };
    let policies = present
        .into_iter()
        .filter(|(name, _)| files::strip_suffix(name, ".cedar").is_some());
    let targets = contents.iter().map(|(name, _)| folder.join(name.as_ref()));
    let in_the_way = policies
        .map(|(_, path)| path)
        .chain(targets)
        .find(|path| path.symlink_metadata().is_ok());
    if let Some(path) = in_the_way {
        let error = Error::new(format!("{} exists, so nothing was written", path.display()));
        return Err(error.help("edit that folder, or name a new one"));
    }
    contents
        .iter()
        .try_for_each(|(name, text)| disk::create(&folder.join(name.as_ref()), text.as_ref()))
}
