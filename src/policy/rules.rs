//! Deciding a request. Any evaluation error denies, where Cedar alone would skip the policy that failed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, EntityUid, Policy, PolicySet, Request, Response, pst,
};

use super::index::{Index, Promise, Requirements, Resource};
use super::request::{About, Recorded};
use super::rule::{ArgumentsRead, Rule};
use super::{builtin, cedar_json};
use crate::error::{Error, Result};
use crate::files;
use crate::json::Json;

/// The scene cache is emptied when it weighs this much. One unit is about a kilobyte.
const SCENE_BUDGET: usize = 32_000;

/// The policies of one [`PolicySnapshot`](super::PolicySnapshot).
#[derive(Debug)]
pub struct Rules {
    pub by_name: BTreeMap<String, Arc<Rule>>,
    index: Index<Arc<Rule>>,
    /// Each distinct scope of the policies that read arguments, as a permit, with all that they read.
    readers: Index<(Policy, ArgumentsRead)>,
    scenes: Mutex<(HashMap<String, Arc<Scene>>, usize)>,
}

/// A request's principal, action, resource and entities, as Cedar's values.
#[derive(Debug)]
pub struct Stage {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
}

/// A [`Stage`] with the policies that can matter on it. Only the context differs between its requests, so a call costs
/// the same however many policies are about other tools. Verdicts themselves are never cached.
#[derive(Debug)]
pub struct Scene {
    pub stage: Stage,
    pub rules: Vec<Arc<Rule>>,
    /// The policies of `rules`.
    policies: PolicySet,
    reads_time: bool,
    /// The arguments that some policy whose scope matches reads.
    pub reads: ArgumentsRead,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub allowed: bool,
    /// Whether `reasons` are policies that failed to evaluate.
    pub failed: bool,
    /// The names of the deciding policies. A denial with none means that no permit applied.
    pub reasons: Vec<String>,
}

/// What errors call the source `name` of a policy in `folder`.
pub fn label(folder: Option<&Path>, name: &str) -> String {
    folder
        .filter(|_| !name.starts_with(builtin::PREFIX))
        .map_or(name.to_owned(), |folder| folder.join(name).display().to_string())
}

impl Rules {
    pub fn compile(sources: &BTreeMap<String, String>, folder: Option<&Path>) -> Result<Self> {
        let mut by_name = BTreeMap::<String, Arc<Rule>>::new();
        for (file, text) in sources.iter().filter(|(file, _)| files::strip_suffix(file, ".cedar").is_some()) {
            for rule in Rule::parse_file(file, &label(folder, file), text)? {
                if let Some(first) = by_name.get(&rule.name) {
                    let error = Error::new(format!("the @id `{}` is also at {}:{}", rule.name, first.file, first.line));
                    return Err(error
                        .at(format!("{}:{}", label(folder, file), rule.line))
                        .help("give each policy its own"));
                }
                by_name.insert(rule.name.clone(), Arc::new(rule));
            }
        }
        let index = Index::new(by_name.values().map(|rule| (Requirements::of(rule, Promise::NoEffect), rule.clone())));
        Ok(Self { readers: readers(&by_name)?, index, by_name, scenes: Mutex::default() })
    }

    pub fn decide(&self, request: &Recorded<'_>) -> Result<Verdict> {
        self.scene(request)?.decide(request.context)
    }

    /// The scene of `request`, whose context is ignored.
    pub fn scene(&self, request: &Recorded<'_>) -> Result<Arc<Scene>> {
        let key = [request.principal, request.action, request.resource, request.entities].map(Json::text).join(",");
        let cache = || self.scenes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(scene) = cache().0.get(&key) {
            return Ok(scene.clone());
        }
        let scene = Arc::new(self.new_scene(request)?);
        let (scenes, weight) = &mut *cache();
        let added = scene.rules.len() + key.len() / 100;
        if *weight + added > SCENE_BUDGET {
            (*scenes, *weight) = Default::default();
        }
        *weight += added;
        scenes.insert(key, scene.clone());
        Ok(scene)
    }

    fn new_scene(&self, request: &Recorded<'_>) -> Result<Scene> {
        let (stage, about) = (Stage::new(request)?, request.about());
        let readers = candidates(&self.readers, about.as_ref());
        let readers = stage.not_ruled_out(readers, |(scope, _)| Ok(scope.clone()))?;
        let reads =
            readers.into_iter().map(|(_, reads)| reads.clone()).fold(ArgumentsRead::default(), ArgumentsRead::union);
        let rules = stage.not_ruled_out(candidates(&self.index, about.as_ref()), |rule| rule.opening())?;
        Ok(Scene {
            policies: PolicySet::from_policies(rules.iter().map(|rule| rule.policy.clone())).map_err(Error::new)?,
            reads_time: rules.iter().any(|rule| rule.reads_time()),
            rules: rules.into_iter().cloned().collect(),
            stage,
            reads,
        })
    }
}

/// The index holds only for a request whose entities are as the gateway makes them. Any other gets every item.
fn candidates<'a, T>(index: &'a Index<T>, about: Option<&About>) -> Vec<&'a T> {
    match about {
        Some(About { principal, tool: Some(tool), .. }) => {
            index.find(principal, Resource::Tool { server: &tool.server, name: Some(&tool.name) })
        }
        Some(About { principal, method: Some(method), .. }) => index.find(principal, Resource::Method(&method.name)),
        _ => index.all(),
    }
}

fn readers(rules: &BTreeMap<String, Arc<Rule>>) -> Result<Index<(Policy, ArgumentsRead)>> {
    let mut by_scope = HashMap::<_, (&Rule, ArgumentsRead)>::new();
    for rule in rules.values().filter(|rule| rule.reads.any()) {
        let scope = format!("{:?}", (&rule.body.principal, &rule.body.action, &rule.body.resource));
        let (_, reads) = by_scope.entry(scope).or_insert((rule, ArgumentsRead::default()));
        *reads = std::mem::take(reads).union(rule.reads.clone());
    }
    let filed = by_scope.into_values().map(|(rule, reads)| {
        Ok((Requirements::of(rule, Promise::OutOfScope), (rule.with_clauses(pst::Effect::Permit, Vec::new())?, reads)))
    });
    Ok(Index::new(filed.collect::<Result<Vec<_>>>()?.into_iter()))
}

impl Stage {
    pub fn new(request: &Recorded<'_>) -> Result<Self> {
        let uid = |json: Json<'_>| cedar_json::uid(&json.to()?);
        Ok(Self {
            principal: uid(request.principal)?,
            action: uid(request.action)?,
            resource: uid(request.resource)?,
            entities: cedar_json::entities(request.entities)?,
        })
    }

    fn evaluate(&self, policies: &PolicySet, context: Context) -> Result<Response> {
        let request = Request::new(self.principal.clone(), self.action.clone(), self.resource.clone(), context, None);
        Ok(Authorizer::new().is_authorized(&request.map_err(Error::new)?, policies, &self.entities))
    }

    /// Those of `items` whose `permit` applies here, or fails to evaluate.
    fn not_ruled_out<'a, T>(&self, items: Vec<&'a T>, permit: impl Fn(&T) -> Result<Policy>) -> Result<Vec<&'a T>> {
        let permits = items.iter().map(|item| permit(item)).collect::<Result<Vec<_>>>()?;
        let response =
            self.evaluate(&PolicySet::from_policies(permits.clone()).map_err(Error::new)?, Context::empty())?;
        let left: BTreeSet<&str> =
            response.diagnostics().reason().map(AsRef::as_ref).chain(failures(&response)).collect();
        let is_left = |permit: &Policy| left.contains::<str>(permit.id().as_ref());
        Ok(items.into_iter().zip(permits).filter(|(_, permit)| is_left(permit)).map(|(item, _)| item).collect())
    }

    pub fn decide(&self, policies: &PolicySet, context: Context) -> Result<Verdict> {
        let response = self.evaluate(policies, context)?;
        let mut reasons: BTreeSet<&str> = failures(&response).collect();
        let failed = !reasons.is_empty();
        if !failed {
            reasons.extend(response.diagnostics().reason().map(AsRef::<str>::as_ref));
        }
        let allowed = !failed && response.decision() == Decision::Allow;
        Ok(Verdict { allowed, failed, reasons: reasons.into_iter().map(str::to_owned).collect() })
    }
}

impl Scene {
    pub fn decide(&self, context: Json<'_>) -> Result<Verdict> {
        self.stage.decide(&self.policies, cedar_json::context(context, self.reads_time)?)
    }
}

fn failures(response: &Response) -> impl Iterator<Item = &str> {
    response.diagnostics().errors().map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id().as_ref())
}
