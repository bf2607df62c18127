//! Verifying a receipt: the records of one call, each with a proof that it is in a witnessed tree.

use std::fmt::Display;

use super::approvals::ApprovalChecker;
use super::expectations::Expectations;
use super::fields;
use super::findings::{Findings, ProblemCode, ReceiptFindings, Unchecked};
use super::history::HistoryChecker;
use super::quorums::Quorums;
use super::replay::Replay;
use crate::core::approval::requests::{MAX_ANSWERS, OpenRequests};
use crate::core::bundle::error::{BundleError, FormError};
use crate::core::bundle::read::RECEIPT_SCHEMA;
use crate::core::chain::{SealedRecord, record_hash};
use crate::core::content::Content;
use crate::core::error::Error;
use crate::core::json::{Json, JsonBuf};
use crate::core::record::{Decision, Outcome, Record, Verdict};
use crate::core::text::cut;
use crate::core::tlog::proof::Proof;
use crate::core::tlog::tree::TreeHash;

/// Two policies, a held record, its answers, the decision and its outcome.
const MAX_PROOFS: usize = MAX_ANSWERS + 6;

#[derive(Default)]
pub struct Receipt {
    schema: String,
    proofs: Vec<String>,
    pub content: Content,
}

/// What makes a receipt fail.
struct Fault(ProblemCode, Option<u64>, String);

fn fault(code: ProblemCode, seq: u64, cause: impl Display) -> Fault {
    Fault(code, Some(seq), cause.to_string())
}

/// The call that the records are of.
struct Call<'a> {
    /// Its last decision.
    sealed: &'a SealedRecord,
    decision: &'a Decision,
    outcome: Option<&'a Outcome>,
}

impl Receipt {
    pub fn take_member(&mut self, key: &str, value: Json<'_>) {
        if key == "schema" {
            self.schema = cut(&value.as_str().unwrap_or_default(), 100).into_owned();
        }
    }

    pub fn take_proof(&mut self, proof: String) -> Result<(), FormError> {
        if self.proofs.len() == MAX_PROOFS {
            return Err(FormError::Part(Error::new(
                "there are more `proofs` than one call has records",
            )));
        }
        self.proofs.push(proof);
        Ok(())
    }

    pub fn check(&self, expected: &Expectations<'_>, findings: &mut Findings) -> Result<(), BundleError> {
        if self.schema != RECEIPT_SCHEMA {
            let found = self.schema.clone();
            return Err(FormError::UnknownSchema {
                found,
                known: RECEIPT_SCHEMA,
            }
            .into());
        }
        let is_alone = expected.keys.is_empty() && !findings.continued;
        let Some(mut quorums) = Quorums::new(expected).filter(|_| is_alone) else {
            let error = Error::new("a receipt is verified by itself, against a trust file");
            return Err(BundleError::Unreadable(
                error.help("pass --trust, and neither --key nor --after"),
            ));
        };
        let checked = self
            .proven_records(&mut quorums, findings)
            .and_then(|records| self.check_call(&records, expected, findings));
        match checked {
            Ok(()) => quorums.finish(findings),
            Err(Fault(code, seq, message)) => findings.add_problem(code, seq, message),
        }
        Ok(())
    }

    /// The records, in the order of their `seq`.
    fn proven_records(
        &self,
        quorums: &mut Quorums<'_>,
        findings: &mut Findings,
    ) -> Result<Vec<(SealedRecord, Record)>, Fault> {
        let malformed = || {
            Fault(
                ProblemCode::Form,
                None,
                "one of the `proofs` is not a tlog-proof with an `extra`".into(),
            )
        };
        let proofs: Option<Vec<_>> = self.proofs.iter().map(|text| Proof::parse(text)).collect();
        let mut proofs = proofs.ok_or_else(malformed)?;
        proofs.sort_by_key(|proof| proof.index);

        let mut records: Vec<(SealedRecord, Record)> = Vec::new();
        for proof in &proofs {
            let seq = proof.index;
            let sealed = proven_record(proof)?;
            if records.last().is_some_and(|(last, _)| last.seq == seq) {
                return Err(fault(ProblemCode::Form, seq, "it has two proofs"));
            }
            let record = sealed.record().map_err(|error| fault(ProblemCode::Form, seq, error))?;
            fields::check(&record, sealed.json()).map_err(|error| fault(ProblemCode::Form, seq, error))?;
            let Some(quorum) = quorums.weigh(&proof.checkpoint, findings) else {
                return Err(fault(ProblemCode::Witness, seq, quorums.why_none_counts(seq)));
            };
            // A policy may have been recorded long before the call, so its delay says nothing about that.
            if !matches!(record, Record::Policy(_)) {
                quorums.take_record(seq, sealed.timestamp.time());
                quorums.cover(quorum, findings);
            }
            records.push((sealed, record));
        }
        findings.records = records.len() as u64;
        Ok(records)
    }

    fn check_call(
        &self,
        records: &[(SealedRecord, Record)],
        expected: &Expectations<'_>,
        findings: &mut Findings,
    ) -> Result<(), Fault> {
        let Call {
            sealed,
            decision,
            outcome,
        } = one_call(records)?;
        let has_a_policy = records.iter().any(|(_, record)| matches!(record, Record::Policy(_)));
        let is_replayed = has_a_policy || decision.policy.is_none();
        if is_replayed {
            replay(records, expected, findings)?;
        } else if findings.approved {
            let cause = "the receipt has no policy to compare with the approved folder; ask for one that was made without --no-policy";
            return Err(fault(ProblemCode::Policy, sealed.seq, cause));
        }
        let checked = self.content.check(decision, outcome);
        checked.map_err(|error| fault(ProblemCode::Content, sealed.seq, error))?;

        let is_allowed = decision.verdict == Verdict::Allow;
        let unchecked = [
            (Unchecked::Policy, !is_replayed),
            (
                Unchecked::History,
                decision.in_request(&["context", "history"]).is_some(),
            ),
            (Unchecked::ApprovalUse, is_allowed && decision.ends_a_request()),
            (Unchecked::Run, decision.run.is_some()),
            (
                Unchecked::Outcome,
                outcome.is_none() && (is_allowed || decision.is_held()),
            ),
        ];
        let content = [
            ("args", self.content.args.is_some()),
            ("result", self.content.result.is_some()),
        ];
        findings.head = sealed.hash.to_string();
        findings.receipt = Some(ReceiptFindings {
            seq: sealed.seq,
            timestamp: sealed.timestamp.clone(),
            principal: decision.principal.clone(),
            server: decision.server.clone(),
            child_tool: decision.child_tool.clone(),
            method: decision.method.clone(),
            decision: decision.verdict,
            code: decision.code.clone(),
            status: outcome.map(|outcome| outcome.status),
            content: those_that_apply(content),
            unchecked: those_that_apply(unchecked),
        });
        Ok(())
    }
}

fn those_that_apply<T>(items: impl IntoIterator<Item = (T, bool)>) -> Vec<T> {
    items
        .into_iter()
        .filter_map(|(item, applies)| applies.then_some(item))
        .collect()
}

fn proven_record(proof: &Proof<'_>) -> Result<SealedRecord, Fault> {
    let seq = proof.index;
    let hash = record_hash(&proof.extra, "");
    if !TreeHash::leaf(&hash).is_some_and(|leaf| proof.is_of(leaf)) {
        return Err(fault(
            ProblemCode::Witness,
            seq,
            "its proof does not lead to the root of its checkpoint",
        ));
    }
    let unhashed = Json::parse(&proof.extra).map_err(|error| fault(ProblemCode::Form, seq, error))?;
    let json = unhashed.with("hash", Some(JsonBuf::of(&hash).view()));
    let sealed = SealedRecord::read(json.view()).map_err(|error| fault(ProblemCode::Chain, seq, error))?;
    if sealed.seq != seq {
        return Err(fault(
            ProblemCode::Witness,
            seq,
            format!("this leaf is the record {}", sealed.seq),
        ));
    }
    Ok(sealed)
}

/// Requires the records to be of one call: a decision, what it rests on, and its outcome.
fn one_call(records: &[(SealedRecord, Record)]) -> Result<Call<'_>, Fault> {
    let mut requests = OpenRequests::default();
    let mut call: Option<Call<'_>> = None;
    for (sealed, record) in records {
        let belongs = match (record, &mut call) {
            (Record::Policy(_), _) => true,
            (Record::Decision(decision), earlier) => {
                if decision.ends_a_request() {
                    let claimed = requests.claimed_by(decision, sealed.timestamp.time());
                    claimed.map_err(|error| fault(ProblemCode::Approval, sealed.seq, error))?;
                }
                let is_the_first = earlier
                    .replace(Call {
                        sealed,
                        decision,
                        outcome: None,
                    })
                    .is_none();
                is_the_first || decision.ends_a_request()
            }
            (Record::Approval(answer), Some(call)) => call.decision.is_held() && answer.call == call.sealed.seq,
            (Record::Outcome(outcome), Some(call)) => {
                call.decision.verdict == Verdict::Allow
                    && outcome.call == Some(call.sealed.seq)
                    && outcome.names() == call.decision.names()
                    && call.outcome.replace(outcome).is_none()
            }
            _ => false,
        };
        if !belongs {
            return Err(fault(
                ProblemCode::Form,
                sealed.seq,
                "it is no part of the receipt's call",
            ));
        }
        requests.take(sealed, record);
    }
    call.ok_or_else(|| Fault(ProblemCode::Form, None, "the receipt has no decision".into()))
}

/// Makes those checks of a bundle's decisions that need no other call.
fn replay(
    records: &[(SealedRecord, Record)],
    expected: &Expectations<'_>,
    findings: &mut Findings,
) -> Result<(), Fault> {
    let mut replay = Replay::new(expected.approved);
    let mut history = HistoryChecker::default();
    let mut approvals = ApprovalChecker::default();
    for (sealed, record) in records {
        let seq = sealed.seq;
        match record {
            Record::Policy(snapshot) => {
                history.take_policy(snapshot);
                replay
                    .add(snapshot.clone())
                    .map_err(|error| fault(error.code(), seq, error))?;
            }
            Record::Decision(decision) => {
                replay
                    .check(decision)
                    .map_err(|error| fault(error.code(), seq, error))?;
                let counted = history.check_alone(decision, &mut replay);
                counted.map_err(|error| fault(ProblemCode::History, seq, error))?;
                findings.replayed += u64::from(decision.request.is_some());
            }
            _ => {}
        }
        let approved = approvals.take(sealed, record, &mut replay);
        approved.map_err(|error| fault(ProblemCode::Approval, seq, error))?;
    }
    findings.approvals = approvals.counts;
    Ok(())
}
