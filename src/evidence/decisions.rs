//! Replaying each decision under the policy that it names.

use std::collections::{BTreeSet, HashMap};

use super::approval;
use super::fields::Fields;
use super::verdict::ProblemCode;
use crate::json::JsonBuf;
use crate::ledger::{Record, Verdict};
use crate::limits::MIB;
use crate::policy::{About, CompileCache, Effect, Folder, Pin, PolicySnapshot, RecordedRequest, Rules};

/// The distinct policies of one bundle, together.
const POLICY_BYTES: usize = 256 * MIB;

pub type Fault = (ProblemCode, String);

pub struct Replay<'a> {
    approved: &'a [Folder],
    known: HashMap<String, Known<'a>>,
    known_bytes: usize,
    compiled: CompileCache<Result<Rules, String>>,
    /// The entries of `policies` that no decision has named yet.
    pub unused: BTreeSet<String>,
}

struct Known<'a> {
    snapshot: PolicySnapshot,
    /// The approved folder that it is, or why it is none.
    approved_as: Result<&'a Folder, String>,
}

impl<'a> Replay<'a> {
    pub fn new(approved: &'a [Folder]) -> Self {
        Self {
            approved,
            known: HashMap::new(),
            known_bytes: 0,
            compiled: CompileCache::default(),
            unused: BTreeSet::new(),
        }
    }

    /// Takes in an entry of the bundle's `policies`.
    pub fn carried(&mut self, snapshot: PolicySnapshot) -> Result<(), Fault> {
        if !self.unused.insert(snapshot.digest.clone()) {
            return Err((ProblemCode::Policy, format!("`policies` holds {} twice", snapshot.digest)));
        }
        self.learn(snapshot)
    }

    pub fn learn(&mut self, snapshot: PolicySnapshot) -> Result<(), Fault> {
        if snapshot.digest != snapshot.content_digest() {
            return Err((ProblemCode::Policy, "a policy's sources and data do not give its digest".to_owned()));
        }
        if self.known.contains_key(&snapshot.digest) {
            return Ok(());
        }
        self.known_bytes += JsonBuf::of(&snapshot).text().len();
        if self.known_bytes > POLICY_BYTES {
            return Err((
                ProblemCode::Policy,
                format!("the policies are over the limit of {} MiB; export a shorter range", POLICY_BYTES / MIB),
            ));
        }
        let approved_as = approval::find(self.approved, &snapshot);
        self.known.insert(snapshot.digest.clone(), Known { snapshot, approved_as });
        Ok(())
    }

    /// Checks a decision record, and says whether it had a request to replay.
    pub fn check(&mut self, record: &Record<'_>, fields: &Fields<'_>, verdict: Verdict) -> Result<bool, Fault> {
        let fault = |message: &str| (ProblemCode::Replay, message.to_owned());
        if let Some(digest) = &record.policy {
            self.unused.remove(digest);
        }
        let is_refresh =
            record.tool.as_deref() == Some("mcp_discover") && record.child_tool.is_none() && record.method.is_none();
        let request = match record.request {
            Some(request) => request
                .to::<RecordedRequest<'_>>()
                .map_err(|error| fault(&format!("its request is malformed: {error}")))?,
            None if verdict == Verdict::Reject || is_refresh => return Ok(false),
            None => return Err(fault("it allows or denies, and has no request to replay")),
        };
        let about = request.about().ok_or_else(|| fault("its request's ids, entities and attributes do not agree"))?;
        if !names_match(&about, record) {
            return Err(fault("its request is about another principal, action, tool or Method than the record names"));
        }
        let missing = || (ProblemCode::Policy, "the policy that it names is not in the bundle before it".to_owned());
        let known = record.policy.as_ref().and_then(|digest| self.known.get(digest)).ok_or_else(missing)?;

        let compile = || Rules::compile(&known.snapshot.sources, None).map_err(|error| error.message);
        let rules = self.compiled.get(&known.snapshot, compile).as_ref();
        let rules = rules.map_err(|error| (ProblemCode::Policy, format!("its policy does not compile: {error}")))?;
        let again = rules.decide(&request).map_err(|error| fault(&format!("its request is malformed: {error}")))?;
        match (verdict, again.allowed) {
            (Verdict::Allow, false) => return Err(fault("it says `allow`, but its policy denies the request")),
            (Verdict::Deny, true) => return Err(fault("it says `deny`, but its policy allows the request")),
            (Verdict::Reject, _) => return Err(fault("it says `reject`, though policy was asked")),
            _ => {}
        }
        if !self.approved.is_empty() {
            let unapproved = |why: &str| (ProblemCode::UnapprovedPolicy, why.to_owned());
            let folder = known.approved_as.as_ref().map_err(|why| unapproved(why))?;
            approval::follows(folder, &about, record).map_err(unapproved)?;
        }
        facts_agree(&about, &known.snapshot).and_then(|()| fields.agree_with(&request, &again)).map_err(fault)?;
        Ok(true)
    }
}

/// Whether a gateway with the policy `snapshot` could have said this of the tool.
fn facts_agree(about: &About, snapshot: &PolicySnapshot) -> Result<(), &'static str> {
    let Some(tool) = &about.tool else { return Ok(()) };
    if tool.facts.effect == Effect::Mixed || tool.facts.effect == Effect::Read && tool.facts.destructive {
        return Err("its request's `effect` and `destructive` are those of no tool");
    }
    if (tool.facts.pin == Pin::None) == snapshot.data.contains_key(&format!("pins/{}.json", tool.server)) {
        return Err("its request's `pin` and its policy disagree on whether the server is pinned");
    }
    Ok(())
}

fn names_match(about: &About, record: &Record<'_>) -> bool {
    let tool = about.tool.as_ref();
    let is_step = tool.is_some() && about.method.is_some();
    record.principal.as_ref() == Some(&about.principal.name)
        && record.server.as_ref() == tool.map(|tool| &tool.server)
        && record.child_tool.as_ref() == tool.map(|tool| &tool.name)
        && record.method.as_ref() == about.method.as_ref().map(|method| &method.name)
        && record.tool.as_deref() == Some(if about.method.is_some() { "mcp_run" } else { "mcp_call" })
        && record.run.is_some() == is_step
}
