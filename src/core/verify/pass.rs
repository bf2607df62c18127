//! One pass over a bundle, or over several that are one history. Memory grows with the policies, checkpoints, open calls,
//! approvals, recoveries and the calls that count in a tally, not with the other records.

use std::path::{Path, PathBuf};

use time::UtcDateTime;

use super::approvals::ApprovalChecker;
use super::expectations::Expectations;
use super::findings::{Findings, ProblemCode};
use super::manifest;
use super::observer::Observer;
use super::open_calls::EarlierCalls;
use super::original::OriginalChecker;
use super::receipt::Receipt;
use super::records::RecordChecker;
use super::tree::{EarlierTree, TreeChecker};
use crate::core::bundle::error::{BundleError, FormError};
use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::read::{BundleFormat, Part, Records, read_bundle, read_in_order};
use crate::core::bundle::signature::Signature;
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::text::cut;

pub struct Pass<'a> {
    pub findings: Findings,
    /// Whether a bundle's checkpoints came after its records, so that it must be read again, with the records last.
    pub has_late_checkpoints: bool,
    expected: Expectations<'a>,
    records: RecordChecker<'a>,
    tree: TreeChecker<'a>,
    bundle: Bundle,
    /// The bundles that have been read, and before them the one that `--after` names.
    before: Vec<(PathBuf, Manifest)>,
    /// The `seq` after the last record that has been checked, once one bundle has been read.
    checked_to: Option<u64>,
    left_open: LeftOpen,
}

/// The bundle that is being read.
#[derive(Default)]
struct Bundle {
    manifest: Option<Manifest>,
    has_begun: bool,
    head: ChainHead,
    count: u64,
    signature: Option<Signature>,
    /// Whether its chain has passed through the head of the bundle before.
    has_joined: bool,
    original: OriginalChecker,
    receipt: Receipt,
}

/// What the bundle that `--after` names leaves for the one that continues it.
pub struct EarlierBundle {
    path: PathBuf,
    manifest: Manifest,
    calls: EarlierCalls,
    tree: EarlierTree,
    left_open: LeftOpen,
}

/// What that bundle must be read again for. It may reach into the later one, whose start is not known at first.
#[derive(Default)]
struct LeftOpen {
    /// Its file, if it has tallies or a person was asked in it.
    path: Option<PathBuf>,
    /// The time of its first record.
    start: Option<UtcDateTime>,
}

impl<'a> Pass<'a> {
    /// `is_continued` says whether another bundle will follow the first.
    pub fn new(expected: Expectations<'a>, is_continued: bool) -> Self {
        Self {
            findings: Findings {
                continued: expected.after.is_some(),
                approved: !expected.approved.is_empty(),
                ..Findings::default()
            },
            has_late_checkpoints: false,
            records: RecordChecker::new(expected.approved),
            tree: TreeChecker::new(&expected, is_continued),
            expected,
            bundle: Bundle::default(),
            before: Vec::new(),
            checked_to: None,
            left_open: LeftOpen::default(),
        }
    }

    pub fn continue_from(&mut self, earlier: EarlierBundle) {
        self.records.calls.earlier = Some(earlier.calls);
        self.tree.continue_from(earlier.tree, &mut self.findings);
        self.before.push((earlier.path, earlier.manifest));
        self.left_open = earlier.left_open;
    }

    /// Checks the file at `path`, and says whether it was well-formed enough for every check to be made.
    pub fn run(&mut self, path: &Path, order: Records, observer: &mut dyn Observer) -> Result<bool> {
        self.bundle = Bundle::default();
        let format = read_in_order(path, order, |part| self.take(part, observer));
        match format.and_then(|format| self.finish(path, format)) {
            Ok(()) => Ok(true),
            Err(BundleError::Unreadable(error)) => Err(error),
            Err(BundleError::Malformed(error)) => {
                let Bundle {
                    manifest, head, count, ..
                } = &self.bundle;
                let is_among_records = *count > 0 && head.next_seq < manifest.as_ref().map_or(0, Manifest::end_seq);
                self.findings
                    .add_problem(ProblemCode::Form, is_among_records.then_some(head.next_seq), error);
                Ok(false)
            }
        }
    }

    fn take(&mut self, part: Part<'_>, observer: &mut dyn Observer) -> Result<(), FormError> {
        match part {
            Part::Manifest(manifest) => self.take_manifest(manifest)?,
            Part::Policy(snapshot) => {
                observer.policy(&snapshot);
                self.records.history.take_policy(&snapshot);
                let added = self.records.replay.add_carried(snapshot);
                added.map_err(|it| FormError::Part(Error::new(it)))?;
            }
            Part::Frontier(_) | Part::Checkpoint(_) if self.bundle.has_begun => self.has_late_checkpoints = true,
            Part::Frontier(roots) => self.tree.take_frontier(&roots)?,
            Part::Checkpoint(note) => self.tree.take_checkpoint(&note, &mut self.findings)?,
            Part::Record(json) => {
                self.begin()?;
                self.take_record(json, observer);
            }
            Part::Signature(signature) => self.bundle.signature = Some(signature),
            Part::OriginalMember(key, value) => {
                self.bundle.receipt.take_member(key, value);
                self.bundle.original.take_member(key, value);
            }
            Part::OriginalEntry(json) => {
                observer.original_entry(json.get("entry").unwrap_or(Json::NULL));
                self.bundle.original.take_entry(json, &mut self.findings)?;
            }
            Part::Proof(proof) => self.bundle.receipt.take_proof(proof)?,
            Part::Content(content) => self.bundle.receipt.content = content,
        }
        Ok(())
    }

    fn take_manifest(&mut self, manifest: Manifest) -> Result<(), FormError> {
        manifest.check_form()?;
        if (manifest.first == 0) != (manifest.prev == Digest::zero()) {
            let message = "`prev` is all zeros at record 0, and nowhere else";
            self.findings.add_problem(ProblemCode::Manifest, None, message);
        }
        if self.checked_to.is_none() {
            self.findings.first = manifest.first;
            self.records.calls.first_seq = manifest.first;
            self.take_in_earlier(manifest.first);
        }
        // A gap is the cause of whatever else it makes wrong, so it is stated first.
        if self.checked_to.is_some_and(|end| manifest.first > end) {
            self.check_continuity(&manifest);
            self.bundle.has_joined = true;
        }
        self.bundle.head = manifest.start();
        self.bundle.manifest = Some(manifest.clone());
        self.findings.manifest = Some(manifest);
        self.check_head();
        Ok(())
    }

    /// All that must come before the records has come.
    fn begin(&mut self) -> Result<(), FormError> {
        match &self.bundle.manifest {
            Some(manifest) if !std::mem::replace(&mut self.bundle.has_begun, true) => {
                let earlier = self.before.last().map(|(_, earlier)| earlier);
                self.tree.begin(manifest, earlier, &mut self.findings)
            }
            _ => Ok(()),
        }
    }

    fn take_in_earlier(&mut self, first_seq: u64) {
        let known_from = self.earlier().map_or(first_seq, |earlier| earlier.first.min(first_seq));
        let RecordChecker { approvals, history, .. } = &mut self.records;
        *approvals = ApprovalChecker::new(known_from);
        history.start_at(known_from, self.left_open.start.filter(|_| known_from < first_seq));
        let Some(path) = &self.left_open.path else { return };
        let read = read_bundle(path, |part| {
            match part {
                Part::Policy(snapshot) => history.take_policy(&snapshot),
                Part::Record(json) => {
                    if let Ok(sealed) = SealedRecord::read(json)
                        && let Ok(record) = sealed.record()
                        && sealed.seq < first_seq
                    {
                        approvals.fold(&sealed, &record);
                        history.fold(&sealed, &record);
                    }
                }
                _ => {}
            }
            Ok(())
        });
        if read.is_err() {
            let message = "the earlier bundle changed while it was read";
            self.findings.add_problem(ProblemCode::Continuity, None, message);
        }
    }

    /// The manifest of the bundle that the present one must continue.
    fn earlier(&self) -> Option<&Manifest> {
        self.before.last().map(|(_, manifest)| manifest)
    }

    fn check_continuity(&mut self, manifest: &Manifest) {
        if let Some(earlier) = self.earlier()
            && let Err(gap) = manifest::check_continuity(earlier, manifest, self.bundle.has_joined)
        {
            let message = format!("this bundle does not continue the earlier one: {gap}");
            self.findings.add_problem(ProblemCode::Continuity, None, message);
        }
    }

    /// Holds the chain's present head against what the manifests say of it.
    fn check_head(&mut self) {
        let head = &self.bundle.head;
        let ledger = self.bundle.manifest.as_ref().map(|manifest| &manifest.ledger);
        if head.next_seq == 1 && ledger != Some(&head.hash) {
            let message = "the manifest's `ledger` is not this record's hash";
            self.findings.add_problem(ProblemCode::Manifest, Some(0), message);
        }
        if !self.bundle.has_joined {
            self.bundle.has_joined = self.earlier().is_some_and(|earlier| earlier.end() == *head);
        }
    }

    fn take_record(&mut self, json: Json<'_>, observer: &mut dyn Observer) {
        let seq = self.bundle.head.next_seq;
        // Bundles may overlap. If this one joins the one before, the records that both have are the same.
        let is_new = self.checked_to.is_none_or(|end| seq >= end);
        self.bundle.count += 1;
        self.findings.records += u64::from(is_new);
        let sealed = match SealedRecord::read(json) {
            Ok(sealed) => sealed,
            Err(error) => {
                self.findings.add_problem(ProblemCode::Chain, Some(seq), error);
                // Take its word for its hash, so that the next record is not blamed too.
                self.bundle.head = ChainHead {
                    next_seq: seq + 1,
                    hash: Digest::stated(cut(&json.get_str("hash").unwrap_or_default(), 64)),
                };
                return;
            }
        };
        if let Err(error) = self.bundle.head.advance(&sealed) {
            self.findings.add_problem(ProblemCode::Chain, Some(seq), error);
        }
        self.check_head();
        if is_new {
            if let Some(record) = self.records.take(&sealed, &mut self.findings) {
                observer.record(&sealed, record);
            }
        } else if let Some(policy) = sealed.json().get_str("policy") {
            self.records.replay.note_use(&Digest::stated(policy));
        }
        self.tree.take_record(&sealed, &mut self.findings);
    }

    fn finish(&mut self, path: &Path, format: BundleFormat) -> Result<(), BundleError> {
        let manifest = match (format, self.bundle.manifest.clone()) {
            (BundleFormat::Evidence, Some(manifest)) => manifest,
            (BundleFormat::Receipt, _) => return self.bundle.receipt.check(&self.expected, &mut self.findings),
            _ => return Ok(self.bundle.original.finish(&self.expected, &mut self.findings)?),
        };
        self.begin()?;
        manifest::check_end(&manifest, &self.bundle.head, self.bundle.count, &mut self.findings);
        self.records.replay.check_carried(&manifest, &mut self.findings);
        self.check_continuity(&manifest);
        let Bundle { head, signature, .. } = &self.bundle;
        let findings = &mut self.findings;
        self.tree.end(findings);
        let last_seq = head.next_seq.saturating_sub(1);
        self.records.times.finish(last_seq, &manifest.generated_at, findings);
        self.records.sum_up(findings);
        findings.head = head.hash.to_string();
        let signed = manifest::check_signature(&manifest, signature.as_ref(), &self.expected, findings);
        findings.signature = match self.checked_to {
            Some(_) => signed.min(findings.signature),
            None => signed,
        };
        self.checked_to = Some(manifest.end_seq());
        self.before.push((path.to_owned(), manifest));
        Ok(())
    }

    /// `None` unless a bundle with a manifest has been read.
    pub fn into_earlier(mut self) -> Option<EarlierBundle> {
        let (path, manifest) = self.before.pop()?;
        let RecordChecker {
            calls,
            approvals,
            history,
            ..
        } = self.records;
        Some(EarlierBundle {
            calls: calls.into_earlier(manifest.end_seq()),
            tree: self.tree.into_earlier(),
            left_open: LeftOpen {
                path: (!approvals.is_empty() || !history.is_empty()).then(|| path.clone()),
                start: history.known_since,
            },
            path,
            manifest,
        })
    }

    /// Makes the checks that are of all the bundles together. For the recoveries, they may have to be read again.
    pub fn into_findings(mut self) -> Findings {
        self.findings.bundle = None;
        for (path, manifest) in self.before.iter().rev() {
            self.records.recoveries.look_up(path, manifest);
        }
        let first_end = self.before.first().map(|(_, manifest)| manifest.end_seq());
        let continued_from = first_end.filter(|_| self.before.len() > 1);
        self.records.recoveries.conclude(continued_from, &mut self.findings);
        if self.checked_to.is_some() {
            self.tree.finish(&mut self.findings);
        }
        self.findings
    }
}
