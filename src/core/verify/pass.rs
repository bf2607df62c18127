//! One pass over a bundle. Memory grows with its policies, open calls, approvals, recoveries and the calls
//! that count in a tally, not with its other records.

use std::path::{Path, PathBuf};

use ed25519_dalek::VerifyingKey;
use time::UtcDateTime;

use super::approvals::ApprovalChecker;
use super::findings::{Findings, MAX_LISTED, ProblemCode, Signed};
use super::history::HistoryChecker;
use super::open_calls::{EarlierCalls, OpenCalls};
use super::original::OriginalChecker;
use super::recoveries::Recoveries;
use super::replay::Replay;
use super::times::{self, Times};
use super::{fields, manifest};
use crate::core::bundle::error::{BundleError, FormError};
use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::read::{BundleFormat, Part, read_bundle};
use crate::core::bundle::signature::{Signature, key_name};
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::policy::folder::PolicyFolder;
use crate::core::record::{Decision, Outcome, Record, RecordError, RecordType, Verdict};
use crate::core::recovery::RecoverySummary;
use crate::core::text::cut;

pub struct Pass<'a> {
    pub findings: Findings,
    trusted_keys: &'a [VerifyingKey],
    head: ChainHead,
    signature: Option<Signature>,
    replay: Replay<'a>,
    calls: OpenCalls,
    approvals: ApprovalChecker,
    history: HistoryChecker,
    recoveries: Recoveries,
    times: Times,
    original: OriginalChecker,
    /// The manifest of the bundle that this one must continue, and whether the chain has passed through its head.
    earlier: Option<Manifest>,
    has_joined_earlier: bool,
    left_open: LeftOpen,
}

/// What a bundle leaves for the one that continues it.
pub struct EarlierBundle {
    manifest: Manifest,
    calls: EarlierCalls,
    left_open: LeftOpen,
}

/// What an earlier bundle must be read again for. It may reach into the later one, whose start is not known at first.
#[derive(Default)]
struct LeftOpen {
    /// Its file, if it has tallies or a person was asked in it.
    path: Option<PathBuf>,
    /// The time of its first record.
    start: Option<UtcDateTime>,
}

/// What is wrong with one record.
struct RecordProblem {
    code: ProblemCode,
    message: String,
}

impl RecordProblem {
    fn new(code: ProblemCode, cause: impl std::fmt::Display) -> Self {
        Self {
            code,
            message: cause.to_string(),
        }
    }
}

impl<'a> Pass<'a> {
    pub fn new(trusted_keys: &'a [VerifyingKey], approved: &'a [PolicyFolder], must_continue: bool) -> Self {
        Self {
            findings: Findings {
                continued: must_continue,
                approved: !approved.is_empty(),
                ..Findings::default()
            },
            trusted_keys,
            head: ChainHead::default(),
            signature: None,
            replay: Replay::new(approved),
            calls: OpenCalls::default(),
            approvals: ApprovalChecker::default(),
            history: HistoryChecker::default(),
            recoveries: Recoveries::default(),
            times: Times::default(),
            original: OriginalChecker::default(),
            earlier: None,
            has_joined_earlier: false,
            left_open: LeftOpen::default(),
        }
    }

    pub fn continue_from(&mut self, earlier: EarlierBundle) {
        self.calls.earlier = Some(earlier.calls);
        self.earlier = Some(earlier.manifest);
        self.left_open = earlier.left_open;
    }

    /// Checks the bundle at `path`, and says whether it was well-formed enough for every check to be made.
    pub fn run(&mut self, path: &Path) -> Result<bool> {
        let format = read_bundle(path, |part| self.take(part));
        match format.and_then(|format| Ok(self.finish(format)?)) {
            Ok(()) => Ok(true),
            Err(BundleError::Unreadable(error)) => Err(error),
            Err(BundleError::Malformed(error)) => {
                let end = self.findings.manifest.as_ref().map_or(0, Manifest::end_seq);
                let is_among_records = self.findings.records > 0 && self.head.next_seq < end;
                self.findings
                    .add_problem(ProblemCode::Form, is_among_records.then_some(self.head.next_seq), error);
                Ok(false)
            }
        }
    }

    fn take(&mut self, part: Part<'_>) -> Result<(), FormError> {
        match part {
            Part::Manifest(manifest) => self.begin(manifest)?,
            Part::Policy(snapshot) => {
                self.history.take_policy(&snapshot);
                self.replay
                    .add_carried(snapshot)
                    .map_err(|it| FormError::Part(Error::new(it)))?;
            }
            Part::Record(json) => self.take_record(json),
            Part::Signature(signature) => self.signature = Some(signature),
            Part::OriginalMember(key, value) => self.original.take_member(key, value),
            Part::OriginalEntry(json) => self.original.take_entry(json, &mut self.findings)?,
        }
        Ok(())
    }

    fn begin(&mut self, manifest: Manifest) -> Result<(), FormError> {
        manifest.check_form()?;
        if (manifest.first == 0) != (manifest.prev == Digest::zero()) {
            self.findings.add_problem(
                ProblemCode::Manifest,
                None,
                "`prev` is all zeros at record 0, and nowhere else",
            );
        }
        self.head = manifest.start();
        self.calls.first_seq = manifest.first;
        self.take_in_earlier(manifest.first);
        self.findings.manifest = Some(manifest);
        self.check_head();
        Ok(())
    }

    fn take_in_earlier(&mut self, first_seq: u64) {
        let known_from = self
            .earlier
            .as_ref()
            .map_or(first_seq, |earlier| earlier.first.min(first_seq));
        self.approvals = ApprovalChecker::new(known_from);
        self.history = HistoryChecker::new(known_from, self.left_open.start.filter(|_| known_from < first_seq));
        let Some(path) = &self.left_open.path else { return };
        let read = read_bundle(path, |part| {
            match part {
                Part::Policy(snapshot) => self.history.take_policy(&snapshot),
                Part::Record(json) => {
                    if let Ok(sealed) = SealedRecord::read(json)
                        && let Ok(record) = sealed.record()
                        && sealed.seq < first_seq
                    {
                        self.approvals.fold(&sealed, &record);
                        self.history.fold(&sealed, &record);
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

    /// Holds the chain's present head against what the manifests say of it.
    fn check_head(&mut self) {
        let ledger = self.findings.manifest.as_ref().map(|manifest| &manifest.ledger);
        if self.head.next_seq == 1 && ledger != Some(&self.head.hash) {
            let message = "the manifest's `ledger` is not this record's hash";
            self.findings.add_problem(ProblemCode::Manifest, Some(0), message);
        }
        if !self.has_joined_earlier {
            self.has_joined_earlier = self.earlier.as_ref().is_some_and(|earlier| earlier.end() == self.head);
        }
    }

    fn take_record(&mut self, json: Json<'_>) {
        let seq = self.head.next_seq;
        self.findings.records += 1;
        let sealed = match SealedRecord::read(json) {
            Ok(sealed) => sealed,
            Err(error) => {
                self.findings.add_problem(ProblemCode::Chain, Some(seq), error);
                // Take its word for its hash, so that the next record is not blamed too.
                let hash = Digest::stated(cut(&json.get_str("hash").unwrap_or_default(), 64));
                self.head = ChainHead {
                    next_seq: seq + 1,
                    hash,
                };
                return;
            }
        };
        if let Err(error) = self.head.advance(&sealed) {
            self.findings.add_problem(ProblemCode::Chain, Some(seq), error);
        }
        self.check_head();
        self.times.check_order(&sealed, &mut self.findings);
        if let Err(problem) = self.check_content(&sealed) {
            self.findings
                .add_problem(problem.code, Some(sealed.seq), problem.message);
        }
    }

    fn check_content(&mut self, sealed: &SealedRecord) -> Result<(), RecordProblem> {
        let record = sealed.record().map_err(|error| {
            let code = match error {
                RecordError::NoType | RecordError::UnknownType(_) => ProblemCode::Chain,
                RecordError::Malformed {
                    r#type: RecordType::Policy,
                    ..
                } => ProblemCode::Policy,
                RecordError::Malformed { .. } => ProblemCode::Form,
            };
            RecordProblem::new(code, error)
        })?;
        let checked = self.check_record(sealed, &record);
        let approved = self.approvals.take(sealed, &record, &mut self.replay);
        let counted = self.history.take(sealed, &record, &mut self.replay, &mut self.findings);
        checked?;
        counted.map_err(|error| RecordProblem::new(ProblemCode::History, error))?;
        approved.map_err(|error| RecordProblem::new(ProblemCode::Approval, error))?;
        fields::check(&record, sealed.json()).map_err(|error| RecordProblem::new(ProblemCode::Form, error))
    }

    fn check_record(&mut self, sealed: &SealedRecord, record: &Record) -> Result<(), RecordProblem> {
        match record {
            Record::Policy(snapshot) => {
                self.replay
                    .add(snapshot.clone())
                    .map_err(|error| RecordProblem::new(error.code(), error))?;
            }
            Record::Approval(_) => {}
            Record::Decision(decision) => self.check_decision(sealed, decision)?,
            Record::Outcome(outcome) => self.check_outcome(sealed.seq, outcome)?,
            Record::Recovery(recovery) => {
                self.recoveries.add(RecoverySummary::new(
                    recovery,
                    sealed.seq,
                    &sealed.timestamp,
                    Some(&sealed.prev),
                ));
            }
        }
        Ok(())
    }

    fn check_decision(&mut self, sealed: &SealedRecord, decision: &Decision) -> Result<(), RecordProblem> {
        let is_allowed = decision.verdict == Verdict::Allow;
        if is_allowed {
            self.calls.open(sealed.seq, decision);
        }
        times::check_context(sealed, decision, &mut self.findings);
        self.replay
            .check(decision)
            .map_err(|error| RecordProblem::new(error.code(), error))?;
        if decision.request.is_some() {
            self.findings.replayed += 1;
        }
        match decision.run {
            Some(run) if is_allowed && !self.calls.is_step_of(run, decision, sealed.seq) => Err(RecordProblem::new(
                ProblemCode::Replay,
                format!(
                    "it is a step of record {run}, which is not a running, allowed run of its Method by its principal"
                ),
            )),
            _ => Ok(()),
        }
    }

    fn check_outcome(&mut self, seq: u64, outcome: &Outcome) -> Result<(), RecordProblem> {
        let call = outcome
            .call
            .ok_or_else(|| RecordProblem::new(ProblemCode::Form, "an outcome needs a `call`"))?;
        if !self.calls.close(call, outcome, seq) {
            let message = format!("record {call} is not an `allow` of this call that still lacks an outcome");
            return Err(RecordProblem::new(ProblemCode::Outcome, message));
        }
        Ok(())
    }

    fn finish(&mut self, format: BundleFormat) -> Result<(), FormError> {
        let (BundleFormat::Evidence, Some(manifest)) = (format, self.findings.manifest.clone()) else {
            return self.original.finish(!self.trusted_keys.is_empty(), &mut self.findings);
        };
        manifest::check_end(&manifest, &self.head, &mut self.findings);
        self.replay.check_carried(&manifest, &mut self.findings);
        if let Some(earlier) = &self.earlier
            && let Err(gap) = manifest::check_continuity(earlier, &manifest, self.has_joined_earlier)
        {
            let message = format!("this bundle does not continue the earlier one: {gap}");
            self.findings.add_problem(ProblemCode::Continuity, None, message);
        }
        self.times.finish(
            self.head.next_seq.saturating_sub(1),
            &manifest.generated_at,
            &mut self.findings,
        );
        self.findings.head = self.head.hash.to_string();
        self.findings.open = self.calls.seqs().len();
        self.findings.open_calls = self.calls.seqs().take(MAX_LISTED).collect();
        self.findings.approvals = self.approvals.counts.clone();
        self.findings.history = self.history.counts;
        self.check_signature(&manifest);
        Ok(())
    }

    fn check_signature(&mut self, manifest: &Manifest) {
        let findings = &mut self.findings;
        let needs_a_trusted_signer = !self.trusted_keys.is_empty();
        let Some(signature) = &self.signature else {
            if needs_a_trusted_signer {
                findings.add_problem(ProblemCode::Signature, None, "the bundle is not signed");
            }
            return;
        };
        findings.signature = Signed::Unchecked;
        let Some(signer) = signature.signer(manifest) else {
            return findings.add_problem(ProblemCode::Signature, None, "the signature does not fit the manifest");
        };
        findings.signer = Some(key_name(&signer));
        if self.trusted_keys.contains(&signer) {
            findings.signature = Signed::Trusted;
        } else if needs_a_trusted_signer {
            let message = format!("the signer, {}, is none of the keys given", key_name(&signer));
            findings.add_problem(ProblemCode::Signature, None, message);
        }
    }

    /// `None` for a bundle of the TypeScript MetaMCP.
    pub fn into_earlier(self, path: &Path) -> Option<EarlierBundle> {
        let manifest = self.findings.manifest?;
        Some(EarlierBundle {
            calls: self.calls.into_earlier(manifest.end_seq()),
            left_open: LeftOpen {
                path: (!self.approvals.is_empty() || !self.history.is_empty()).then(|| path.to_owned()),
                start: self.history.known_since,
            },
            manifest,
        })
    }

    /// Settles the recoveries, for which this bundle and the earlier one may have to be read again.
    pub fn into_findings(mut self, path: &Path, earlier_path: Option<&Path>) -> Findings {
        if let Some(manifest) = &self.findings.manifest {
            self.recoveries.look_up(path, manifest);
        }
        if let Some((path, manifest)) = earlier_path.zip(self.earlier.as_ref()) {
            self.recoveries.look_up(path, manifest);
        }
        self.recoveries
            .conclude(self.earlier.as_ref().map(Manifest::end_seq), &mut self.findings);
        self.findings
    }
}
