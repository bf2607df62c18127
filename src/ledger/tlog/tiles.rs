//! The tree's hashes, in side files of 1,024 each, which are called tiles.
//!
//! Level 0 holds the leaves, and each level above holds the roots of the full tiles below it. So any root or proof takes a few
//! tiles, and growing the tree writes only those at its edge. A tile may hold more than the tree has, after a kill.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use crate::core::error::{Error, Result};
use crate::core::tlog::tree::{Frontier, TreeHash};
use crate::ledger::store::Store;

const HEIGHT: u32 = 10;
const WIDTH: u64 = 1 << HEIGHT;
const LEVELS: u32 = u64::BITS.div_ceil(HEIGHT);

pub struct StoredTree<'a> {
    store: &'a dyn Store,
    size: u64,
    saved_size: u64,
    /// For each level, the tile that is not yet full.
    edge: Vec<Vec<TreeHash>>,
}

impl<'a> StoredTree<'a> {
    pub fn open(store: &'a dyn Store, size: u64) -> Result<Self> {
        let edge_of = |level| {
            let hashes = hashes_at(level, size);
            read_tile(store, level, hashes / WIDTH, hashes % WIDTH)
        };
        Ok(Self {
            store,
            size,
            saved_size: size,
            edge: (0..LEVELS).map(edge_of).collect::<Result<_>>()?,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, leaf: TreeHash) -> Result<()> {
        let mut hash = leaf;
        for (level, tile) in (0..).zip(&mut self.edge) {
            tile.push(hash);
            if (tile.len() as u64) < WIDTH {
                break;
            }
            write_tile(self.store, level, hashes_at(level, self.size) / WIDTH, tile)?;
            hash = root_of(tile).ok_or_else(|| damaged(self.store))?;
            tile.clear();
        }
        self.size += 1;
        Ok(())
    }

    /// Writes the tiles at the edge that have grown. The full ones have been written already.
    pub fn save(&mut self) -> Result<()> {
        for (level, tile) in (0..).zip(&self.edge) {
            let hashes = hashes_at(level, self.size);
            if hashes > hashes_at(level, self.saved_size) && !tile.is_empty() {
                write_tile(self.store, level, hashes / WIDTH, tile)?;
            }
        }
        self.saved_size = self.size;
        Ok(())
    }

    /// The root of a subtree of RFC 6962, which need not be full.
    pub fn root(&self, leaves: Range<u64>) -> Result<TreeHash> {
        let frontier = Frontier::new(leaves.end - leaves.start, self.full_subtrees(leaves)?);
        frontier.and_then(|it| it.root()).ok_or_else(|| damaged(self.store))
    }

    /// The roots of the full subtrees that such a subtree is made of, largest first.
    pub fn full_subtrees(&self, leaves: Range<u64>) -> Result<Vec<TreeHash>> {
        let mut roots = Vec::new();
        let mut start = leaves.start;
        while start < leaves.end {
            let height = (leaves.end - start).ilog2();
            roots.push(self.full_subtree(start, height)?);
            start += 1 << height;
        }
        Ok(roots)
    }

    fn full_subtree(&self, start: u64, height: u32) -> Result<TreeHash> {
        let level = height / HEIGHT;
        let first = hashes_at(level, start);
        let tile = match self.edge.get(level as usize) {
            Some(edge) if first / WIDTH == hashes_at(level, self.size) / WIDTH => Cow::Borrowed(edge),
            _ => Cow::Owned(read_tile(self.store, level, first / WIDTH, WIDTH)?),
        };
        let from = (first % WIDTH) as usize;
        let hashes = tile.get(from..from + (1 << (height % HEIGHT)));
        hashes.and_then(root_of).ok_or_else(|| damaged(self.store))
    }

    /// The path from the leaf `index` to the root of the first `size` leaves (RFC 6962, section 2.1.1).
    pub fn inclusion_proof(&self, index: u64, size: u64) -> Result<Vec<TreeHash>> {
        let mut path = Vec::new();
        let mut subtree = 0..size;
        while subtree.end - subtree.start > 1 {
            subtree = self.descend(subtree, index, &mut path)?;
        }
        path.reverse();
        Ok(path)
    }

    /// The proof that the whole tree extends its first `old_size` leaves (RFC 6962, section 2.1.2).
    pub fn consistency_proof(&self, old_size: u64) -> Result<Vec<TreeHash>> {
        let mut path = Vec::new();
        let mut subtree = 0..self.size;
        while old_size > 0 && subtree.end > old_size {
            subtree = self.descend(subtree, old_size - 1, &mut path)?;
        }
        // If that is the old tree itself, the witness has its root.
        if subtree.start > 0 {
            path.push(self.root(subtree)?);
        }
        path.reverse();
        Ok(path)
    }

    /// Gives the half of `subtree` that has the leaf `index`, and adds the root of the other half to `path`.
    fn descend(&self, subtree: Range<u64>, index: u64, path: &mut Vec<TreeHash>) -> Result<Range<u64>> {
        let middle = subtree.start + (1 << (subtree.end - subtree.start - 1).ilog2());
        let (own, other) = if index < middle {
            (subtree.start..middle, middle..subtree.end)
        } else {
            (middle..subtree.end, subtree.start..middle)
        };
        path.push(self.root(other)?);
        Ok(own)
    }
}

impl TreeHash {
    pub fn to_base64(self) -> String {
        BASE64.encode(self.0)
    }
}

/// How many hashes a tree of `size` leaves has at `level`.
fn hashes_at(level: u32, size: u64) -> u64 {
    size >> (level * HEIGHT)
}

fn root_of(hashes: &[TreeHash]) -> Option<TreeHash> {
    let mut tree = Frontier::default();
    hashes.iter().for_each(|hash| tree.push(*hash));
    tree.root()
}

fn tile_file(level: u32, index: u64) -> String {
    format!("tlog/tiles/{level}/{index}")
}

/// The first `count` hashes of a tile.
fn read_tile(store: &dyn Store, level: u32, index: u64, count: u64) -> Result<Vec<TreeHash>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let bytes = store.read_side_file(&tile_file(level, index))?.unwrap_or_default();
    let hashes = bytes
        .as_chunks()
        .0
        .get(..count as usize)
        .ok_or_else(|| damaged(store))?;
    Ok(hashes.iter().copied().map(TreeHash).collect())
}

fn write_tile(store: &dyn Store, level: u32, index: u64, hashes: &[TreeHash]) -> Result<()> {
    let bytes: Vec<_> = hashes.iter().flat_map(|hash| hash.0).collect();
    store.write_side_file(&tile_file(level, index), &bytes)
}

pub fn damaged(store: &dyn Store) -> Error {
    if !store.has_segments() {
        return Error::new(format!("the tree in {store} is damaged or incomplete")).help(
            "restore the table `metamcp_files`; or, if the ledger was never pruned, delete its row `tlog/head`, and `metamcp checkpoint` builds the tree again",
        );
    }
    Error::new(format!("the tree in {store}.tlog is damaged or incomplete")).help(
        "restore that folder; or, if the ledger was never pruned, move its `head` aside, and `metamcp checkpoint` builds the tree again",
    )
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;
    use sha2::Sha256;

    use super::*;
    use crate::core::chain::record_hash;

    fn bytes(hashes: &[TreeHash]) -> Vec<u8> {
        hashes.iter().flat_map(|hash| hash.0).collect()
    }

    #[test]
    fn roots_and_proofs_are_those_of_another_implementation_at_any_size() {
        let mut random = fastrand::Rng::with_seed(6962);
        let folder = tempfile::tempdir().unwrap();
        let store = crate::ledger::file::FileStore::new(&folder.path().join("ledger.jsonl"), None);
        let mut oracle = MemoryBackedTree::<Sha256, String>::new();
        let mut frontier = Frontier::default();
        let mut leaves = Vec::new();
        for size in (1..20).chain([1023, 1024, 1025, 2047, 2048, 3333, 4096, 5001]) {
            let mut tree = StoredTree::open(&store, frontier.size()).unwrap();
            while tree.size() < size {
                let text = random.u64(..).to_string();
                let leaf = TreeHash::leaf(&record_hash(&text, "")).unwrap();
                oracle.push(text);
                tree.push(leaf).unwrap();
                frontier.push(leaf);
                leaves.push(leaf);
            }
            tree.save().unwrap();

            let root = tree.root(0..size).unwrap();
            assert_eq!(root.0.as_slice(), oracle.root().as_bytes().as_slice());
            assert_eq!(
                Frontier::new(size, tree.full_subtrees(0..size).unwrap()).unwrap(),
                frontier
            );
            for index in [0, size / 2, size - 1]
                .into_iter()
                .chain((0..10).map(|_| random.u64(..size)))
            {
                let path = tree.inclusion_proof(index, size).unwrap();
                assert_eq!(bytes(&path), oracle.prove_inclusion(index as usize).as_bytes());
                let leaf = leaves[index as usize];
                assert_eq!(leaf.root_by(&path, index, size), Some(root));
                assert_ne!(leaf.root_by(&path, index + 1, size), Some(root));
                assert_eq!(leaf.root_by(&[&path[..], &[leaf]].concat(), index, size), None);

                let added = oracle.prove_consistency(index as usize);
                assert_eq!(bytes(&tree.consistency_proof(size - index).unwrap()), added.as_bytes());
            }
        }
    }
}
