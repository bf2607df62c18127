//! Asking Cedar. Any evaluation error denies, where Cedar alone would skip the policy that failed.

use std::collections::BTreeSet;
use std::sync::Arc;

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, EntityUid, Policy, PolicySet, Request, Response,
};

use super::cedar_json;
use super::request::EntitiesJson;
use super::rule::Rule;
use crate::core::error::{Error, Result};
use crate::core::json::Json;

/// Cedar's answer to a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Authorization {
    pub result: AuthorizationResult,
    /// The names of the deciding policies. A denial with none means that no permit applied.
    pub reasons: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AuthorizationResult {
    Allow,
    Deny,
    /// The policies in `reasons` failed to evaluate, which denies.
    Error,
}

impl Authorization {
    pub fn is_allowed(&self) -> bool {
        self.result == AuthorizationResult::Allow
    }
}

/// A request's entities, with only the policies that can matter for them. The requests that share a slice differ in their
/// context alone, so a call costs the same however many policies are about other tools.
#[derive(Debug)]
pub struct PolicySlice {
    pub json: EntitiesJson,
    pub entities: ParsedEntities,
    pub rules: Vec<Arc<Rule>>,
    /// The policies of `rules`.
    policies: PolicySet,
    reads_time: bool,
}

impl PolicySlice {
    /// `candidates` must hold every policy that could apply to these entities, or fail on them.
    pub fn new(json: EntitiesJson, candidates: Vec<&Arc<Rule>>) -> Result<Self> {
        let entities = ParsedEntities::new(&json)?;
        let rules = entities.not_ruled_out(candidates, |rule| rule.opening())?;
        Ok(Self {
            policies: PolicySet::from_policies(rules.iter().map(|rule| rule.policy.clone())).map_err(Error::new)?,
            reads_time: rules.iter().any(|rule| rule.reads_time()),
            rules: rules.into_iter().cloned().collect(),
            entities,
            json,
        })
    }

    pub fn authorize(&self, context: Json<'_>) -> Result<Authorization> {
        self.entities
            .authorize(&self.policies, cedar_json::context(context, self.reads_time)?)
    }
}

/// A request's principal, action, resource and entities, as Cedar's values.
#[derive(Debug)]
pub struct ParsedEntities {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    entities: Entities,
}

impl ParsedEntities {
    pub fn new(json: &EntitiesJson) -> Result<Self> {
        Ok(Self {
            principal: cedar_json::uid(&json.principal.view().to_strictly()?)?,
            action: cedar_json::uid(&json.action.view().to_strictly()?)?,
            resource: cedar_json::uid(&json.resource.view().to_strictly()?)?,
            entities: cedar_json::entities(json.entities.view())?,
        })
    }

    pub fn authorize(&self, policies: &PolicySet, context: Context) -> Result<Authorization> {
        let response = self.evaluate(policies, context)?;
        let failed = failed_policies(&response);
        let (result, reasons) = match response.decision() {
            _ if !failed.is_empty() => (AuthorizationResult::Error, failed),
            Decision::Allow => (AuthorizationResult::Allow, deciding_policies(&response)),
            Decision::Deny => (AuthorizationResult::Deny, deciding_policies(&response)),
        };
        Ok(Authorization {
            result,
            reasons: reasons.into_iter().map(str::to_owned).collect(),
        })
    }

    /// Those of `items` whose `permit` applies to these entities, or fails to evaluate. It must not read the context.
    pub fn not_ruled_out<'a, T>(&self, items: Vec<&'a T>, permit: impl Fn(&T) -> Result<Policy>) -> Result<Vec<&'a T>> {
        let permits = items.iter().map(|item| permit(item)).collect::<Result<Vec<_>>>()?;
        let policies = PolicySet::from_policies(permits.clone()).map_err(Error::new)?;
        let response = self.evaluate(&policies, Context::empty())?;
        let mut left = deciding_policies(&response);
        left.extend(failed_policies(&response));
        let kept = items
            .into_iter()
            .zip(permits)
            .filter(|(_, permit)| left.contains::<str>(permit.id().as_ref()));
        Ok(kept.map(|(item, _)| item).collect())
    }

    fn evaluate(&self, policies: &PolicySet, context: Context) -> Result<Response> {
        let request = Request::new(
            self.principal.clone(),
            self.action.clone(),
            self.resource.clone(),
            context,
            None,
        );
        Ok(Authorizer::new().is_authorized(&request.map_err(Error::new)?, policies, &self.entities))
    }
}

fn deciding_policies(response: &Response) -> BTreeSet<&str> {
    response.diagnostics().reason().map(AsRef::as_ref).collect()
}

fn failed_policies(response: &Response) -> BTreeSet<&str> {
    let errors = response.diagnostics().errors();
    errors
        .map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id().as_ref())
        .collect()
}
