//! What goes into a decision and an outcome. Whatever replay does not need is masked, then cut to fit.

use std::time::Duration;

use super::sequencer::Position;
use crate::core::digest::Digest;
use crate::core::json::{Json, word};
use crate::core::limits::{KIB, MIB};
use crate::core::record::{
    Decision, GatewayTool, Outcome, RECORDED_NAME_BYTES, RECORDED_NAMES, Status, Verdict, recorded_reasons,
};
use crate::core::text::cut;
use crate::policy::{Arguments, Evaluation, Resumption};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;

const ERROR_BYTES: usize = 2 * KIB;
const ARGS_BYTES: usize = 8 * MIB;

/// Who tried what, in the names that a decision records.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub tool: GatewayTool,
    pub principal: &'a str,
    pub client: Option<&'a str>,
    pub server: Option<&'a str>,
    pub child_tool: Option<&'a str>,
    pub method: Option<&'a str>,
    pub method_digest: Option<&'a Digest>,
    /// For a step of a Method: its run's decision, and its id.
    pub step: Option<(&'a DecisionRef, &'a str)>,
    pub args: Option<&'a Arguments>,
}

/// A decision that is on record: where it stands, and what its outcome and its span repeat.
#[derive(Debug, Clone)]
pub struct DecisionRef {
    pub position: Position,
    pub names: RepeatedNames,
}

#[derive(Debug, Clone)]
pub struct RepeatedNames {
    pub verdict: Verdict,
    tool: Option<String>,
    pub server: Option<String>,
    pub child_tool: Option<String>,
    pub method: Option<String>,
    /// The name under which the call's content is kept, if it is.
    pub content: Option<Digest>,
}

/// How an allowed attempt ended.
pub struct Completion<'a> {
    pub status: Status,
    pub duration: Duration,
    /// Masked.
    pub result: Option<(Json<'a>, &'a ResultDigest)>,
    /// Our own words, never a child's.
    pub error: Option<&'a str>,
    /// How many of the server's questions were put to the caller.
    pub questions: u32,
}

/// What the ledger keeps of a result.
pub struct ResultDigest {
    digest: Digest,
    bytes: u64,
}

/// Fills in records.
pub struct RecordBuilder {
    pub masker: Masker,
    pub record_args: bool,
    pub keep_content: bool,
    /// The id of this process.
    pub instance: String,
}

impl<'a> Attempt<'a> {
    pub fn new(tool: GatewayTool, principal: &'a str, client: Option<&'a str>) -> Self {
        Self {
            tool,
            principal,
            client,
            server: None,
            child_tool: None,
            method: None,
            method_digest: None,
            step: None,
            args: None,
        }
    }
}

impl Decision {
    /// This decision, as the one that ends a request for the call with `args`.
    pub(super) fn ending(self, resumption: &Resumption, args: Option<&Arguments>) -> Self {
        let answer = resumption.answer.as_ref().filter(|answer| answer.is_enrolled);
        Self {
            args_exact: args.map(Arguments::exact_digest),
            held: Some(resumption.request_id),
            confirms: resumption.confirmed.then_some(resumption.request_id),
            approval: answer.map(|answer| answer.seq),
            approver: answer.map(|answer| answer.approver.clone()),
            ..self
        }
    }
}

impl RepeatedNames {
    pub fn of(decision: &Decision) -> Self {
        Self {
            verdict: decision.verdict,
            tool: decision.tool.clone(),
            server: decision.server.clone(),
            child_tool: decision.child_tool.clone(),
            method: decision.method.clone(),
            content: decision.salted_args().cloned(),
        }
    }
}

impl ResultDigest {
    pub fn of(masked: Json<'_>) -> Self {
        let canonical = masked.canonical();
        Self {
            bytes: canonical.json.text().len() as u64,
            digest: canonical.digest(),
        }
    }
}

impl RecordBuilder {
    /// With no `refusal` it allows. A refusal with an `evaluation` is a denial, and one without is a rejection.
    pub fn decision(
        &self,
        attempt: Attempt<'_>,
        evaluation: Option<&Evaluation>,
        refusal: Option<&Refusal>,
    ) -> Decision {
        let verdict = match (refusal, evaluation) {
            (None, _) => Verdict::Allow,
            (Some(_), Some(_)) => Verdict::Deny,
            (Some(_), None) => Verdict::Reject,
        };
        // Beside a request, a name must match it exactly. In a rejection it is whatever the caller typed.
        let name = |name: &str| match verdict {
            Verdict::Allow | Verdict::Deny => name.to_owned(),
            Verdict::Reject => self.mask_and_cut(name, RECORDED_NAME_BYTES),
        };
        let reasons = match (evaluation, refusal) {
            (Some(evaluation), _) => Some(recorded_reasons(&evaluation.reasons)),
            (None, Some(refusal)) if !refusal.policies.is_empty() => Some(recorded_reasons(&refusal.policies)),
            (None, _) => None,
        };
        Decision {
            verdict,
            code: refusal.map(|refusal| word(&refusal.code)),
            error: refusal.map(|refusal| self.recorded_message(refusal)),
            success: refusal.map(|_| false),
            tool: Some(attempt.tool.name().to_owned()),
            server: attempt.server.map(name),
            child_tool: attempt.child_tool.map(name),
            method: attempt.method.map(name),
            run: attempt.step.map(|(run, _)| run.position.seq),
            step: attempt.step.map(|(_, id)| cut(id, RECORDED_NAME_BYTES).into_owned()),
            principal: Some(attempt.principal.to_owned()),
            client: attempt
                .client
                .map(|client| self.mask_and_cut(client, RECORDED_NAME_BYTES)),
            instance: Some(self.instance.clone()),
            arg_names: attempt.args.map(|args| self.arg_names(args)),
            args_digest: attempt.args.map(|args| args.digest().clone()),
            args_exact: None,
            args: attempt
                .args
                .filter(|_| self.record_args)
                .map(|args| self.masked_args(args)),
            salted: false,
            tool_digest: evaluation.and_then(|evaluation| evaluation.tool_digest.clone()),
            protocol_tool: evaluation.is_some_and(|evaluation| evaluation.protocol_tool.is_some()),
            method_digest: attempt.method_digest.cloned(),
            sandbox_digest: evaluation.and_then(|evaluation| evaluation.sandbox_digest.clone()),
            policy: evaluation.map(|evaluation| evaluation.policy.digest.clone()),
            reasons,
            request: evaluation.map(|evaluation| evaluation.request.clone()),
            held: None,
            confirms: None,
            approval: None,
            approver: None,
            tallies: evaluation
                .filter(|evaluation| verdict == Verdict::Allow && !evaluation.additions.is_empty())
                .map(|evaluation| evaluation.additions.clone()),
            shadow: None,
        }
    }

    /// The sequencer fills in `call`, since only it can tell whether the decision is still in the store. A salted
    /// `resultDigest` is for whoever keeps the result to fill in.
    pub fn outcome(&self, decision: &DecisionRef, completion: &Completion<'_>) -> Outcome {
        let RepeatedNames {
            tool,
            server,
            child_tool,
            method,
            content,
            ..
        } = decision.names.clone();
        // A failed run's message may quote a value, and stands in its kept result.
        let is_a_kept_run = content.is_some() && child_tool.is_none();
        let error = completion
            .error
            .map(|error| if is_a_kept_run { "the Method failed" } else { error });
        let digest = completion.result.map(|(_, digest)| digest);
        Outcome {
            call: None,
            tool,
            server,
            child_tool,
            method,
            status: completion.status,
            success: Some(completion.status.is_success()),
            error: error.map(|error| self.mask_and_cut(error, ERROR_BYTES)),
            duration_ms: Some(
                u32::try_from(completion.duration.as_millis())
                    .unwrap_or(u32::MAX)
                    .into(),
            ),
            result_digest: digest.filter(|_| content.is_none()).map(|it| it.digest.clone()),
            result_bytes: digest.map(|it| it.bytes),
            questions: Some(completion.questions).filter(|questions| *questions > 0),
            salted: content.is_some(),
        }
    }

    /// What is wrong with an argument may quote its value, and nothing can be erased from the chain.
    fn recorded_message(&self, refusal: &Refusal) -> String {
        if self.keep_content && refusal.code == Code::InvalidArguments {
            return "The arguments were refused. Nothing was sent.".to_owned();
        }
        self.mask_and_cut(&refusal.message(), ERROR_BYTES)
    }

    fn arg_names(&self, args: &Arguments) -> Vec<String> {
        let first = args.json().members().take(RECORDED_NAMES);
        let mut names: Vec<_> = first
            .map(|(name, _)| self.mask_and_cut(&name, RECORDED_NAME_BYTES))
            .collect();
        names.sort();
        names
    }

    fn masked_args(&self, args: &Arguments) -> String {
        let redact_patterns = true;
        cut(
            self.masker.json(args.json().to_buf(), redact_patterns).text(),
            ARGS_BYTES,
        )
        .into_owned()
    }

    fn mask_and_cut(&self, text: &str, max_bytes: usize) -> String {
        cut(&self.masker.text_and_patterns(text), max_bytes).into_owned()
    }
}
