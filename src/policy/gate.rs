//! The decision. This file alone can make a [`Permit`].

use std::sync::Arc;

use super::denial::Given;
use super::folder::PolicySnapshot;
use super::load::Policy;
use super::request::{self, Cast, Effect, MethodFacts, Pin, Requester, Target, ToolFacts};
use crate::error::Error;
use crate::json::{Json, JsonBuf, Kind};
use crate::refusal::{Code, Refusal};
use crate::secrets::Masker;
use crate::tool::{Listing, Tool};

/// A JSON object that every reader understands alike.
#[derive(Debug)]
pub struct Arguments {
    json: JsonBuf,
    digest: String,
}

impl Arguments {
    pub fn new(json: JsonBuf) -> Result<Self, Refusal> {
        if json.view().kind() != Kind::Object {
            return Err(Refusal::invalid("The arguments must be a JSON object. Nothing was sent."));
        }
        let canonical = json.view().canonical();
        match &canonical.duplicate_key {
            Some(key) => Err(Refusal::invalid(format!(
                "The key `{key}` appears twice in one object; give it once. Nothing was sent."
            ))),
            None => Ok(Self { digest: canonical.digest(), json }),
        }
    }

    pub fn json(&self) -> Json<'_> {
        self.json.view()
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }
}

/// A call that someone wants to make.
#[derive(Debug)]
pub struct Call {
    pub server: String,
    pub tool: String,
    pub args: Arguments,
    pub step_of: Option<Arc<MethodFacts>>,
}

/// What a verdict rests on: enough to decide it again.
#[derive(Debug)]
pub struct Evaluation {
    pub policy: Arc<PolicySnapshot>,
    pub request: JsonBuf,
    pub reasons: Vec<String>,
    pub tool_digest: Option<String>,
}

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

/// A no: from Cedar if it has grounds, else from a check that came first.
#[derive(Debug)]
pub struct Denial {
    pub refusal: Refusal,
    pub evaluation: Option<Box<Evaluation>>,
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, evaluation: None }
    }
}

/// What every question to the gate has. The caller reads the clock, so a decision depends on its inputs alone.
#[derive(Clone, Copy)]
pub struct DecisionInputs<'a> {
    pub requester: &'a Requester,
    pub now: &'a str,
    pub masker: &'a Masker,
}

impl Policy {
    /// Decides `call` of `tool`, as the running child defines it.
    pub fn permit(&self, inputs: DecisionInputs<'_>, call: &Arc<Call>, tool: &Tool) -> Result<Permit, Denial> {
        let facts = self.facts(&call.server, tool);
        let evaluation = self.decide_call(inputs, call, facts, Some(tool))?;
        Ok(Permit { call: call.clone(), evaluation, effect: facts.effect })
    }

    /// Refuses `call` if it is refused whatever the tool's definition turns out to be, so that no child starts for it.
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
    pub fn denial_as(&self, inputs: DecisionInputs<'_>, call: &Call, tool: &Tool) -> Option<Denial> {
        self.decide_call(inputs, call, self.facts(&call.server, tool), Some(tool)).err()
    }

    /// Decides whether a Method may start. Each of its steps is decided again by itself.
    pub fn permit_run(
        &self,
        inputs: DecisionInputs<'_>,
        method: &MethodFacts,
        input: &Arguments,
        parameters: Option<&[String]>,
    ) -> Result<Evaluation, Denial> {
        self.decide(inputs, Target::Run(method), Given { args: input.json(), tool: None }, parameters, None)
    }

    pub fn facts(&self, server: &str, tool: &Tool) -> ToolFacts {
        let effect = self.folder.stated_effect(server, &tool.name).unwrap_or(
            match (tool.read_only_hint, tool.destructive_hint) {
                (Some(true), _) => Effect::Read,
                (Some(false), _) | (_, Some(true)) => Effect::Write,
                (None, _) => Effect::Unknown,
            },
        );
        let destructive = effect != Effect::Read && tool.destructive_hint != Some(false);
        ToolFacts { effect, destructive, pin: self.folder.pin_of(server, tool) }
    }

    /// The tools that may write and that nobody has been asked about: they give no hint, and there is no policy folder.
    pub fn unguarded(&self, server: &str, listing: &Listing) -> Vec<String> {
        let is_unguarded =
            |tool: &&Tool| self.folder.path.is_none() && self.facts(server, tool).effect == Effect::Unknown;
        listing.tools().iter().filter(is_unguarded).map(|tool| tool.name.clone()).collect()
    }

    /// The facts that a definition of `tool` could give and still be allowed, the least informed first.
    /// A pinned tool has just one such definition, which comes with them.
    pub(super) fn possible_facts(&self, server: &str, tool: &str) -> Vec<(ToolFacts, Option<&Tool>)> {
        let pinned = self.folder.pinned(server, tool);
        if let Some(pinned) = pinned.filter(|pinned| !pinned.may_hide_hints()) {
            return vec![(self.facts(server, pinned), Some(pinned))];
        }
        let pin = self.folder.pin(server, tool, pinned.map(|pinned| pinned.digest.as_str()));
        let stated = self.folder.stated_effect(server, tool);
        let all = [
            (Effect::Unknown, true),
            (Effect::Read, false),
            (Effect::Write, true),
            (Effect::Write, false),
            (Effect::Unknown, false),
        ];
        let possible = all.into_iter().filter(|(effect, _)| stated.is_none_or(|stated| stated == *effect));
        possible.map(|(effect, destructive)| (ToolFacts { effect, destructive, pin }, pinned)).collect()
    }

    pub(super) fn target<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        facts: ToolFacts,
        step_of: Option<&'a MethodFacts>,
    ) -> Target<'a> {
        Target::Call { server, scopes: self.folder.scopes(server), tool, facts, step_of }
    }

    fn decide_call(
        &self,
        inputs: DecisionInputs<'_>,
        call: &Call,
        facts: ToolFacts,
        tool: Option<&Tool>,
    ) -> Result<Evaluation, Denial> {
        let target = self.target(&call.server, &call.tool, facts, call.step_of.as_deref());
        // An unreviewed definition has no say, not even in which refusal the caller gets.
        let reviewed = tool.filter(|_| facts.pin != Pin::Changed);
        let parameters = reviewed.and_then(|tool| tool.parameters.as_deref());
        let digest = tool.map(|tool| self.folder.digest_of(&call.server, tool).to_owned());
        self.decide(inputs, target, Given { args: call.args.json(), tool: reviewed }, parameters, digest)
    }

    fn decide(
        &self,
        inputs: DecisionInputs<'_>,
        target: Target<'_>,
        given: Given<'_>,
        parameters: Option<&[String]>,
        tool_digest: Option<String>,
    ) -> Result<Evaluation, Denial> {
        let broken = |error: Error| {
            Refusal::new(
                Code::PolicyError,
                format!("The request could not be put to policy: {error}. Nothing was sent."),
            )
        };
        let cast = Cast::new(&inputs.requester.principal, target);
        let scene = self.rules.scene(&cast.with(Json::NULL)).map_err(broken)?;
        let args = self.declared.select(&scene.reads, given.args, parameters, inputs.masker)?;
        let context = request::context(inputs.requester, target, inputs.now, args.view());
        let verdict = scene.decide(context.view()).map_err(broken)?;

        let refusal = (!verdict.allowed).then(|| self.refusal(&scene, inputs.requester, target, &verdict, Some(given)));
        let request = cast.with(context.view()).to_json();
        let evaluation = Evaluation { policy: self.snapshot().clone(), request, reasons: verdict.reasons, tool_digest };
        match refusal {
            None => Ok(evaluation),
            Some(refusal) => Err(Denial { refusal, evaluation: Some(Box::new(evaluation)) }),
        }
    }
}
