//! Whether a record's fields tell one story.
//!
//! Whoever holds the key can hash any record again, and readers such as `log` and `report` show fields that replay does
//! not need. So those are held to their types and to each other. Nothing here refuses what a gateway ever wrote.

use std::borrow::Cow;

use crate::json::{Json, Kind, word};
use crate::ledger::RecordType::{self, Decision, Outcome, Policy, Recovery};
use crate::ledger::{self, NAMES, Record, Status, Verdict};
use crate::limits::NAME_BYTES;
use crate::policy::{Decided, RecordedRequest};
use crate::text::{MASK, cut};

#[derive(Clone, Copy)]
enum Type {
    Text,
    Texts,
    Count,
    Flag,
    Object,
}

/// The type of each field that has a meaning, and the records that may have it. Other fields are hashed and kept.
fn definition(field: &str) -> Option<(Type, &'static [RecordType])> {
    Some(match field {
        "digest" => (Type::Text, &[Policy]),
        "sources" | "data" => (Type::Object, &[Policy]),
        "decision" | "code" | "principal" | "client" | "instance" | "step" | "policy" => (Type::Text, &[Decision]),
        "args" | "argsDigest" | "toolDigest" | "methodDigest" => (Type::Text, &[Decision]),
        "argNames" | "reasons" => (Type::Texts, &[Decision]),
        "run" => (Type::Count, &[Decision]),
        "request" => (Type::Object, &[Decision]),
        "tool" | "server" | "childTool" | "method" | "error" => (Type::Text, &[Decision, Outcome, Recovery]),
        "success" => (Type::Flag, &[Decision, Outcome, Recovery]),
        "call" => (Type::Count, &[Outcome]),
        "status" | "resultDigest" => (Type::Text, &[Outcome, Recovery]),
        "duration_ms" | "resultBytes" => (Type::Count, &[Outcome, Recovery]),
        "reason" | "lastHash" | "file" | "sha256" | "decisionHash" => (Type::Text, &[Recovery]),
        "lastSeq" | "bytes" => (Type::Count, &[Recovery]),
        _ => return None,
    })
}

impl Type {
    /// What `value` should have been, if it is not of this type.
    fn unmet_by(self, value: Json<'_>) -> Option<&'static str> {
        let is_text = |value: Json<'_>| value.kind() == Kind::String;
        let (is_met, name) = match self {
            Self::Text => (is_text(value), "a string"),
            Self::Texts => (value.kind() == Kind::Array && value.items().all(is_text), "a list of strings"),
            Self::Count => (value.text().parse::<u64>().is_ok(), "a whole number"),
            Self::Flag => (value.as_bool().is_some(), "true or false"),
            Self::Object => (value.kind() == Kind::Object, "an object"),
        };
        (!is_met).then_some(name)
    }
}

/// The fields that are checked here and that a [`Record`] does not hold.
#[derive(Default)]
pub struct Fields<'a> {
    /// Why some field has the wrong type, or does not belong.
    misfit: Option<String>,
    code: Option<Cow<'a, str>>,
    success: Option<bool>,
    has_error: bool,
    has_step: bool,
    reasons: Vec<Cow<'a, str>>,
    arg_names: Option<Vec<Cow<'a, str>>>,
    args: Option<Cow<'a, str>>,
    args_digest: Option<Cow<'a, str>>,
}

impl<'a> Fields<'a> {
    pub fn read(record: Json<'a>, r#type: RecordType) -> Self {
        let mut fields = Self::default();
        for (name, value) in record.members() {
            let Some((expected, holders)) = definition(&name) else { continue };
            if !holders.contains(&r#type) {
                fields.misfit = Some(format!("a record of the type `{}` has no `{name}`", word(&r#type)));
            } else if let Some(expected) = expected.unmet_by(value) {
                fields.misfit = Some(format!("its `{name}` is not {expected}"));
            }
            let texts = || value.items().filter_map(Json::as_str).collect();
            match &*name {
                "code" => fields.code = value.as_str(),
                "success" => fields.success = value.as_bool(),
                "error" => fields.has_error = true,
                "step" => fields.has_step = true,
                "reasons" => fields.reasons = texts(),
                "argNames" => fields.arg_names = Some(texts()),
                "args" => fields.args = value.as_str(),
                "argsDigest" => fields.args_digest = value.as_str(),
                _ => {}
            }
        }
        fields
    }

    /// Holds the fields against each other.
    pub fn agree(&self, record: &Record<'_>) -> Result<(), String> {
        self.misfit.clone().map_or(Ok(()), Err)?;
        let succeeded = record.status.map(|status| matches!(status, Status::Ok | Status::Gaps));
        let (is_allowed, is_refused) =
            (record.decision == Some(Verdict::Allow), record.decision.is_some_and(|it| it != Verdict::Allow));
        let contradictions = [
            (
                is_allowed && (self.code.is_some() || self.has_error || self.success.is_some()),
                "it allows, and has a refusal's `code`, `error` or `success`",
            ),
            (is_refused && self.success == Some(true), "it refuses, and says `success`"),
            (
                succeeded.zip(self.success).is_some_and(|(status, success)| status != success),
                "its `status` and its `success` disagree",
            ),
            (succeeded == Some(true) && self.has_error, "it succeeded, and has an `error`"),
            (
                record.status == Some(Status::Gaps) && record.child_tool.is_some(),
                "its `status` is `gaps`, which only a Method's run can have",
            ),
            (record.run.is_some() != self.has_step, "it has one of `run` and `step` without the other"),
            (
                is_allowed && record.request.is_none() && !self.reasons.is_empty(),
                "it has `reasons`, though policy was not asked",
            ),
            (!self.arguments_agree(), "its `args` do not give its `argsDigest` and `argNames`"),
        ];
        contradictions.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, what)| Err(what.to_owned()))
    }

    /// Arguments that were masked or cut can give neither.
    fn arguments_agree(&self) -> bool {
        let whole = self.args.as_deref().filter(|args| !args.contains(MASK)).and_then(|args| Json::parse(args).ok());
        whole.is_none_or(|args| {
            let mut names: Vec<_> =
                args.members().take(NAMES).map(|(name, _)| cut(&name, NAME_BYTES).into_owned()).collect();
            names.sort();
            self.args_digest.as_deref() == Some(&args.digest())
                && self.unmasked_names().is_none_or(|listed| names == listed)
        })
    }

    fn unmasked_names(&self) -> Option<&[Cow<'a, str>]> {
        // The cut at the end of a long name may have taken half of a mask.
        self.arg_names
            .as_deref()
            .filter(|names| !names.iter().any(|name| name.contains(MASK) || name.len() > NAME_BYTES))
    }

    /// Holds the fields of a decision against its request, and against what replaying that gave.
    pub fn agree_with(&self, request: &RecordedRequest<'_>, replayed: &Decided) -> Result<(), &'static str> {
        if self.reasons != ledger::recorded_reasons(&replayed.reasons) {
            return Err("its `reasons` are not the policies that decide its request");
        }
        let code = if replayed.failed { "policy_error" } else { "denied" };
        if !replayed.allowed && self.code.as_deref().is_some_and(|stated| stated != code) {
            return Err("its `code` is not the one that its policy gives");
        }
        let seen = request.context.get("args").into_iter().flat_map(Json::members);
        let listed = self.unmasked_names().filter(|names| names.len() < NAMES);
        if listed.is_some_and(|names| seen.into_iter().any(|(name, _)| !names.contains(&cut(&name, NAME_BYTES)))) {
            return Err("its request has an argument that its `argNames` lacks");
        }
        Ok(())
    }
}
