//! Wording a denial: which policies said no, and what would change the answer.

use super::load::Policy;
use super::request::{Requester, Target};
use super::rule::Rule;
use super::rules::{Scene, Verdict};
use crate::json::Json;
use crate::refusal::{Code, Refusal};
use crate::text;
use crate::tool::Tool;

/// The arguments of a denied call, and its tool's definition if a reviewed one is at hand.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub args: Json<'a>,
    pub tool: Option<&'a Tool>,
}

impl Policy {
    pub(super) fn refusal(
        &self,
        scene: &Scene,
        requester: &Requester,
        target: Target<'_>,
        verdict: &Verdict,
        given: Option<Given<'_>>,
    ) -> Refusal {
        let what = match target {
            Target::Call { server, tool, .. } => format!("`{server}/{tool}`"),
            Target::Run(method) => format!("the Method `{}`", method.name),
        };
        let names = text::quoted(&verdict.reasons);
        let permits = |requester: &Requester| {
            self.best_case_in(scene, requester, target).filter(|best| best.allowed).map(|best| best.reasons)
        };
        // The permits that other arguments could meet. With none, nothing is told of the tool.
        let within_reach = permits(requester).filter(|_| !verdict.failed);
        let mut message = if verdict.failed {
            format!(
                "The policy {names} failed to evaluate for {what}, and any failure denies. A reviewer must correct it."
            )
        } else if verdict.reasons.is_empty() {
            let remedy = match &within_reach {
                Some(names) => format!(
                    "With other arguments or at another time, it may be permitted by {}.",
                    self.described(names)
                ),
                None if permits(&requester.with_writes()).is_some() => {
                    "It needs a gateway that was started with --allow-writes.".to_owned()
                }
                None => "A reviewer would have to add a permit to the policy folder.".to_owned(),
            };
            format!("No policy permits {what} for `{}` as it was asked. {remedy}", requester.principal.name)
        } else {
            let reasons: Vec<_> =
                self.named(&verdict.reasons).filter_map(|rule| rule.policy.annotation("reason")).collect();
            let reasons = if reasons.concat().is_empty() {
                "Only a reviewer can change that.".to_owned()
            } else {
                reasons.join(" ")
            };
            format!("The policy {names} forbids {what}. {reasons}")
        };
        message = text::cut(&message, 2000).into_owned();
        if let Some((given, permits)) = given.zip(within_reach) {
            let deciding = if verdict.reasons.is_empty() { &permits } else { &verdict.reasons };
            message.extend(
                self.missing_arguments(given, deciding).map(|missing| format!(" {}", text::cut(&missing, 1000))),
            );
        }
        Refusal {
            code: if verdict.failed { Code::PolicyError } else { Code::Denied },
            message: format!("{message} Nothing was sent."),
            policies: verdict.reasons.clone(),
        }
    }

    fn named<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = &'a Rule> {
        names.iter().filter_map(|name| self.rules.by_name.get(name)).map(|rule| &**rule)
    }

    /// The first few of the policies `names`, each with its `@reason`.
    fn described(&self, names: &[String]) -> String {
        let described = self.named(names).take(3).map(|rule| match rule.policy.annotation("reason") {
            Some(reason) => format!("`{}` ({})", rule.name, reason.trim_end_matches('.')),
            None => format!("`{}`", rule.name),
        });
        described.collect::<Vec<_>>().join(" or ")
    }

    /// A call that gives `file` for `path` is denied by a policy on `path`, and its caller needs to hear of that name.
    fn missing_arguments(&self, Given { args, tool }: Given<'_>, deciding: &[String]) -> Option<String> {
        let required = tool.and_then(|tool| tool.input_schema().get("required")?.to::<Vec<String>>().ok());
        let is_read = |name: &&String| self.named(deciding).any(|rule| rule.reads.includes(name));
        let read: Vec<_> = self.declared.fields.keys().filter(is_read).cloned().collect();
        let lacking = |names: &[String]| {
            let mut lacking: std::collections::BTreeSet<_> = names.iter().cloned().collect();
            args.members().for_each(|(name, _)| _ = lacking.remove(&*name));
            lacking
        };
        match required {
            Some(required) => {
                let lacking = lacking(&required);
                let (required, missing) = (text::quoted(&required), text::quoted(&lacking));
                (!lacking.is_empty()).then(|| format!("The tool requires {required}, and the call lacks {missing}."))
            }
            None => {
                let has_none = !read.is_empty() && lacking(&read).len() == read.len();
                has_none.then(|| format!("Policy reads {}, which the call lacks.", text::quoted(&read)))
            }
        }
    }
}
