//! A proof that a leaf is in a checkpoint's tree (c2sp.org/tlog-proof).

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use super::checkpoint::{Checkpoint, decimal};
use super::tree::TreeHash;

pub const FIRST_LINE: &str = "c2sp.org/tlog-proof@v1";

pub struct Proof<'a> {
    /// Here, the text that the leaf is the hash of.
    pub extra: String,
    pub index: u64,
    path: Vec<TreeHash>,
    pub checkpoint: Checkpoint<'a>,
}

impl<'a> Proof<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (lines, note) = text.split_once("\n\n")?;
        let mut lines = lines.strip_prefix(FIRST_LINE)?.strip_prefix('\n')?.split('\n');
        let extra = BASE64.decode(lines.next()?.strip_prefix("extra ")?).ok()?;
        Some(Self {
            extra: String::from_utf8(extra).ok()?,
            index: decimal(lines.next()?.strip_prefix("index ")?)?,
            path: lines.map(TreeHash::from_base64).collect::<Option<_>>()?,
            checkpoint: Checkpoint::parse(note)?,
        })
    }

    pub fn is_of(&self, leaf: TreeHash) -> bool {
        leaf.root_by(&self.path, self.index, self.checkpoint.size) == Some(self.checkpoint.root)
    }
}
