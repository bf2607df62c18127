//! The decision. This file alone can make a [`Permit`].

use std::sync::Arc;

use super::args::ArgumentError;
use super::call::{Arguments, Call};
use super::context::Requester;
use super::explain::Explanation;
use super::load::Policy;
use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::{Effect, MethodFacts, Pin, Target, ToolFacts};
use crate::core::policy::request::EntitiesJson;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::timestamp::Timestamp;
use crate::secrets::Masker;
use crate::tool::Tool;

/// Proof that policy allowed exactly this call. It cannot be copied or changed, and the ledger takes it in exchange
/// for the [`Recorded`](crate::ledger::Recorded) that a child's connection asks for.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    call: Arc<Call>,
    evaluation: Evaluation,
    effect: Effect,
}

impl Permit {
    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn evaluation(&self) -> &Evaluation {
        &self.evaluation
    }

    pub fn effect(&self) -> Effect {
        self.effect
    }
}

/// What Cedar was asked, and under which policy: enough to decide it again.
#[derive(Debug)]
pub struct Evaluation {
    pub policy: Arc<PolicySnapshot>,
    pub request: JsonBuf,
    /// The names of the deciding policies.
    pub reasons: Vec<String>,
    pub tool_digest: Option<Digest>,
}

/// Why there is no permit. The gateway puts it into words.
#[derive(Debug)]
pub enum Denial {
    /// Cedar denied the request, or a policy failed on it.
    ByPolicy {
        evaluation: Box<Evaluation>,
        explanation: Box<Explanation>,
    },
    /// The arguments cannot be put to policy as they are.
    Arguments(ArgumentError),
    /// Cedar could not take the request.
    Unevaluable(Error),
}

/// What a decision depends on, besides the call. The caller reads the clock, so the same inputs give the same decision.
#[derive(Clone, Copy)]
pub struct DecisionInputs<'a> {
    pub requester: &'a Requester,
    pub now: &'a Timestamp,
    pub masker: &'a Masker,
}

/// A request before its context is made.
struct Question<'a> {
    target: Target,
    args: Json<'a>,
    /// The arguments that the tool or Method says it takes, if it says.
    parameters: Option<&'a [String]>,
    /// The tool's definition, unless it has changed since it was pinned.
    trusted_definition: Option<&'a Tool>,
    tool_digest: Option<&'a Digest>,
}

impl Policy {
    /// Decides `call` of `tool`, as the running child defines it.
    pub fn permit(&self, inputs: DecisionInputs<'_>, call: &Arc<Call>, tool: &Tool) -> Result<Permit, Denial> {
        let facts = self.facts(&call.server, tool);
        let evaluation = self.decide_call(inputs, call, facts, Some(tool))?;
        Ok(Permit {
            call: call.clone(),
            evaluation,
            effect: facts.effect,
        })
    }

    /// Denies `call` if every definition that its tool could have would get it denied, so that no child starts for it.
    pub fn check_before_start(&self, inputs: DecisionInputs<'_>, call: &Call) -> Result<(), Denial> {
        let mut first_denial = None;
        for (facts, pinned) in self.possible_facts(&call.server, &call.tool) {
            match self.decide_call(inputs, call, facts, pinned) {
                Ok(_) => return Ok(()),
                Err(denial) => first_denial = first_denial.or(Some(denial)),
            }
        }
        first_denial.map_or(Ok(()), Err)
    }

    /// The denial that `call` gets if `tool` is its definition. It permits nothing, so a cached definition will do.
    pub fn denial_if_defined_as(&self, inputs: DecisionInputs<'_>, call: &Call, tool: &Tool) -> Option<Denial> {
        self.decide_call(inputs, call, self.facts(&call.server, tool), Some(tool))
            .err()
    }

    /// Decides whether a Method may start. Each of its steps is decided again by itself.
    pub fn permit_run(
        &self,
        inputs: DecisionInputs<'_>,
        method: &MethodFacts,
        input: &Arguments,
        parameters: Option<&[String]>,
    ) -> Result<Evaluation, Denial> {
        let target = Target::Run(method.clone());
        self.decide(
            inputs,
            Question {
                target,
                args: input.json(),
                parameters,
                trusted_definition: None,
                tool_digest: None,
            },
        )
    }

    fn decide_call(
        &self,
        inputs: DecisionInputs<'_>,
        call: &Call,
        facts: ToolFacts,
        definition: Option<&Tool>,
    ) -> Result<Evaluation, Denial> {
        // An unreviewed definition has no say, not even in which refusal the caller gets.
        let trusted_definition = if facts.pin == Pin::Changed { None } else { definition };
        let question = Question {
            target: self.call_target(&call.server, &call.tool, facts, call.step_of.as_deref()),
            args: call.args.json(),
            parameters: trusted_definition.and_then(|tool| tool.parameters.as_deref()),
            trusted_definition,
            tool_digest: definition.map(|tool| self.folder.digest_of(&call.server, tool)),
        };
        self.decide(inputs, question)
    }

    fn decide(&self, inputs: DecisionInputs<'_>, question: Question<'_>) -> Result<Evaluation, Denial> {
        let entities = inputs.requester.entities(question.target);
        let slice = self.compiled.slice(&entities).map_err(Denial::Unevaluable)?;
        let read = self.readers.read_for(&entities).map_err(Denial::Unevaluable)?;
        let args = self
            .declared
            .select(&read, question.args, question.parameters, inputs.masker)?;
        let context = inputs.requester.context(&entities.target, inputs.now, args.view());
        let authorization = slice.authorize(context.view()).map_err(Denial::Unevaluable)?;

        let evaluation = Evaluation {
            policy: self.snapshot().clone(),
            request: request_json(&slice.json, context.view()),
            reasons: authorization.reasons.clone(),
            tool_digest: question.tool_digest.cloned(),
        };
        if authorization.is_allowed() {
            return Ok(evaluation);
        }
        let call = (question.args, question.trusted_definition);
        let explanation = self.explain(inputs.requester, entities.target, &slice, authorization, Some(call));
        Err(Denial::ByPolicy {
            evaluation: Box::new(evaluation),
            explanation: Box::new(explanation),
        })
    }
}

/// The request as the ledger holds it.
pub(super) fn request_json(entities: &EntitiesJson, context: Json<'_>) -> JsonBuf {
    JsonBuf::object([
        ("action", entities.action.view()),
        ("context", context),
        ("entities", entities.entities.view()),
        ("principal", entities.principal.view()),
        ("resource", entities.resource.view()),
    ])
}

impl From<ArgumentError> for Denial {
    fn from(error: ArgumentError) -> Self {
        Self::Arguments(error)
    }
}
