//! The decision. This file alone can make a [`Permit`].

use std::sync::Arc;

use super::args::{ArgumentError, GivenArguments};
use super::call::{Arguments, Call};
use super::consent::{Answers, Consented, Needs, NotHeld, Posed, Resumption};
use super::context::Requester;
use super::explain::Explanation;
use super::facts::ServerFacts;
use super::load::Policy;
use super::tallies::{Tallied, TallyError};
use crate::core::approval::consent::Consent;
use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::history::amount::Additions;
use crate::core::history::totals::History;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::{Effect, MethodFacts, Pin, RequestEntities, SandboxFacts, Target, ToolFacts};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::policy::request::EntitiesJson;
use crate::core::policy::slice::{Authorization, AuthorizationResult};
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
    evaluation: Box<Evaluation>,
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
    pub protocol_tool: Option<ProtocolTool>,
    pub sandbox_digest: Option<Digest>,
    /// The request that the decision ends, if its call was held.
    pub resumes: Option<Resumption>,
    /// Whether it rests on [`Answers::Assumed`], or on arguments that were not parsed here.
    pub is_assumed: bool,
    /// Whether the request has a history, and what it adds to that if it is allowed.
    pub has_history: bool,
    pub additions: Additions,
}

/// A call that policy denies as it is, and would allow if a person said yes.
#[derive(Debug)]
pub struct Hold {
    /// Of the denial.
    pub evaluation: Evaluation,
    pub needs: Needs,
    pub target: Target,
    /// The names of the arguments that policy read.
    pub read: Vec<String>,
    /// The definition whose digest goes on record.
    pub definition: Option<JsonBuf>,
}

/// Why there is no permit. The gateway puts it into words.
#[derive(Debug)]
pub enum Denial {
    /// Cedar denied the request, or a policy failed on it.
    ByPolicy {
        evaluation: Box<Evaluation>,
        explanation: Box<Explanation>,
    },
    Held(Box<Hold>),
    /// The call was held, and an approver has refused it.
    Refused {
        resumption: Box<Resumption>,
        /// The policy that enrols the approver.
        policy: Arc<PolicySnapshot>,
    },
    /// The arguments cannot be put to policy as they are.
    Arguments(ArgumentError),
    Tally(TallyError),
    /// The tool is one that this policy folder does not turn on. Only a trial of a folder comes to this.
    NotTurnedOn(ProtocolTool),
    /// Cedar could not take the request.
    Unevaluable(Error),
}

/// What a decision depends on, besides the call. The caller reads the clock, so the same inputs give the same decision.
#[derive(Clone, Copy)]
pub struct DecisionInputs<'a> {
    pub requester: &'a Requester,
    pub now: &'a Timestamp,
    pub history: &'a History,
    pub masker: &'a Masker,
    /// Whether the caller's client can ask its user.
    pub can_confirm: bool,
    pub answers: Answers<'a>,
    /// Whether a denial says what would help, which takes longer to work out than the decision.
    pub with_advice: bool,
    /// What the sandbox of a call's server leaves open, and for the record, the digest of its profile.
    pub sandbox: Option<SandboxFacts>,
    pub sandbox_digest: Option<&'a Digest>,
}

/// A request before its context is made.
struct Question<'a> {
    entities: RequestEntities,
    args: &'a Arguments,
    /// The arguments that the tool or Method says it takes, if it says.
    parameters: Option<&'a [String]>,
    /// The tool's definition, unless it has changed since it was pinned.
    trusted_definition: Option<&'a Tool>,
    /// The definition whose digest goes on record.
    recorded_definition: Option<&'a Tool>,
    sandbox_digest: Option<&'a Digest>,
}

impl Policy {
    /// Decides `call` of `tool`, as the running child defines it.
    pub fn permit(&self, inputs: DecisionInputs<'_>, call: &Arc<Call>, tool: &Tool) -> Result<Permit, Denial> {
        let facts = self.facts(&call.server, tool);
        let evaluation = self.decide_call(inputs, call, facts, Some(tool))?;
        Ok(Permit {
            call: call.clone(),
            evaluation: Box::new(evaluation),
            effect: facts.effect,
        })
    }

    /// Denies `call` if every definition that its tool could have would get it denied, so that no child starts for it.
    /// Only a live definition is held, so here a hold counts as allowed.
    pub fn check_before_start(&self, inputs: DecisionInputs<'_>, call: &Call) -> Result<(), Denial> {
        let mut first_denial = None;
        for (facts, pinned) in self.possible_facts(&call.server, &call.tool) {
            match self.decide_call(inputs, call, facts, pinned) {
                Ok(_) | Err(Denial::Held(_)) => return Ok(()),
                Err(denial) => first_denial = first_denial.or(Some(denial)),
            }
        }
        first_denial.map_or(Ok(()), Err)
    }

    /// The denial that `call` gets if `tool` is its definition. It permits nothing, so a cached definition will do.
    pub fn denial_if_defined_as(&self, inputs: DecisionInputs<'_>, call: &Call, tool: &Tool) -> Option<Denial> {
        match self.decide_call(inputs, call, self.facts(&call.server, tool), Some(tool)) {
            Ok(_) | Err(Denial::Held(_)) => None,
            Err(denial) => Some(denial),
        }
    }

    /// What `call` would get. It permits nothing. With no `tool`, as little is assumed of its definition as can be.
    pub fn rehearse(&self, inputs: DecisionInputs<'_>, call: &Call, tool: Option<&Tool>) -> Result<Evaluation, Denial> {
        let known = tool.map(|tool| (self.facts(&call.server, tool), Some(tool)));
        let (facts, definition) = known
            .or_else(|| self.possible_facts(&call.server, &call.tool).into_iter().next())
            .ok_or_else(|| Denial::Unevaluable(Error::new("no definition is possible")))?;
        self.decide_call(inputs, call, facts, definition)
    }

    /// Decides whether a Method may start. Each of its steps is decided again by itself.
    pub fn permit_run(
        &self,
        inputs: DecisionInputs<'_>,
        method: &MethodFacts,
        input: &Arguments,
        parameters: Option<&[String]>,
    ) -> Result<Evaluation, Denial> {
        let question = Question {
            entities: inputs.requester.entities(Target::Run(method.clone())),
            args: input,
            parameters,
            trusted_definition: None,
            recorded_definition: None,
            sandbox_digest: None,
        };
        self.decide(inputs, question)
    }

    /// A held call for `target`, as this policy sees it now. It is for those who answer requests, and permits nothing.
    pub fn pose_again<'a>(
        &'a self,
        inputs: DecisionInputs<'a>,
        target: &Target,
        args: &Arguments,
    ) -> Result<Posed<'a>, Denial> {
        let question = Question {
            entities: inputs.requester.entities(target.clone()),
            args,
            parameters: None,
            trusted_definition: None,
            recorded_definition: None,
            sandbox_digest: None,
        };
        self.pose(inputs, &question)
    }

    fn decide_call(
        &self,
        inputs: DecisionInputs<'_>,
        call: &Call,
        facts: ToolFacts,
        definition: Option<&Tool>,
    ) -> Result<Evaluation, Denial> {
        if let Some(tool) = definition.and_then(|tool| tool.protocol)
            && self.folder.lacks(&call.server, tool)
        {
            return Err(Denial::NotTurnedOn(tool));
        }
        // An unreviewed definition has no say, not even in which refusal the caller gets.
        let trusted_definition = if facts.pin == Pin::Changed { None } else { definition };
        let server = ServerFacts {
            name: &call.server,
            sandbox: inputs.sandbox,
        };
        let target = self.call_target(server, &call.tool, facts, call.step_of.as_deref());
        let question = Question {
            entities: inputs.requester.entities(target),
            args: &call.args,
            parameters: trusted_definition.and_then(|tool| tool.parameters.as_deref()),
            trusted_definition,
            recorded_definition: definition.map(|tool| self.folder.as_recorded(&call.server, tool)),
            sandbox_digest: inputs.sandbox_digest,
        };
        self.decide(inputs, question)
    }

    fn decide(&self, inputs: DecisionInputs<'_>, question: Question<'_>) -> Result<Evaluation, Denial> {
        let posed = self.pose(inputs, &question)?;
        if let Some(evaluation) = self.resume(inputs.answers, &question, &posed)? {
            return Ok(evaluation);
        }
        let tallied = posed.with(&Consent::default()).map_err(Denial::Tally)?;
        let authorization = posed
            .slice
            .authorize(tallied.context.view())
            .map_err(Denial::Unevaluable)?;
        let evaluation = self.evaluation(&question, &posed, tallied, authorization.reasons.clone());
        if authorization.is_allowed() {
            return Ok(evaluation);
        }
        Err(self.hold_or_deny(inputs, question, &posed, evaluation, authorization))
    }

    fn pose<'a>(&'a self, inputs: DecisionInputs<'a>, question: &Question<'_>) -> Result<Posed<'a>, Denial> {
        let entities = &question.entities;
        let slice = self.compiled.slice(entities).map_err(Denial::Unevaluable)?;
        let read = self.readers.read_for(entities).map_err(Denial::Unevaluable)?;
        let given = GivenArguments {
            json: question.args.json(),
            parameters: question.parameters,
            server: entities
                .target
                .tool()
                .and_then(|tool| self.folder.servers.get(&tool.server)),
            already_parsed: &question.args.already_parsed,
        };
        let args = self.declared.select(&read, given, inputs.masker)?;
        let totals = self
            .tallies
            .as_ref()
            .map(|tallies| tallies.totals(entities, inputs.history, inputs.now.time()));
        Ok(Posed {
            policy: self,
            slice,
            totals: totals.transpose().map_err(Denial::Unevaluable)?,
            context: inputs.requester.context(&entities.target, inputs.now, args.view()),
            caller: &inputs.requester.principal.name,
            now: inputs.now,
        })
    }

    /// Decides a call on what people have said. `None` if that settles nothing.
    fn resume(
        &self,
        answers: Answers<'_>,
        question: &Question<'_>,
        posed: &Posed<'_>,
    ) -> Result<Option<Evaluation>, Denial> {
        let allow = |it: Consented| self.evaluation(question, posed, it.tallied, it.reasons);
        match answers {
            Answers::None => Ok(None),
            Answers::Assumed(_) if question.is_step() => Ok(None),
            Answers::Assumed(consent) => Ok(posed.allowed_with(consent.clone()).map(|consented| Evaluation {
                is_assumed: true,
                ..allow(consented)
            })),
            Answers::Recorded { request, confirmed } => {
                let resumption = |confirmed, answer| Resumption {
                    request_id: request.id,
                    answers_seen: request.answers.len(),
                    confirmed,
                    answer,
                };
                if let Some(refusal) = posed.refusal_of(request) {
                    return Err(Denial::Refused {
                        resumption: Box::new(resumption(false, Some(refusal))),
                        policy: self.snapshot().clone(),
                    });
                }
                Ok(posed.consent_to(request, confirmed).map(|consented| Evaluation {
                    resumes: Some(resumption(consented.consent.confirmed, consented.answer.clone())),
                    ..allow(consented)
                }))
            }
        }
    }

    fn hold_or_deny(
        &self,
        inputs: DecisionInputs<'_>,
        question: Question<'_>,
        posed: &Posed<'_>,
        evaluation: Evaluation,
        denial: Authorization,
    ) -> Denial {
        let needs = match denial.result {
            AuthorizationResult::Deny => posed.needs(&denial, inputs.can_confirm || question.is_step()),
            AuthorizationResult::Allow | AuthorizationResult::Error => Err(None),
        };
        let not_held = match needs {
            Ok(_) if question.is_step() => Some(NotHeld::IsStep),
            Ok(_) if inputs.masker.masked(question.args.json(), false).is_some() => Some(NotHeld::HoldsCredential),
            Ok(needs) => {
                let read = posed.context.view().get("args").into_iter().flat_map(Json::members);
                return Denial::Held(Box::new(Hold {
                    evaluation,
                    needs,
                    target: question.entities.target,
                    read: read.map(|(name, _)| name.into_owned()).collect(),
                    definition: question.recorded_definition.map(|tool| tool.definition.clone()),
                }));
            }
            Err(not_held) => not_held,
        };
        let call = (question.args.json(), question.trusted_definition);
        let target = question.entities.target;
        let explanation = if inputs.with_advice {
            self.explain(inputs.requester, target, &posed.slice, denial, Some(call))
        } else {
            Explanation::bare(inputs.requester, target, denial)
        };
        Denial::ByPolicy {
            evaluation: Box::new(evaluation),
            explanation: Box::new(Explanation {
                not_held,
                usage: posed.usage(inputs.history, &explanation.deciding),
                ..explanation
            }),
        }
    }

    fn evaluation(
        &self,
        question: &Question<'_>,
        posed: &Posed<'_>,
        tallied: Tallied,
        reasons: Vec<String>,
    ) -> Evaluation {
        Evaluation {
            policy: self.snapshot().clone(),
            request: request_json(&posed.slice.json, tallied.context.view()),
            reasons,
            tool_digest: question.recorded_definition.map(|tool| tool.digest.clone()),
            protocol_tool: question.recorded_definition.and_then(|tool| tool.protocol),
            sandbox_digest: question.sandbox_digest.cloned(),
            resumes: None,
            is_assumed: !question.args.already_parsed.is_empty(),
            has_history: posed.totals.is_some(),
            additions: tallied.additions,
        }
    }
}

impl Question<'_> {
    fn is_step(&self) -> bool {
        matches!(self.entities.target, Target::Call { step_of: Some(_), .. })
    }
}

/// The request as the ledger holds it, in canonical form. The `entities` are written in that form.
pub(super) fn request_json(entities: &EntitiesJson, context: Json<'_>) -> JsonBuf {
    let context = context.canonical().json;
    let parts = [
        r#"{"action":"#,
        entities.action.text(),
        r#","context":"#,
        context.text(),
        r#","entities":"#,
        entities.entities.text(),
        r#","principal":"#,
        entities.principal.text(),
        r#","resource":"#,
        entities.resource.text(),
        "}",
    ];
    JsonBuf::unchecked(parts.concat())
}

impl From<ArgumentError> for Denial {
    fn from(error: ArgumentError) -> Self {
        Self::Arguments(error)
    }
}
