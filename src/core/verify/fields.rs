//! Whether a record's fields agree with each other.
//!
//! Whoever holds the key can hash any record again, and readers such as `log` and `report` show fields that replay does
//! not need. So those are checked too. Nothing here refuses what a gateway ever wrote.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::core::approval::statement::Approval;
use crate::core::json::{Json, JsonBuf, Kind, field_names, word};
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{
    Decision, Erasure, Outcome, RECORDED_NAME_BYTES, RECORDED_NAMES, Record, RecordType, Recovery, Status, Verdict,
};
use crate::core::text::{MASK, cut};

#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("a record of the type `{}` has no `{field}`", word(record_type))]
    Misplaced { record_type: RecordType, field: String },
    #[error("its `{0}` has the wrong type")]
    WrongType(String),
    #[error("it allows, and has a refusal's `code`, `error` or `success`")]
    AllowWithRefusal,
    #[error("it refuses, and says `success`")]
    RefusalWithSuccess,
    #[error("it has one of `run` and `step` without the other")]
    HalfAStep,
    #[error("it has `reasons`, though policy was not asked")]
    ReasonsWithoutRequest,
    #[error("its `args` do not give its `argsDigest` and `argNames`")]
    ArgumentsDisagree,
    #[error("its `status` and its `success` disagree")]
    StatusDisagrees,
    #[error("it succeeded, and has an `error`")]
    SuccessWithError,
    #[error("its `status` is `gaps`, which only a Method's run can have")]
    CallWithGaps,
    #[error("it has `questions`, which only a call can have")]
    QuestionsWithoutCall,
    #[error("it holds a call, and has no `argsExact`, or is a step of a Method")]
    CannotBeHeld,
    #[error("it erases a call that does not come before it")]
    ErasesALaterCall,
}

/// `record` is what was read from `json`.
pub fn check(record: &Record, json: Json<'_>) -> Result<(), FieldError> {
    match record {
        Record::Policy(_) => check_members(RecordType::Policy, json),
        Record::Decision(decision) => {
            check_members(RecordType::Decision, json)?;
            check_decision(decision)
        }
        Record::Outcome(outcome) => {
            check_members(RecordType::Outcome, json)?;
            check_outcome(outcome)
        }
        Record::Recovery(recovery) => {
            check_members(RecordType::Recovery, json)?;
            recovery.outcome.as_ref().map_or(Ok(()), check_outcome)
        }
        Record::Approval(approval) => {
            check_members(RecordType::Approval, json)?;
            check_approval(approval, json)
        }
        Record::Erasure(erasure) => {
            check_members(RecordType::Erasure, json)?;
            let seq = json.get("seq").and_then(Json::as_u64);
            if erasure.calls.iter().any(|call| Some(*call) >= seq) {
                return Err(FieldError::ErasesALaterCall);
            }
            Ok(())
        }
    }
}

/// Each field that has a meaning, and the types of record that may have it.
static FIELDS: LazyLock<HashMap<&str, Vec<RecordType>>> = LazyLock::new(|| {
    let orphan_outcome: Vec<_> = field_names::<Outcome>()
        .iter()
        .copied()
        .filter(|name| *name != "call")
        .collect();
    let mut fields = HashMap::<_, Vec<_>>::new();
    for (record_type, names) in [
        (RecordType::Policy, field_names::<PolicySnapshot>()),
        (RecordType::Decision, field_names::<Decision>()),
        (RecordType::Outcome, field_names::<Outcome>()),
        (RecordType::Recovery, field_names::<Recovery>()),
        (RecordType::Recovery, &orphan_outcome),
        (RecordType::Approval, field_names::<Approval>()),
        (RecordType::Erasure, field_names::<Erasure>()),
    ] {
        for name in names {
            fields.entry(*name).or_default().push(record_type);
        }
    }
    fields.remove("shadow");
    fields
});

/// The fields that are objects. No other is.
const OBJECT_FIELDS: [&str; 6] = ["sources", "data", "request", "statement", "signature", "tallies"];

/// Reading a record is more lenient than another reader may be. It skips the fields of other types, takes `null` for an
/// absent field, and takes `{"allow": null}` for `"allow"`.
fn check_members(record_type: RecordType, json: Json<'_>) -> Result<(), FieldError> {
    for (field, value) in json.members() {
        let Some(holders) = FIELDS.get(&*field) else { continue };
        if !holders.contains(&record_type) {
            return Err(FieldError::Misplaced {
                record_type,
                field: field.into_owned(),
            });
        }
        let is_object = value.kind() == Kind::Object;
        if value.kind() == Kind::Null || is_object != OBJECT_FIELDS.contains(&&*field) {
            return Err(FieldError::WrongType(field.into_owned()));
        }
    }
    Ok(())
}

fn check_decision(decision: &Decision) -> Result<(), FieldError> {
    let is_allowed = decision.verdict == Verdict::Allow;
    if is_allowed && (decision.code.is_some() || decision.error.is_some() || decision.success.is_some()) {
        return Err(FieldError::AllowWithRefusal);
    }
    if decision.success == Some(true) {
        return Err(FieldError::RefusalWithSuccess);
    }
    if decision.run.is_some() != decision.step.is_some() {
        return Err(FieldError::HalfAStep);
    }
    if decision.is_held() && (decision.args_exact.is_none() || decision.run.is_some()) {
        return Err(FieldError::CannotBeHeld);
    }
    let has_reasons = decision.reasons.as_ref().is_some_and(|reasons| !reasons.is_empty());
    if is_allowed && has_reasons && decision.request.is_none() {
        return Err(FieldError::ReasonsWithoutRequest);
    }
    check_arguments(decision)
}

fn check_arguments(decision: &Decision) -> Result<(), FieldError> {
    // Arguments that were masked or cut give neither the digest nor the names.
    let unmasked = decision.args.as_deref().filter(|args| !args.contains(MASK));
    let Some(args) = unmasked.and_then(|args| Json::parse(args).ok()) else {
        return Ok(());
    };
    let names = args
        .members()
        .take(RECORDED_NAMES)
        .map(|(name, _)| cut(&name, RECORDED_NAME_BYTES).into_owned());
    let mut names: Vec<_> = names.collect();
    names.sort();
    let has_other_names = unmasked_arg_names(decision).is_some_and(|listed| names != listed);
    if decision.args_digest != Some(args.digest()) || has_other_names {
        return Err(FieldError::ArgumentsDisagree);
    }
    Ok(())
}

/// A decision's `argNames`, unless one of them may have been masked.
pub fn unmasked_arg_names(decision: &Decision) -> Option<&[String]> {
    // The cut at the end of a long name may have taken half of a mask.
    let may_be_masked = |name: &String| name.contains(MASK) || name.len() > RECORDED_NAME_BYTES;
    decision
        .arg_names
        .as_deref()
        .filter(|names| !names.iter().any(may_be_masked))
}

fn check_outcome(outcome: &Outcome) -> Result<(), FieldError> {
    if outcome
        .success
        .is_some_and(|success| success != outcome.status.is_success())
    {
        return Err(FieldError::StatusDisagrees);
    }
    if outcome.status.is_success() && outcome.error.is_some() {
        return Err(FieldError::SuccessWithError);
    }
    if outcome.status == Status::Gaps && outcome.child_tool.is_some() {
        return Err(FieldError::CallWithGaps);
    }
    if outcome.questions.is_some() && outcome.child_tool.is_none() {
        return Err(FieldError::QuestionsWithoutCall);
    }
    Ok(())
}

/// The signature is checked on what was read, so that must be all that the record says.
fn check_approval(approval: &Approval, json: Json<'_>) -> Result<(), FieldError> {
    let as_read = JsonBuf::of(approval);
    for (field, value) in as_read.view().members() {
        if json.get(&field).map(Json::digest) != Some(value.digest()) {
            return Err(FieldError::WrongType(field.into_owned()));
        }
    }
    Ok(())
}
