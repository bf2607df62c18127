//! Proving that a new policy folder allows nothing that the old one did not, or else showing a request that it does.
//!
//! [`questions`] says why its questions cover every such request, [`shape`] what is assumed of requests, and
//! [`witness`] how a solver's answer is confirmed. Whatever the proof does not model is a doubt, and one doubt is
//! enough for "not proven".

mod questions;
mod shape;
mod solver;
mod witness;

use std::collections::BTreeSet;
use std::time::Duration;

use cedar_policy::pst::{Expr, Literal, Var};
use cedar_policy::{Schema, ValidationMode, Validator};
use serde::Serialize;

use self::solver::{Answer, Solver};
use super::cedar;
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::error::Result;
use crate::core::history::tallies::{Definitions, TALLIES_FILE};
use crate::core::policy::folder::ARGS_FILE;
use crate::core::policy::rule::path_from;
use crate::core::text::quoted;
use crate::policy::{ArgumentsRead, Policy, Type, fold_case};

pub use self::witness::Witness;

/// A reviewer who has read this many has seen enough to send the change back.
const MOST_WITNESSES: usize = 20;

#[derive(Default, Serialize)]
pub struct Comparison {
    /// Requests that NEW allows and OLD does not, each confirmed by the gate.
    pub counterexamples: Vec<Witness>,
    /// The differences that lie outside the policies, and so outside the proof.
    pub changes: Vec<String>,
    /// What could be neither proven nor shown.
    pub doubts: Vec<String>,
}

impl Comparison {
    pub fn is_proven(&self) -> bool {
        self.counterexamples.is_empty() && self.changes.is_empty() && self.doubts.is_empty()
    }
}

/// `patience` is the solver's time for each question.
pub async fn compare(old: &Policy, new: &Policy, patience: Duration) -> Result<Comparison> {
    let program = solver::require()?;
    let typed = types_for_both(old, new)?;
    let mut found = Comparison {
        changes: changes(old, new, typed),
        doubts: unmodelled(old, new),
        ..Comparison::default()
    };
    let Some(typed) = typed else {
        found
            .doubts
            .push("The policies were not compared, since neither folder's argument types fit both.".to_owned());
        return Ok(found);
    };
    let schema = schema_for_both(typed, old, new)?;
    let questions = questions::all(old, new);
    let solver = Solver::new(program, &schema, patience)?;
    for action in schema.request_envs() {
        let shape = shape::of_requests(&action, old, new, &typed.declared)?;
        for question in &questions {
            if found.counterexamples.len() == MOST_WITNESSES {
                found.doubts.push(format!(
                    "The search ended at {MOST_WITNESSES} requests, and there may be more."
                ));
                return Ok(found);
            }
            let doubt = match solver.ask(&action, &shape, question).await? {
                Answer::Never => continue,
                Answer::Unsure(why) => why,
                Answer::Model(model) => match Witness::confirm(&model, question, old, new, &typed.declared) {
                    Some(witness) => {
                        let is_new = found.counterexamples.iter().all(|known| known.case != witness.case);
                        if is_new {
                            found.counterexamples.push(witness);
                        }
                        continue;
                    }
                    None => "the solver's example is not a request that the gateway would take".to_owned(),
                },
            };
            found.doubts.push(format!(
                "Whether {} lets more through is not known: {doubt}.",
                question.about
            ));
        }
    }
    Ok(found)
}

/// The schema of `typed`, with what either folder adds. Without that, the solver would take it that no request is ever
/// confirmed, approved or given a history.
fn schema_for_both(typed: &Policy, old: &Policy, new: &Policy) -> Result<Schema> {
    typed.schema(
        &typed
            .schema_additions
            .union(&old.schema_additions)
            .union(&new.schema_additions),
    )
}

/// The folder under whose argument types the policies of both are valid. The one that declares more is tried first.
fn types_for_both<'a>(old: &'a Policy, new: &'a Policy) -> Result<Option<&'a Policy>> {
    let mut choices = [(new, old), (old, new)];
    choices.sort_by_key(|(typed, _)| std::cmp::Reverse(typed.declared.fields.len()));
    for (typed, other) in choices {
        let validator = Validator::new(schema_for_both(typed, old, new)?);
        if validator
            .validate(&other.policy_set()?, ValidationMode::Strict)
            .validation_passed()
        {
            return Ok(Some(typed));
        }
    }
    Ok(None)
}

/// Whether the proof covers the argument `name`, which only one folder declares. It models both folders with the types
/// of `typed`, so each policy that reads the argument must have it both there and in its own folder.
fn is_modelled(name: &str, folders: [&Policy; 2], typed: &Policy) -> bool {
    let declares = |policy: &Policy| policy.declared.fields.contains_key(name);
    let reads = |policy: &Policy| {
        let mut tallies = policy.tallies.iter().flat_map(|tallies| tallies.each());
        policy
            .own_rules()
            .iter()
            .any(|rule| ArgumentsRead::by(rule).includes(name))
            || tallies.any(|(tally, matcher)| ArgumentsRead::by_tally(tally, matcher).includes(name))
    };
    !folders.into_iter().all(declares)
        && folders
            .into_iter()
            .all(|it| !reads(it) || declares(it) && declares(typed))
}

/// How the folders differ in what they make of a call before any policy sees it.
fn changes(old: &Policy, new: &Policy, typed: Option<&Policy>) -> Vec<String> {
    fn differing<V>(
        [old, new]: [&std::collections::BTreeMap<String, V>; 2],
        same: impl Fn(&V, &V) -> bool,
    ) -> impl Iterator<Item = (&String, &'static str)> {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        names
            .into_iter()
            .filter_map(move |name| match (old.get(name), new.get(name)) {
                (Some(old), Some(new)) => (!same(old, new)).then_some((name, "changed")),
                (None, _) => Some((name, "added")),
                (_, None) => Some((name, "removed")),
            })
    }
    let before = &old.folder;
    let after = &new.folder;
    let settings = differing([&before.servers, &after.servers], PartialEq::eq)
        .map(|(server, how)| format!("servers.json: the entry of `{server}` is {how}."));
    let types = differing([&old.declared.fields, &new.declared.fields], PartialEq::eq)
        .filter(|(name, _)| !typed.is_some_and(|typed| is_modelled(name, [old, new], typed)))
        .map(|(name, how)| format!("{ARGS_FILE}: the type of `{name}` is {how}."));
    let files = differing([&before.pins, &after.pins], |_, _| true)
        .map(|(server, how)| format!("pins/{server}.json is {how}."));
    let tools = before
        .pins
        .iter()
        .filter_map(|(server, old)| Some((server, [old, after.pins.get(server)?])));
    let tools = tools.flat_map(|(server, pins)| {
        differing(pins, |old, new| old.digest == new.digest)
            .map(move |(tool, how)| format!("pins/{server}.json: `{tool}` is {how}."))
    });
    let instructions = differing([&before.instructions, &after.instructions], PartialEq::eq)
        .map(|(server, how)| format!("pins/{server}.json: `instructions` is {how}."));
    let approvers = differing([&old.approvers.by_name, &new.approvers.by_name], PartialEq::eq)
        .map(|(name, how)| format!("{APPROVERS_FILE}: `{name}` is {how}."));
    let none = Definitions::new();
    let tallies = [old, new].map(|policy| policy.tallies.as_ref().map_or(&none, |tallies| tallies.definitions()));
    let tallies = differing(tallies, PartialEq::eq).map(|(name, how)| format!("{TALLIES_FILE}: `{name}` is {how}."));
    let has_history = [old, new].map(|policy| policy.tallies.is_some());
    let file = match has_history {
        [false, true] => Some(format!("{TALLIES_FILE} is added.")),
        [true, false] => Some(format!("{TALLIES_FILE} is removed.")),
        _ => None,
    };
    settings
        .chain(file)
        .chain(tallies)
        .chain(types)
        .chain(files)
        .chain(tools)
        .chain(instructions)
        .chain(approvers)
        .collect()
}

/// Where the gateway does not behave as the solver's model of it.
fn unmodelled(old: &Policy, new: &Policy) -> Vec<String> {
    // The model has every entity. A request has only its own, and a policy that reads another's attribute fails.
    let is_entity = |expr: &Expr| matches!(expr, Expr::Literal(Literal::EntityUID(_))).then_some(true);
    let reads_named_entity = |expr: &Expr| match expr {
        Expr::GetAttr { expr, .. } | Expr::HasAttr { expr, .. } => expr.reduce(&is_entity, &|a, b| a || b, false),
        _ => false,
    };
    let rules = [old, new]
        .into_iter()
        .flat_map(Policy::own_rules)
        .filter(|rule| cedar::mentions(rule, reads_named_entity));
    let mut doubts: BTreeSet<_> = rules
        .map(|rule| {
            format!(
                "`{}` reads an attribute of a named entity, which a request may not hold.",
                rule.name
            )
        })
        .collect();
    // A URL has its `query` only where some policy reads that, so the URL as a whole may differ between the folders.
    if old.schema_additions.url_query || new.schema_additions.url_query {
        for policy in [old, new] {
            let is_a_url = |expr: &Expr| match (expr, path_from(Var::Context, expr).as_deref()) {
                (Expr::GetAttr { .. }, Some(["args", place @ ..])) => Some(vec![
                    place.is_empty()
                        || policy
                            .declared
                            .type_at(place)
                            .is_some_and(|it| it.holds(&|it| *it == Type::Url)),
                ]),
                (_, path) => path.map(|_| Vec::new()),
            };
            let whole = policy
                .own_rules()
                .into_iter()
                .filter(|rule| rule.gather(is_a_url).contains(&true));
            doubts.extend(whole.map(|rule| {
                format!(
                    "`{}` compares a whole URL, whose `query` only some requests have.",
                    rule.name
                )
            }));
        }
    }
    // Reading one of two such names stops it from being refused as a misspelling of the other.
    let names: BTreeSet<_> = old.declared.fields.keys().chain(new.declared.fields.keys()).collect();
    for name in &names {
        let alike: Vec<_> = names
            .iter()
            .filter(|other| fold_case(other) == fold_case(name))
            .collect();
        if alike.len() > 1 {
            doubts.insert(format!("The arguments {} differ only by case.", quoted(alike)));
        }
    }
    doubts.into_iter().collect()
}
