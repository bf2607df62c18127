//! Holding every record against the tree that the checkpoints are of.
//!
//! The chain alone would not do. An operator can append leaves whose `prev` runs through a rewritten past, and a witness,
//! which sees only the tree, cosigns them. So the tree is built again from the records, and across bundles too.

use std::collections::BTreeMap;

use super::expectations::Expectations;
use super::findings::{Findings, ProblemCode};
use super::quorums::Quorums;
use crate::core::bundle::error::FormError;
use crate::core::bundle::manifest::Manifest;
use crate::core::chain::SealedRecord;
use crate::core::tlog::checkpoint::Checkpoint;
use crate::core::tlog::tree::{Frontier, TreeHash};
use crate::core::tlog::trust::Quorum;

pub struct TreeChecker<'a> {
    /// `None` without a trust file. The roots are checked all the same.
    quorums: Option<Quorums<'a>>,
    /// Whether to build the tree of a bundle that has no checkpoints, since a later one may have some.
    is_needed: bool,
    /// The tree of the records so far, if it is known.
    tree: Option<Frontier>,
    /// The origin that the last checkpoint claims.
    origin: Option<String>,
    /// The tree at the end of the earlier bundle, until this one has grown to its size.
    earlier: Option<Frontier>,
    /// Of the present bundle: its `frontier`, and by size, the checkpoints that the tree has yet to reach.
    frontier: Option<Vec<TreeHash>>,
    ahead: BTreeMap<u64, (TreeHash, Option<Quorum>)>,
    /// The `seq` after the last record that has been taken in.
    end_seq: u64,
}

/// What the bundle that `--after` names says of its log.
pub struct EarlierTree {
    tree: Option<Frontier>,
    origin: Option<String>,
}

impl<'a> TreeChecker<'a> {
    pub fn new(expected: &Expectations<'a>, is_needed: bool) -> Self {
        Self {
            quorums: Quorums::new(expected),
            is_needed: is_needed || expected.trust.is_some(),
            tree: None,
            origin: None,
            earlier: None,
            frontier: None,
            ahead: BTreeMap::new(),
            end_seq: 0,
        }
    }

    pub fn into_earlier(self) -> EarlierTree {
        EarlierTree {
            tree: self.tree,
            origin: self.origin,
        }
    }

    pub fn continue_from(&mut self, earlier: EarlierTree, findings: &mut Findings) {
        self.tree = earlier.tree;
        if let Some((quorums, origin)) = self.quorums.as_mut().zip(earlier.origin) {
            quorums.take_origin(&origin, findings);
        }
    }

    pub fn take_frontier(&mut self, roots: &[String]) -> Result<(), FormError> {
        let roots: Option<_> = roots.iter().map(|root| TreeHash::from_base64(root)).collect();
        self.frontier = Some(roots.ok_or(FormError::MalformedFrontier)?);
        Ok(())
    }

    pub fn take_checkpoint(&mut self, note: &str, findings: &mut Findings) -> Result<(), FormError> {
        let checkpoint = Checkpoint::parse(note).ok_or(FormError::MalformedCheckpoint)?;
        findings.checkpoints += 1;
        self.origin = Some(checkpoint.origin.to_owned());
        let quorum = self.quorums.as_mut().and_then(|it| it.weigh(&checkpoint, findings));
        let (root, known) = self.ahead.entry(checkpoint.size).or_insert((checkpoint.root, None));
        if *root == checkpoint.root {
            *known = known.iter().copied().chain(quorum).reduce(Quorum::with);
        } else {
            let message = format!("two checkpoints of size {} have different roots", checkpoint.size);
            findings.add_problem(ProblemCode::Witness, None, message);
        }
        Ok(())
    }

    /// Comes just before a bundle's records. `earlier` is the manifest of the bundle that it continues.
    pub fn begin(
        &mut self,
        manifest: &Manifest,
        earlier: Option<&Manifest>,
        findings: &mut Findings,
    ) -> Result<(), FormError> {
        let follows = earlier.is_some_and(|earlier| earlier.first < manifest.first);
        if follows && self.tree.is_none() && self.quorums.is_some() {
            let message = "the earlier bundle has no `frontier`, so its records cannot be held against the tree; \
                verify the two together without --trust, and this one alone with it";
            findings.add_problem(ProblemCode::Witness, None, message);
        }
        let own = match self.frontier.take() {
            Some(roots) => Some(Frontier::new(manifest.first, roots).ok_or(FormError::MalformedFrontier)?),
            None => (manifest.first == 0 && self.is_needed).then(Frontier::default),
        };
        if let Some(own) = own {
            if own
                .lone_leaf()
                .is_some_and(|leaf| Some(leaf) != TreeHash::leaf(&manifest.prev))
            {
                let message = "the chain follows another record than the leaf before it";
                findings.add_problem(ProblemCode::Witness, Some(manifest.first), message);
            }
            self.earlier = self.tree.replace(own);
        } else if earlier.is_some_and(|earlier| manifest.first < earlier.first) {
            // The earlier bundle's tree vouches for none of the records that only this one has.
            self.tree = None;
        }
        self.end_seq = self.end_seq.max(manifest.first);
        self.compare(findings);
        Ok(())
    }

    pub fn take_record(&mut self, sealed: &SealedRecord, findings: &mut Findings) {
        if sealed.seq >= self.end_seq {
            self.end_seq = sealed.seq + 1;
            if let Some(quorums) = &mut self.quorums {
                quorums.take_record(sealed.seq, sealed.timestamp.time());
            }
        }
        if let Some(tree) = self.tree.as_mut().filter(|tree| tree.size() == sealed.seq)
            && let Some(leaf) = TreeHash::leaf(&sealed.hash)
        {
            tree.push(leaf);
            self.compare(findings);
        }
    }

    /// Compares the tree with what the earlier bundle and the checkpoints say of one of its size.
    fn compare(&mut self, findings: &mut Findings) {
        let Some(tree) = &self.tree else { return };
        let size = tree.size();
        let earlier = self.earlier.take_if(|earlier| earlier.size() == size);
        if earlier.is_some_and(|earlier| earlier != *tree) {
            let message = "the records of the earlier bundle are not the leaves of this one's tree";
            findings.add_problem(ProblemCode::Witness, None, message);
        }
        let Some((root, quorum)) = self.ahead.remove(&size) else {
            return;
        };
        if tree.root() != Some(root) && size > 0 {
            let message = format!("the records up to this one do not give the root of the checkpoint of size {size}");
            findings.add_problem(ProblemCode::Witness, Some(size - 1), message);
        } else if let Some((quorums, quorum)) = self.quorums.as_mut().zip(quorum)
            && size == self.end_seq
        {
            quorums.cover(quorum, findings);
        }
    }

    /// Comes just after a bundle's records.
    pub fn end(&mut self, findings: &mut Findings) {
        if let Some(size) = std::mem::take(&mut self.ahead).keys().next_back() {
            let message = format!("the records do not reach the checkpoint of size {size}, or start after it");
            findings.add_problem(ProblemCode::Witness, None, message);
        }
    }

    pub fn finish(self, findings: &mut Findings) {
        if let Some(quorums) = self.quorums {
            quorums.finish(findings);
        }
    }
}
