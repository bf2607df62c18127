//! Deciding each recorded request again, under the policy that its record names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::approved::{self, Unapproved};
use super::fields;
use super::findings::{Findings, ProblemCode};
use crate::core::approval::approvers::Approvers;
use crate::core::bundle::manifest::Manifest;
use crate::core::digest::Digest;
use crate::core::error::Error;
use crate::core::history::tallies::{self, Tallies};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::MIB;
use crate::core::policy::builtin;
use crate::core::policy::compiled::CompileCache;
use crate::core::policy::entities::{Effect, Pin, RequestEntities, ToolEntity};
use crate::core::policy::folder::{PolicyFolder, SERVERS_FILE};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::rules::{Rules, parse_rules};
use crate::core::policy::slice::{Authorization, AuthorizationResult};
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{
    CallNames, Decision, GatewayTool, HELD_CODE, RECORDED_NAME_BYTES, RECORDED_NAMES, Verdict, recorded_reasons,
};
use crate::core::text::cut;

/// The distinct policies of one bundle, together.
const POLICY_BYTES: usize = 256 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("`policies` holds {0} twice")]
    CarriedTwice(Digest),
    #[error("a policy's sources and data do not give its digest")]
    WrongPolicyDigest,
    #[error("the policies are over the limit of {} MiB; export a shorter range", POLICY_BYTES / MIB)]
    TooManyPolicies,
    #[error("the policy that it names is not in the bundle before it")]
    PolicyMissing,
    #[error("its policy does not compile: {}", .0.message)]
    PolicyInvalid(Error),
    #[error(transparent)]
    Unapproved(#[from] Unapproved),

    #[error("it allows or denies, and has no request to replay")]
    NoRequest,
    #[error("its request is malformed: {0}")]
    MalformedRequest(Error),
    #[error("its request's ids, entities and attributes do not agree")]
    EntitiesDisagree,
    #[error("its request is about another principal, action, tool or Method than the record names")]
    OtherNames,
    #[error("it says `allow`, but its policy denies the request")]
    ShouldDeny,
    #[error("it says `deny`, but its policy allows the request")]
    ShouldAllow,
    #[error("it says `reject`, though policy was asked")]
    RejectWithRequest,
    #[error("it says `protocolTool`, and its policy can have no such tool of that name")]
    ImpossibleProtocolTool,
    #[error("its request's `effect` and `destructive` are those of no tool")]
    ImpossibleEffect,
    #[error("its request's `pin` and its policy disagree on whether the server is pinned")]
    ImpossiblePin,
    #[error("it has one of `sandboxDigest` and `context.sandbox` without the other")]
    HalfASandbox,
    #[error("its `reasons` are not the policies that decide its request")]
    WrongReasons,
    #[error("its `code` is not the one that its policy gives")]
    WrongCode,
    #[error("its request has an argument that its `argNames` lacks")]
    UnlistedArgument,
}

impl ReplayError {
    pub fn code(&self) -> ProblemCode {
        match self {
            Self::CarriedTwice(_)
            | Self::WrongPolicyDigest
            | Self::TooManyPolicies
            | Self::PolicyMissing
            | Self::PolicyInvalid(_) => ProblemCode::Policy,
            Self::Unapproved(_) => ProblemCode::UnapprovedPolicy,
            _ => ProblemCode::Replay,
        }
    }
}

pub struct Replay<'a> {
    approved: &'a [PolicyFolder],
    policies: HashMap<Digest, StatedPolicy<'a>>,
    policy_bytes: usize,
    compiled: CompileCache<Result<CompiledPolicy, Error>>,
    carries_policies: bool,
    /// The entries of the bundle's `policies` that no decision has named yet.
    unused: BTreeSet<Digest>,
}

pub struct CompiledPolicy {
    pub rules: Rules,
    pub approvers: Approvers,
    pub tallies: Option<Tallies>,
}

struct StatedPolicy<'a> {
    snapshot: Arc<PolicySnapshot>,
    /// The approved folder that it is, or why it is none.
    approved_as: Result<&'a PolicyFolder, Unapproved>,
}

impl<'a> Replay<'a> {
    pub fn new(approved: &'a [PolicyFolder]) -> Self {
        Self {
            approved,
            policies: HashMap::new(),
            policy_bytes: 0,
            compiled: CompileCache::default(),
            carries_policies: false,
            unused: BTreeSet::new(),
        }
    }

    /// Takes in an entry of the bundle's `policies`.
    pub fn add_carried(&mut self, snapshot: PolicySnapshot) -> Result<(), ReplayError> {
        self.carries_policies = true;
        if !self.unused.insert(snapshot.digest.clone()) {
            return Err(ReplayError::CarriedTwice(snapshot.digest));
        }
        self.add(Arc::new(snapshot))
    }

    /// Takes in a `policy` record.
    pub fn add(&mut self, snapshot: Arc<PolicySnapshot>) -> Result<(), ReplayError> {
        if snapshot.digest != snapshot.content_digest() {
            return Err(ReplayError::WrongPolicyDigest);
        }
        if self.policies.contains_key(&snapshot.digest) {
            return Ok(());
        }
        self.policy_bytes += JsonBuf::of(&snapshot).text().len();
        if self.policy_bytes > POLICY_BYTES {
            return Err(ReplayError::TooManyPolicies);
        }
        let approved_as = approved::find(self.approved, &snapshot);
        self.policies
            .insert(snapshot.digest.clone(), StatedPolicy { snapshot, approved_as });
        Ok(())
    }

    /// Notes that a decision names the policy `digest`.
    pub fn note_use(&mut self, digest: &Digest) {
        self.unused.remove(digest);
    }

    pub fn check(&mut self, decision: &Decision) -> Result<(), ReplayError> {
        if let Some(digest) = &decision.policy {
            self.note_use(digest);
        }
        let Some(request) = &decision.request else {
            check_sandbox(decision, None)?;
            let needs_none = decision.verdict == Verdict::Reject || is_refresh(decision);
            return if needs_none {
                Ok(())
            } else {
                Err(ReplayError::NoRequest)
            };
        };
        let request: RecordedRequest<'_> = request.view().to().map_err(ReplayError::MalformedRequest)?;
        let entities = request.read_entities().ok_or(ReplayError::EntitiesDisagree)?;
        check_names(decision, &entities)?;
        check_sandbox(decision, entities.target.tool())?;

        let must_be_approved = !self.approved.is_empty();
        let (policy, compiled) = self.stated_and_compiled(decision)?;
        let replayed = compiled
            .rules
            .replay(&request, &entities)
            .map_err(ReplayError::MalformedRequest)?;
        match decision.verdict {
            Verdict::Allow if !replayed.is_allowed() => return Err(ReplayError::ShouldDeny),
            Verdict::Deny if replayed.is_allowed() => return Err(ReplayError::ShouldAllow),
            Verdict::Reject => return Err(ReplayError::RejectWithRequest),
            Verdict::Allow | Verdict::Deny => {}
        }

        if must_be_approved {
            approved::check_request(policy.approved_as.clone()?, &entities, decision)?;
        }
        if let Some(tool) = entities.target.tool() {
            check_tool_facts(tool, decision, &policy.snapshot)?;
        }
        check_reasons(decision, &replayed)?;
        check_arguments(decision, &request)
    }

    /// The policy that `decision` names. With approved folders, it is one of them.
    pub fn policy_of(&mut self, decision: &Decision) -> Result<&CompiledPolicy, ReplayError> {
        let must_be_approved = !self.approved.is_empty();
        let (policy, compiled) = self.stated_and_compiled(decision)?;
        if must_be_approved {
            policy.approved_as.clone()?;
        }
        Ok(compiled)
    }

    fn stated_and_compiled(
        &mut self,
        decision: &Decision,
    ) -> Result<(&StatedPolicy<'a>, &CompiledPolicy), ReplayError> {
        let policy = decision.policy.as_ref().and_then(|digest| self.policies.get(digest));
        let policy = policy.ok_or(ReplayError::PolicyMissing)?;
        let sources = &policy.snapshot.sources;
        let compile = || {
            let with_matchers = |by_name| tallies::matchers(&by_name).map(|matchers| Tallies::new(by_name, &matchers));
            Ok(CompiledPolicy {
                tallies: tallies::definitions(sources)?.map(with_matchers).transpose()?,
                rules: Rules::new(&parse_rules(sources, None)?),
                approvers: Approvers::of(sources)?,
            })
        };
        match self.compiled.get(&policy.snapshot, compile) {
            Ok(compiled) => Ok((policy, compiled)),
            Err(error) => Err(ReplayError::PolicyInvalid(error.clone())),
        }
    }

    /// A bundle carries only the policies that its decisions need, and whose records lie before it.
    pub fn check_carried(&mut self, manifest: &Manifest, findings: &mut Findings) {
        if std::mem::take(&mut self.carries_policies) && manifest.first == 0 {
            let message = "`policies` is not empty, though no record lies before these";
            findings.add_problem(ProblemCode::Policy, None, message);
        }
        for digest in std::mem::take(&mut self.unused) {
            findings.add_problem(
                ProblemCode::Policy,
                None,
                format!("`policies` holds {digest}, which no decision names"),
            );
        }
    }
}

/// Listing a server's tools is recorded, and is no request to policy.
fn is_refresh(decision: &Decision) -> bool {
    let names = decision.names();
    names.tool == Some(GatewayTool::Discover.name()) && names.child_tool.is_none() && names.method.is_none()
}

fn check_names(decision: &Decision, entities: &RequestEntities) -> Result<(), ReplayError> {
    let tool = entities.target.tool();
    let method = entities.target.method();
    let gateway_tool = if method.is_some() {
        GatewayTool::Run
    } else {
        GatewayTool::Call
    };
    let requested = CallNames {
        tool: Some(gateway_tool.name()),
        server: tool.map(|tool| tool.server.as_str()),
        child_tool: tool.map(|tool| tool.name.as_str()),
        method: method.map(|method| method.name.as_str()),
    };
    let is_step = tool.is_some() && method.is_some();
    let names_agree = decision.names() == requested
        && decision.principal.as_ref() == Some(&entities.principal.name)
        && decision.run.is_some() == is_step;
    if names_agree {
        Ok(())
    } else {
        Err(ReplayError::OtherNames)
    }
}

/// A record says that its call had a sandbox only if policy was told the same.
fn check_sandbox(decision: &Decision, tool: Option<&ToolEntity>) -> Result<(), ReplayError> {
    if decision.sandbox_digest.is_some() == tool.is_some_and(|tool| tool.sandbox.is_some()) {
        Ok(())
    } else {
        Err(ReplayError::HalfASandbox)
    }
}

/// Whether a gateway with the policy `snapshot` could have said this of the tool.
fn check_tool_facts(tool: &ToolEntity, decision: &Decision, snapshot: &PolicySnapshot) -> Result<(), ReplayError> {
    if tool.facts.effect == Effect::Mixed || tool.facts.effect == Effect::Read && tool.facts.destructive {
        return Err(ReplayError::ImpossibleEffect);
    }
    let may_have_protocol_tools =
        snapshot.data.contains_key(SERVERS_FILE) || snapshot.sources.contains_key(builtin::DEFAULT.0);
    if decision.protocol_tool && !(may_have_protocol_tools && ProtocolTool::named(&tool.name).is_some()) {
        return Err(ReplayError::ImpossibleProtocolTool);
    }
    let is_pinned = !decision.protocol_tool && snapshot.data.contains_key(&format!("pins/{}.json", tool.server));
    if is_pinned == (tool.facts.pin == Pin::None) {
        return Err(ReplayError::ImpossiblePin);
    }
    Ok(())
}

fn check_reasons(decision: &Decision, replayed: &Authorization) -> Result<(), ReplayError> {
    if decision.reasons.as_deref().unwrap_or_default() != recorded_reasons(&replayed.reasons) {
        return Err(ReplayError::WrongReasons);
    }
    let code = match replayed.result {
        AuthorizationResult::Allow => return Ok(()),
        AuthorizationResult::Deny if decision.is_held() => HELD_CODE,
        AuthorizationResult::Deny => "denied",
        AuthorizationResult::Error => "policy_error",
    };
    if decision.code.as_deref().is_some_and(|stated| stated != code) {
        return Err(ReplayError::WrongCode);
    }
    Ok(())
}

/// Policy cannot have seen an argument that the call did not have.
fn check_arguments(decision: &Decision, request: &RecordedRequest<'_>) -> Result<(), ReplayError> {
    let Some(names) = fields::unmasked_arg_names(decision).filter(|names| names.len() < RECORDED_NAMES) else {
        return Ok(());
    };
    for (name, _) in request.context.get("args").into_iter().flat_map(Json::members) {
        if !names.iter().any(|listed| *listed == cut(&name, RECORDED_NAME_BYTES)) {
            return Err(ReplayError::UnlistedArgument);
        }
    }
    Ok(())
}
