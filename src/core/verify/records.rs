//! Checking what each record says, given those before it.

use super::approvals::ApprovalChecker;
use super::fields;
use super::findings::{Findings, MAX_LISTED, ProblemCode};
use super::history::HistoryChecker;
use super::open_calls::OpenCalls;
use super::recoveries::Recoveries;
use super::replay::Replay;
use super::times::{self, Times};
use crate::core::chain::SealedRecord;
use crate::core::policy::folder::PolicyFolder;
use crate::core::record::{Decision, Outcome, Record, RecordError, RecordType, Verdict};
use crate::core::recovery::RecoverySummary;

pub struct RecordChecker<'a> {
    pub replay: Replay<'a>,
    pub calls: OpenCalls,
    pub approvals: ApprovalChecker,
    pub history: HistoryChecker,
    pub recoveries: Recoveries,
    pub times: Times,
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

    fn unreadable(error: RecordError) -> Self {
        let code = match error {
            RecordError::NoType | RecordError::UnknownType(_) => ProblemCode::Chain,
            RecordError::Malformed {
                r#type: RecordType::Policy,
                ..
            } => ProblemCode::Policy,
            RecordError::Malformed { .. } => ProblemCode::Form,
        };
        Self::new(code, error)
    }
}

impl<'a> RecordChecker<'a> {
    pub fn new(approved: &'a [PolicyFolder]) -> Self {
        Self {
            replay: Replay::new(approved),
            calls: OpenCalls::default(),
            approvals: ApprovalChecker::default(),
            history: HistoryChecker::default(),
            recoveries: Recoveries::default(),
            times: Times::default(),
        }
    }

    /// Checks the next record, and takes it in. It gives what the record says, if that can be read.
    pub fn take(&mut self, sealed: &SealedRecord, findings: &mut Findings) -> Option<Record> {
        self.times.check_order(sealed, findings);
        let (record, checked) = match sealed.record() {
            Ok(record) => {
                let checked = self.check(sealed, &record, findings);
                (Some(record), checked)
            }
            Err(error) => (None, Err(RecordProblem::unreadable(error))),
        };
        if let Err(problem) = checked {
            findings.add_problem(problem.code, Some(sealed.seq), problem.message);
        }
        record
    }

    /// States what the records so far add up to.
    pub fn sum_up(&self, findings: &mut Findings) {
        findings.open = self.calls.seqs().len();
        findings.open_calls = self.calls.seqs().take(MAX_LISTED).collect();
        findings.approvals = self.approvals.counts.clone();
        findings.history = self.history.counts;
    }

    fn check(&mut self, sealed: &SealedRecord, record: &Record, findings: &mut Findings) -> Result<(), RecordProblem> {
        let checked = self.check_record(sealed, record, findings);
        let approved = self.approvals.take(sealed, record, &mut self.replay);
        let counted = self.history.take(sealed, record, &mut self.replay, findings);
        checked?;
        counted.map_err(|error| RecordProblem::new(ProblemCode::History, error))?;
        approved.map_err(|error| RecordProblem::new(ProblemCode::Approval, error))?;
        fields::check(record, sealed.json()).map_err(|error| RecordProblem::new(ProblemCode::Form, error))
    }

    fn check_record(
        &mut self,
        sealed: &SealedRecord,
        record: &Record,
        findings: &mut Findings,
    ) -> Result<(), RecordProblem> {
        match record {
            Record::Policy(snapshot) => {
                self.replay
                    .add(snapshot.clone())
                    .map_err(|error| RecordProblem::new(error.code(), error))?;
            }
            Record::Approval(_) => {}
            Record::Erasure(erasure) => findings.erased += erasure.calls.len() as u64,
            Record::Decision(decision) => self.check_decision(sealed, decision, findings)?,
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

    fn check_decision(
        &mut self,
        sealed: &SealedRecord,
        decision: &Decision,
        findings: &mut Findings,
    ) -> Result<(), RecordProblem> {
        let is_allowed = decision.verdict == Verdict::Allow;
        if is_allowed {
            self.calls.open(sealed.seq, decision);
        }
        times::check_context(sealed, decision, findings);
        self.replay
            .check(decision)
            .map_err(|error| RecordProblem::new(error.code(), error))?;
        if decision.request.is_some() {
            findings.replayed += 1;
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
}
