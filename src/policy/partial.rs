//! Partial evaluation: what policy says before the arguments are known. It hides tools and explains denials, and never
//! allows a call.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicySet, pst};
use time::UtcDateTime;

use super::best_case::{self, Unknown};
use super::consent_rules::reads_consent;
use super::context::Requester;
use crate::core::approval::approvers::Approvers;
use crate::core::approval::consent::Consent;
use crate::core::json::Json;
use crate::core::policy::cedar_json;
use crate::core::policy::entities::Target;
use crate::core::policy::index::{Index, Resource};
use crate::core::policy::request::EntitiesJson;
use crate::core::policy::requirements::Requirements;
use crate::core::policy::rule::Rule;
use crate::core::policy::slice::{Authorization, AuthorizationResult, ParsedEntities, PolicySlice};
use crate::core::timestamp::Timestamp;

#[derive(Debug)]
pub struct PartialEvaluator {
    index: Index<Arc<Rule>>,
    /// By the policy's name.
    best_cases: HashMap<String, BestCases>,
    approvers: Arc<Approvers>,
    /// By server, the tools that some policy names.
    named_tools: OnceLock<HashMap<String, BTreeSet<String>>>,
}

/// Each is made on first use.
#[derive(Debug, Default)]
struct BestCases {
    reads_consent: OnceLock<bool>,
    for_unknown_arguments: OnceLock<Option<cedar_policy::Policy>>,
    for_unknown_name: OnceLock<Option<cedar_policy::Policy>>,
}

impl PartialEvaluator {
    pub fn new(rules: &BTreeMap<String, Arc<Rule>>, approvers: Arc<Approvers>) -> Self {
        // An error denies, so leaving out a policy that could only fail never hides what would be allowed.
        let errors_matter = false;
        Self {
            index: Index::new(
                rules
                    .values()
                    .map(|rule| (Requirements::of(rule, errors_matter), rule.clone())),
            ),
            best_cases: rules.keys().map(|name| (name.clone(), BestCases::default())).collect(),
            approvers,
            named_tools: OnceLock::new(),
        }
    }

    /// Whether what is `unknown` could be such that policy allows the request. If there is no telling, it could.
    pub fn may_allow(&self, requester: &Requester, target: Target, unknown: Unknown) -> bool {
        let resource = match Resource::of(&target) {
            Resource::Tool { server, .. } if unknown == Unknown::Name => Resource::Tool { server, name: None },
            resource => resource,
        };
        let rules = self.index.find(&requester.principal, resource);
        if rules.iter().all(|rule| rule.body.effect == pst::Effect::Forbid) {
            return false;
        }
        let request = requester.entities(target);
        let Ok(entities) = ParsedEntities::new(&EntitiesJson::new(&request)) else {
            return true;
        };
        let best_case = self.best_case(&entities, rules.into_iter(), requester, &request.target, unknown);
        best_case.is_none_or(|best_case| best_case.result != AuthorizationResult::Deny)
    }

    /// The answer to a request of `slice` with the arguments, and the yes of a person, that suit it best.
    pub fn best_case_in(&self, slice: &PolicySlice, requester: &Requester, target: &Target) -> Option<Authorization> {
        self.best_case(
            &slice.entities,
            slice.rules.iter(),
            requester,
            target,
            Unknown::Arguments,
        )
    }

    fn best_case<'a>(
        &self,
        entities: &ParsedEntities,
        rules: impl Iterator<Item = &'a Arc<Rule>> + Clone,
        requester: &Requester,
        target: &Target,
        unknown: Unknown,
    ) -> Option<Authorization> {
        let is_step = target.tool().is_some() && target.method().is_some();
        let may_ask = !is_step && rules.clone().any(|rule| self.reads_consent(rule));
        let policies = rules
            .map(|rule| self.best_case_of(rule, unknown))
            .collect::<Option<Vec<_>>>()?;
        let policies = PolicySet::from_policies(policies).ok()?;
        // A best case reads none of the time, the history and the arguments.
        let context = requester.context(target, &Timestamp::new(UtcDateTime::UNIX_EPOCH), Json::EMPTY_OBJECT);
        let reads_time = false;
        let authorize = |context: Json<'_>| {
            let context = cedar_json::context(context, reads_time).ok()?;
            entities.authorize(&policies, context).ok()
        };
        let unasked = authorize(context.view())?;
        if !may_ask || unasked.result != AuthorizationResult::Deny {
            return Some(unasked);
        }
        for consent in self.possible_consents(&requester.principal.name) {
            let asked = authorize(consent.added_to(context.view()).view())?;
            if asked.result != AuthorizationResult::Deny {
                return Some(asked);
            }
        }
        Some(unasked)
    }

    fn possible_consents(&self, caller: &str) -> impl Iterator<Item = Consent> {
        let approved = self.approvers.possible_approvals(caller).flat_map(|(_, facts)| {
            [false, true].map(|confirmed| Consent {
                confirmed,
                approval: Some(facts.clone()),
            })
        });
        [Consent::CONFIRMED].into_iter().chain(approved)
    }

    fn reads_consent(&self, rule: &Rule) -> bool {
        let best_cases = self.best_cases.get(&rule.name);
        best_cases.is_some_and(|it| *it.reads_consent.get_or_init(|| reads_consent(rule)))
    }

    fn best_case_of(&self, rule: &Rule, unknown: Unknown) -> Option<cedar_policy::Policy> {
        let best_cases = self.best_cases.get(&rule.name)?;
        let cached = match unknown {
            Unknown::Arguments => &best_cases.for_unknown_arguments,
            Unknown::Name => &best_cases.for_unknown_name,
        };
        cached.get_or_init(|| best_case::of(rule, unknown).ok()).clone()
    }

    /// The tools of `server` that some policy among `rules` names.
    pub fn named_tools(&self, rules: &BTreeMap<String, Arc<Rule>>, server: &str) -> impl Iterator<Item = &String> {
        let by_server = self.named_tools.get_or_init(|| {
            let mut by_server = HashMap::<_, BTreeSet<_>>::new();
            for uid in rules.values().flat_map(|rule| rule.policy.entity_literals()) {
                if let Some((server, tool)) = uid.id().unescaped().split_once('/') {
                    by_server.entry(server.to_owned()).or_default().insert(tool.to_owned());
                }
            }
            by_server
        });
        by_server.get(server).into_iter().flatten()
    }
}
