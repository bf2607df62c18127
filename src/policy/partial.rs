//! What policy says before the arguments are known. It hides tools and words refusals, and never allows a call.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicySet, pst};

use super::best_case::{self, Unknown};
use super::cedar_json;
use super::index::{Index, Promise, Requirements, Resource};
use super::load::Policy;
use super::request::{self, Cast, Effect, MethodFacts, Pin, Requester, Target, ToolFacts};
use super::rule::Rule;
use super::rules::{Rules, Scene, Stage, Verdict};
use crate::json::Json;
use crate::refusal::Refusal;
use crate::tool::Tool;

#[derive(Debug)]
pub struct PartialEvaluator {
    index: Index<Arc<Rule>>,
    /// Each policy's best case for unknown arguments, and for an unknown name too. Each is made on first use.
    best_cases: HashMap<String, [OnceLock<Option<cedar_policy::Policy>>; 2]>,
    /// By server, the tools that some policy names.
    named_tools: OnceLock<HashMap<String, BTreeSet<String>>>,
}

/// Whether a caller is shown a tool and, if only a guard hides it, which.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Visibility {
    Shown,
    NeedsAllowWrites,
    ChangedSincePinned,
    Hidden,
}

impl Policy {
    fn partial(&self) -> &PartialEvaluator {
        self.partial.get_or_init(|| {
            let rules = self.rules.by_name.values();
            PartialEvaluator {
                index: Index::new(
                    rules.clone().map(|rule| (Requirements::of(rule, Promise::DoesNotApply), rule.clone())),
                ),
                best_cases: rules.map(|rule| (rule.name.clone(), Default::default())).collect(),
                named_tools: OnceLock::new(),
            }
        })
    }

    /// A tool is shown if some arguments, at some time, may let `requester` call it directly.
    pub fn visibility(&self, requester: &Requester, server: &str, tool: &Tool) -> Visibility {
        let facts = self.facts(server, tool);
        let may_call = |requester: &Requester, facts| {
            self.is_possible(requester, self.target(server, &tool.name, facts, None), Unknown::Arguments)
        };
        let needs_the_flag =
            || facts.effect == Effect::Write && !requester.allow_writes && may_call(&requester.with_writes(), facts);
        match facts.pin {
            _ if !tool.is_for_a_model() => Visibility::Hidden,
            Pin::Changed if may_call(requester, ToolFacts { pin: Pin::Match, ..facts }) => {
                Visibility::ChangedSincePinned
            }
            // The guard says the same. But a best case that fails shows the tool, and unreviewed text must never be shown.
            Pin::Changed => Visibility::Hidden,
            _ if may_call(requester, facts) => Visibility::Shown,
            _ if needs_the_flag() => Visibility::NeedsAllowWrites,
            _ => Visibility::Hidden,
        }
    }

    pub fn may_run(&self, requester: &Requester, method: &MethodFacts) -> bool {
        self.is_possible(requester, Target::Run(method), Unknown::Arguments)
    }

    /// Whether `server` could have a tool that `requester` may call, directly or as a step of `step_of`.
    pub fn may_use(&self, requester: &Requester, server: &str, step_of: Option<&MethodFacts>) -> bool {
        let in_policies =
            self.partial().named_tools.get_or_init(|| named_tools(&self.rules)).get(server).into_iter().flatten();
        let in_terms = self.folder.servers.get(server).into_iter().flat_map(|terms| terms.effects.keys());
        let pinned = self.folder.pins.get(server).into_iter().flat_map(|pins| pins.keys());
        // Policy cannot tell apart the tools that it never names, so the empty name stands for them all.
        [""].into_iter().chain(in_policies.chain(in_terms).chain(pinned).map(String::as_str)).any(|tool| {
            let unknown = if tool.is_empty() { Unknown::Name } else { Unknown::Arguments };
            let mut possible = self.possible_facts(server, tool).into_iter();
            possible.any(|(facts, _)| self.is_possible(requester, self.target(server, tool, facts, step_of), unknown))
        })
    }

    /// The refusal that a call gets whatever its arguments; and with no `known` definition, whatever that is too.
    pub fn certain_refusal(
        &self,
        requester: &Requester,
        server: &str,
        tool: &str,
        known: Option<&Tool>,
        step_of: Option<&MethodFacts>,
    ) -> Option<Refusal> {
        let possible =
            known.map_or_else(|| self.possible_facts(server, tool), |known| vec![(self.facts(server, known), None)]);
        let denials = possible.into_iter().map(|(facts, _)| {
            let target = self.target(server, tool, facts, step_of);
            let scene = self.rules.scene(&Cast::new(&requester.principal, target).with(Json::NULL)).ok()?;
            let verdict =
                self.best_case_in(&scene, requester, target).filter(|verdict| !verdict.allowed && !verdict.failed)?;
            Some((target, scene, verdict))
        });
        let (target, scene, verdict) = denials.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        Some(self.refusal(&scene, requester, target, &verdict, None))
    }

    /// Whether the unknowns could be such that policy allows. If there is no telling, they could.
    fn is_possible(&self, requester: &Requester, target: Target<'_>, unknown: Unknown) -> bool {
        let resource = match target {
            Target::Call { server, tool, .. } => {
                Resource::Tool { server, name: (unknown != Unknown::Name).then_some(tool) }
            }
            Target::Run(method) => Resource::Method(&method.name),
        };
        let rules = self.partial().index.find(&requester.principal, resource);
        if rules.iter().all(|rule| rule.body.effect == pst::Effect::Forbid) {
            return false;
        }
        let stage = Stage::new(&Cast::new(&requester.principal, target).with(Json::NULL)).ok();
        let verdict = stage.and_then(|stage| self.best_case(&stage, rules.into_iter(), requester, target, unknown));
        verdict.is_none_or(|verdict| verdict.allowed || verdict.failed)
    }

    /// The verdict on a request of `scene` with the arguments that suit it best.
    pub(super) fn best_case_in(&self, scene: &Scene, requester: &Requester, target: Target<'_>) -> Option<Verdict> {
        self.best_case(&scene.stage, scene.rules.iter(), requester, target, Unknown::Arguments)
    }

    fn best_case<'a>(
        &self,
        stage: &Stage,
        rules: impl Iterator<Item = &'a Arc<Rule>>,
        requester: &Requester,
        target: Target<'_>,
        unknown: Unknown,
    ) -> Option<Verdict> {
        let policies = rules.map(|rule| {
            let [for_arguments, for_name] = self.partial().best_cases.get(&rule.name)?;
            let cell = if unknown == Unknown::Name { for_name } else { for_arguments };
            cell.get_or_init(|| best_case::of(rule, unknown).ok()).clone()
        });
        let policies = PolicySet::from_policies(policies.collect::<Option<Vec<_>>>()?).ok()?;
        let context = request::context(requester, target, "1970-01-01T00:00:00.000Z", Json::EMPTY_OBJECT);
        stage.decide(&policies, cedar_json::context(context.view(), false).ok()?).ok()
    }
}

fn named_tools(rules: &Rules) -> HashMap<String, BTreeSet<String>> {
    let mut named = HashMap::<_, BTreeSet<_>>::new();
    for uid in rules.by_name.values().flat_map(|rule| rule.policy.entity_literals()) {
        if let Some((server, tool)) = uid.id().unescaped().split_once('/') {
            named.entry(server.to_owned()).or_default().insert(tool.to_owned());
        }
    }
    named
}
