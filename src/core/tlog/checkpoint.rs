//! A checkpoint (c2sp.org/tlog-checkpoint): a signed note that gives a log's origin, and the size and root of its tree.

use super::note::Note;
use super::tree::TreeHash;

/// It is only a claim, until [`Trust::check`](super::trust::Trust::check) has passed it.
pub struct Checkpoint<'a> {
    pub origin: &'a str,
    pub size: u64,
    pub root: TreeHash,
    pub note: Note<'a>,
}

impl<'a> Checkpoint<'a> {
    pub fn parse(note: &'a str) -> Option<Self> {
        let note = Note::parse(note)?;
        let mut lines = note.text.lines();
        let checkpoint = Self {
            origin: lines.next().filter(|origin| !origin.is_empty())?,
            size: decimal(lines.next()?)?,
            root: TreeHash::from_base64(lines.next()?)?,
            note,
        };
        lines.all(|extension| !extension.is_empty()).then_some(checkpoint)
    }
}

/// A number with no sign and no leading zero.
pub fn decimal(text: &str) -> Option<u64> {
    text.parse().ok().filter(|number: &u64| number.to_string() == text)
}
