//! The Merkle tree of RFC 6962.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use sha2::{Digest as _, Sha256};

use crate::core::digest::Digest;

const NODE_PREFIX: [u8; 1] = [1];

/// The hash of a leaf or of a subtree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TreeHash(pub [u8; 32]);

/// All that is needed to go on from a tree: the roots of its full subtrees, largest first. There is one for each bit that
/// is set in its size.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    roots: Vec<TreeHash>,
}

impl TreeHash {
    /// A record's hash is already that of a leaf. `None` if `hash` is malformed.
    pub fn leaf(hash: &Digest) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(hash.as_str(), &mut bytes).ok()?;
        Some(Self(bytes))
    }

    pub fn node(left: Self, right: Self) -> Self {
        let hasher = Sha256::new().chain_update(NODE_PREFIX);
        Self(hasher.chain_update(left.0).chain_update(right.0).finalize().into())
    }

    pub fn from_base64(text: &str) -> Option<Self> {
        BASE64.decode(text).ok()?.try_into().ok().map(Self)
    }

    /// The root of a tree of `size` leaves, in which this is leaf `index` and `path` leads from it to the root. `None` if the
    /// path has not the length that this takes.
    pub fn root_by(self, path: &[Self], index: u64, size: u64) -> Option<Self> {
        let mut path = path.iter().copied();
        let mut hash = self;
        let mut index = index;
        let mut last = size.checked_sub(1).filter(|last| index <= *last)?;
        while last > 0 {
            if index % 2 == 1 {
                hash = Self::node(path.next()?, hash);
            } else if index < last {
                hash = Self::node(hash, path.next()?);
            }
            index /= 2;
            last /= 2;
        }
        path.next().is_none().then_some(hash)
    }
}

impl Frontier {
    /// `None` unless there are as many `roots` as a tree of that `size` has.
    pub fn new(size: u64, roots: Vec<TreeHash>) -> Option<Self> {
        (roots.len() == size.count_ones() as usize).then_some(Self { size, roots })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, leaf: TreeHash) {
        let mut hash = leaf;
        for _ in 0..self.size.trailing_ones() {
            hash = self.roots.pop().map_or(hash, |left| TreeHash::node(left, hash));
        }
        self.roots.push(hash);
        self.size += 1;
    }

    /// `None` for an empty tree.
    pub fn root(&self) -> Option<TreeHash> {
        let smallest_first = self.roots.iter().rev().copied();
        smallest_first.reduce(|right, left| TreeHash::node(left, right))
    }

    /// The last leaf, if it is a subtree by itself.
    pub fn lone_leaf(&self) -> Option<TreeHash> {
        self.roots.last().copied().filter(|_| self.size % 2 == 1)
    }
}
