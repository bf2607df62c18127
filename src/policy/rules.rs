//! Deciding a request. Any evaluation error denies, where Cedar alone would skip the policy that failed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request, Response, pst,
};

use super::request::Recorded;
use super::rule::{Reads, Rule};
use super::{builtin, cedar_json};
use crate::error::{Error, Result};
use crate::files;
use crate::json::Json;

/// The scene cache is emptied when it weighs this much. One unit is about a kilobyte.
const SCENE_BUDGET: usize = 32_000;

/// The policies of one [`Statement`](super::Statement).
#[derive(Debug)]
pub struct Rules {
    pub by_name: BTreeMap<String, Rule>,
    /// Each policy that reads arguments, cut down to its scope.
    readers: PolicySet,
    /// Each policy, cut down to its scope and opening conditions.
    openings: PolicySet,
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
    stage: Stage,
    policies: PolicySet,
    reads_time: bool,
    /// The arguments that some policy whose scope matches reads.
    pub reads: Reads,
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
        let (mut by_name, mut readers, mut openings) =
            (BTreeMap::<String, Rule>::new(), PolicySet::new(), PolicySet::new());
        for (file, text) in sources.iter().filter(|(file, _)| files::strip_suffix(file, ".cedar").is_some()) {
            for rule in Rule::parse_file(file, &label(folder, file), text)? {
                if let Some(first) = by_name.get(&rule.name) {
                    let error = Error::new(format!("the @id `{}` is also at {}:{}", rule.name, first.file, first.line));
                    return Err(error
                        .at(format!("{}:{}", label(folder, file), rule.line))
                        .help("give each policy its own"));
                }
                if rule.reads.any() {
                    readers.add(rule.recast(pst::Effect::Permit, Vec::new())?).map_err(Error::new)?;
                }
                openings.add(rule.recast(pst::Effect::Permit, rule.opening_conditions())?).map_err(Error::new)?;
                by_name.insert(rule.name.clone(), rule);
            }
        }
        Ok(Self { by_name, readers, openings, scenes: Mutex::default() })
    }

    pub fn decide(&self, request: &Recorded<'_>) -> Result<Verdict> {
        self.scene(request)?.decide(request.context)
    }

    /// The scene of `request`, whose context is ignored.
    pub fn scene(&self, request: &Recorded<'_>) -> Result<Arc<Scene>> {
        let key = [request.principal, request.action, request.resource, request.entities].map(Json::text).join(",");
        let (scenes, weight) = &mut *self.scenes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(scene) = scenes.get(&key) {
            return Ok(scene.clone());
        }
        let stage = Stage::new(request)?;
        let not_ruled_out = |set: &PolicySet| -> Result<Vec<&Rule>> {
            let response = stage.evaluate(set, Context::empty())?;
            let names = response.diagnostics().reason().map(AsRef::as_ref).chain(failures(&response));
            Ok(names.filter_map(|name| self.by_name.get(name)).collect())
        };
        let reads =
            not_ruled_out(&self.readers)?.iter().map(|rule| rule.reads.clone()).fold(Reads::default(), Reads::union);
        let rules = not_ruled_out(&self.openings)?;
        let policies = PolicySet::from_policies(rules.iter().map(|rule| rule.policy.clone())).map_err(Error::new)?;
        let scene = Arc::new(Scene { policies, reads_time: rules.iter().any(|rule| rule.reads_time()), stage, reads });
        let added = scene.policies.num_of_policies() + key.len() / 100;
        if *weight + added > SCENE_BUDGET {
            (*scenes, *weight) = Default::default();
        }
        *weight += added;
        scenes.insert(key, scene.clone());
        Ok(scene)
    }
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
