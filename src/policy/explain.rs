//! Why policy denied a request, and what would change the answer.

use std::collections::BTreeSet;

use time::UtcDateTime;

use super::consent::NotHeld;
use super::context::Requester;
use super::load::Policy;
use super::reads::ArgumentsRead;
use crate::core::history::amount::Amount;
use crate::core::history::tallies::{Per, Window};
use crate::core::json::Json;
use crate::core::policy::entities::{SandboxFacts, Target};
use crate::core::policy::rule::Rule;
use crate::core::policy::slice::{Authorization, AuthorizationResult, PolicySlice};
use crate::tool::Tool;

/// How many permits are named as being within reach.
const MAX_PERMITS_NAMED: usize = 3;

#[derive(Debug)]
pub struct Explanation {
    pub principal: String,
    pub target: Target,
    /// The policies that forbid the request, or that failed on it.
    pub policies: Vec<String>,
    pub cause: DenialCause,
    pub missing: Option<MissingArguments>,
    pub not_held: Option<NotHeld>,
    /// Those of `policies` or, if no permit applies, the permits that could.
    pub deciding: Vec<String>,
    pub usage: Option<TallyUsage>,
}

/// The tallies that the deciding policies read.
#[derive(Debug)]
pub struct TallyUsage {
    pub used: Vec<TallyUse>,
    /// When enough calls will have stopped counting, if that would get the request allowed.
    pub room_at: Option<UtcDateTime>,
}

#[derive(Debug)]
pub struct TallyUse {
    pub name: String,
    pub before: Amount,
    pub window: Window,
    pub per: Per,
}

#[derive(Debug)]
pub enum DenialCause {
    EvaluationError,
    /// With the `@reason` of each policy that has one.
    Forbidden {
        reasons: Vec<String>,
    },
    /// No permit applies, and these could, with other arguments or at another time.
    PermitsNotMet(Vec<PermitInReach>),
    /// No permit applies, and one would on a gateway with `--allow-writes`.
    NeedsAllowWrites,
    /// No permit applies, and one would if the server had a sandbox that left nothing open.
    NeedsSandbox,
    NoPermit,
}

#[derive(Debug)]
pub struct PermitInReach {
    pub name: String,
    pub reason: Option<String>,
}

/// A call that gives `file` for `path` is denied by a policy on `path`, and its caller needs to hear of that name.
#[derive(Debug)]
pub enum MissingArguments {
    RequiredByTool {
        required: Vec<String>,
        missing: BTreeSet<String>,
    },
    /// The call has none of the arguments that the deciding policies read.
    ReadByPolicy(Vec<String>),
}

impl Explanation {
    /// One that says only which policies decided.
    pub(super) fn bare(requester: &Requester, target: Target, denial: Authorization) -> Self {
        Self {
            principal: requester.principal.name.clone(),
            target,
            cause: match denial.result {
                AuthorizationResult::Error => DenialCause::EvaluationError,
                _ if denial.reasons.is_empty() => DenialCause::NoPermit,
                _ => DenialCause::Forbidden { reasons: Vec::new() },
            },
            policies: denial.reasons,
            missing: None,
            not_held: None,
            deciding: Vec::new(),
            usage: None,
        }
    }
}

impl Policy {
    /// `call` is the arguments of the denied call, and its tool's definition if one can be trusted.
    pub(super) fn explain(
        &self,
        requester: &Requester,
        target: Target,
        slice: &PolicySlice,
        denial: Authorization,
        call: Option<(Json<'_>, Option<&Tool>)>,
    ) -> Explanation {
        let permits_for = |requester: &Requester, target: &Target| {
            let best_case = self.partial().best_case_in(slice, requester, target)?;
            best_case.is_allowed().then_some(best_case.reasons)
        };
        let has_failed = denial.result == AuthorizationResult::Error;
        let in_reach = if has_failed {
            None
        } else {
            permits_for(requester, &target)
        };
        let cause = match &in_reach {
            _ if has_failed => DenialCause::EvaluationError,
            _ if !denial.reasons.is_empty() => DenialCause::Forbidden {
                reasons: self.named(&denial.reasons).filter_map(reason_of).collect(),
            },
            Some(permits) => {
                let first = self.named(permits).take(MAX_PERMITS_NAMED);
                let permits = first.map(|rule| PermitInReach {
                    name: rule.name.clone(),
                    reason: reason_of(rule),
                });
                DenialCause::PermitsNotMet(permits.collect())
            }
            None if permits_for(&requester.with_writes(), &target).is_some() => DenialCause::NeedsAllowWrites,
            None if permits_for(requester, &fully_confined(&target)).is_some() => DenialCause::NeedsSandbox,
            None => DenialCause::NoPermit,
        };
        // A caller whom no arguments could help is told nothing of the tool.
        let call = call.filter(|_| in_reach.is_some());
        let deciding = if denial.reasons.is_empty() {
            in_reach.unwrap_or_default()
        } else {
            denial.reasons.clone()
        };
        let missing = call.and_then(|(args, tool)| self.missing_arguments(args, tool, &deciding));
        Explanation {
            principal: requester.principal.name.clone(),
            target,
            policies: denial.reasons,
            cause,
            missing,
            not_held: None,
            deciding,
            usage: None,
        }
    }

    fn named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a Rule> {
        names.iter().filter_map(|name| self.rules.get(name)).map(|rule| &**rule)
    }

    fn missing_arguments(&self, args: Json<'_>, tool: Option<&Tool>, deciding: &[String]) -> Option<MissingArguments> {
        let required = tool.and_then(|tool| tool.input_schema().get("required")?.to::<Vec<String>>().ok());
        if let Some(required) = required {
            let missing = absent_from(args, &required);
            return (!missing.is_empty()).then_some(MissingArguments::RequiredByTool { required, missing });
        }
        let read = self
            .named(deciding)
            .map(ArgumentsRead::by)
            .fold(ArgumentsRead::default(), ArgumentsRead::union);
        let read: Vec<_> = self
            .declared
            .fields
            .keys()
            .filter(|name| read.includes(name))
            .cloned()
            .collect();
        let has_none = !read.is_empty() && absent_from(args, &read).len() == read.len();
        has_none.then_some(MissingArguments::ReadByPolicy(read))
    }
}

fn fully_confined(target: &Target) -> Target {
    let mut target = target.clone();
    if let Target::Call { tool, .. } = &mut target {
        tool.sandbox = Some(SandboxFacts::default());
    }
    target
}

fn reason_of(rule: &Rule) -> Option<String> {
    rule.policy.annotation("reason").map(str::to_owned)
}

fn absent_from(args: Json<'_>, names: &[String]) -> BTreeSet<String> {
    let mut absent: BTreeSet<_> = names.iter().cloned().collect();
    for (name, _) in args.members() {
        absent.remove(&*name);
    }
    absent
}
