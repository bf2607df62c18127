//! The requests in a ledger, and what each record does and does not tell of them.

use std::collections::HashMap;
use std::sync::Arc;

use time::UtcDateTime;

use super::trial::Ruling;
use super::values;
use crate::core::approval::consent::Consent;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::compiled::CompileCache;
use crate::core::policy::entities::{RequestEntities, Target};
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::rules::parse_rules;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Decision, RECORDED_NAMES, Record, RecordError, Verdict};
use crate::core::text::count;
use crate::core::timestamp::Timestamp;
use crate::ledger::{Scan, Store};
use crate::policy::{ArgumentReaders, ArgumentsRead, DeclaredArguments, Requester, Type, fold_case};

/// Which decisions to look at.
#[derive(Default)]
pub struct Range {
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
}

/// A request that policy decided.
pub struct PastRequest<'a> {
    pub seq: u64,
    pub decision: &'a Decision,
    pub ruling: Ruling,
    /// What people had said to it.
    pub consent: Consent,
    pub entities: RequestEntities,
    pub requester: Requester,
    pub now: Timestamp,
    /// The policy that it was decided under, and its types.
    pub snapshot: &'a PolicySnapshot,
    pub declared: &'a DeclaredArguments,
    /// The arguments as that policy saw them.
    pub seen: Json<'a>,
    reads: Arc<ArgumentsRead>,
    /// The names of all its arguments, if the record has them all.
    names: Option<&'a Vec<String>>,
    /// All its arguments, if the record has them and nothing in them was masked.
    whole: Option<Json<'a>>,
}

/// What a record tells of one argument.
pub enum Argument {
    Absent,
    Given(JsonBuf),
    Unknown,
}

/// Gives `visit` each request in `range`, checking the chain on the way. It returns how many attempts were refused
/// before policy decided them, and so have no request.
pub fn each_request(
    store: &dyn Store,
    range: &Range,
    mut visit: impl FnMut(&PastRequest<'_>) -> Result<()>,
) -> Result<u64> {
    let mut scan = Scan::new(store.read()?);
    if scan.is_original()? {
        let error = Error::new("it was written by the TypeScript MetaMCP, which recorded no requests");
        return Err(error.at(store).help("name a ledger that this gateway wrote"));
    }
    let mut policies = Policies::default();
    let mut undecided = 0;
    let mut without_policy = 0_u64;
    while let Some(sealed) = scan.next_record()? {
        let decision = match sealed.record() {
            Ok(Record::Policy(snapshot)) => {
                policies.stated.insert(snapshot.digest.clone(), snapshot);
                continue;
            }
            Ok(Record::Decision(decision)) if range.includes(sealed.timestamp.time()) => decision,
            Ok(_) | Err(RecordError::UnknownType(_)) => continue,
            Err(error) => return Err(scan.broken(&error).into()),
        };
        let is_stated = decision
            .policy
            .as_ref()
            .is_some_and(|digest| policies.stated.contains_key(digest));
        match &decision.request {
            Some(_) if scan.chain.missing() > 0 && !is_stated => without_policy += 1,
            Some(request) => {
                let past = PastRequest::new(sealed.seq, &decision, request.view(), &mut policies);
                visit(&past.map_err(|error| scan.broken(&error.message))?)?;
            }
            None => undecided += u64::from(decision.verdict == Verdict::Reject),
        }
    }
    if let Some(warning) = scan.chain.warning() {
        tracing::warn!(
            "{warning}; {} whose policy went with them are left out",
            count(without_policy, "decision")
        );
    }
    Ok(undecided)
}

impl Range {
    fn includes(&self, time: UtcDateTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }
}

/// The policies that a ledger has stated so far, by digest.
#[derive(Default)]
struct Policies {
    stated: HashMap<Digest, Arc<PolicySnapshot>>,
    compiled: CompileCache<Result<(ArgumentReaders, DeclaredArguments)>>,
}

impl Policies {
    fn get(&mut self, digest: Option<&Digest>) -> Result<(&PolicySnapshot, &ArgumentReaders, &DeclaredArguments)> {
        let snapshot = digest.and_then(|digest| self.stated.get(digest));
        let snapshot = snapshot.ok_or_else(|| Error::new("the policy that it names is not in the ledger before it"))?;
        let compile = || {
            let readers = ArgumentReaders::new(&parse_rules(&snapshot.sources, None)?)?;
            Ok((readers, DeclaredArguments::of(&snapshot.sources, None)?))
        };
        let (readers, declared) = self.compiled.get(snapshot, compile).as_ref().map_err(Error::clone)?;
        Ok((snapshot, readers, declared))
    }
}

impl<'a> PastRequest<'a> {
    fn new(seq: u64, decision: &'a Decision, request: Json<'a>, policies: &'a mut Policies) -> Result<Self> {
        let malformed = || Error::new("its request is malformed");
        let request: RecordedRequest<'a> = request.to()?;
        let entities = request.read_entities().ok_or_else(malformed)?;
        let [now, seen] = request.context.pick(["now", "args"]);
        let requester = Requester::of_record(&entities.principal, request.context).ok_or_else(malformed)?;
        let recorded_args = decision.args.as_deref().and_then(|text| Json::parse(text).ok());
        let (snapshot, readers, declared) = policies.get(decision.policy.as_ref())?;
        Ok(Self {
            seq,
            decision,
            ruling: match decision.verdict {
                Verdict::Allow => Ruling::Allow,
                _ if decision.is_held() => Ruling::Ask,
                Verdict::Deny | Verdict::Reject => Ruling::Deny,
            },
            consent: Consent::read(request.context).ok_or_else(malformed)?,
            now: now
                .and_then(values::extension)
                .and_then(|now| Timestamp::parse(&now))
                .ok_or_else(malformed)?,
            seen: seen.ok_or_else(malformed)?,
            reads: readers.read_for(&entities)?,
            names: decision.arg_names.as_ref().filter(|names| names.len() < RECORDED_NAMES),
            whole: recorded_args.filter(|args| decision.args_digest == Some(args.digest())),
            entities,
            requester,
            snapshot,
            declared,
        })
    }

    /// `server/tool`, or `Method NAME`.
    pub fn subject(&self) -> String {
        match &self.entities.target {
            Target::Call { tool, .. } => format!("{}/{}", tool.server, tool.name),
            Target::Run(method) => format!("Method {}", method.name),
        }
    }

    /// All the arguments, exactly as they were sent.
    pub fn whole(&self) -> Option<Json<'_>> {
        self.whole
    }

    /// The names of the arguments that policy did not read. `None` if the record does not list them all.
    pub fn unread(&self) -> Option<impl Iterator<Item = &String>> {
        Some(self.names?.iter().filter(|name| self.read_as(name).is_none()))
    }

    fn read_as(&self, name: &str) -> Option<&Type> {
        self.declared
            .fields
            .get(name)
            .filter(|_| self.reads.includes(name))
            .map(|field| &field.r#type)
    }

    /// The argument `name`, for a policy that reads it as `type`.
    pub fn argument(&self, name: &str, r#type: &Type) -> Argument {
        if let Some(then) = self.read_as(name) {
            return match self.seen.get(name) {
                None => Argument::Absent,
                // Any other type may have dropped what this one would look at.
                Some(seen) if then == r#type || *then == Type::String => Argument::Given(values::as_sent(then, seen)),
                Some(_) => Argument::Unknown,
            };
        }
        // A key in another case counts, since it would be refused.
        let folded = fold_case(name);
        if self
            .names
            .as_ref()
            .is_some_and(|names| names.iter().all(|key| fold_case(key) != folded))
        {
            Argument::Absent
        } else {
            Argument::Unknown
        }
    }
}
