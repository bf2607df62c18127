//! The requests in a ledger, and what each record does and does not tell of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use time::UtcDateTime;

use super::values;
use crate::core::approval::consent::Consent;
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::compiled::CompileCache;
use crate::core::policy::entities::{RequestEntities, Target};
use crate::core::policy::folder::SERVERS_FILE;
use crate::core::policy::request::RecordedRequest;
use crate::core::policy::rule::Rule;
use crate::core::policy::rules::parse_rules;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Decision, RECORDED_NAMES, Record, RecordError, Verdict};
use crate::core::text::count;
use crate::core::timestamp::Timestamp;
use crate::ledger::{Scan, Store, kept_policies};
use crate::policy::{
    ArgumentReaders, ArgumentsRead, DeclaredArguments, FolderTallies, Policy, Requester, Ruling, Type, fold_case,
    may_have_a_base,
};

/// Which decisions to look at.
#[derive(Default, Clone, Copy)]
pub struct Range {
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
}

/// A request that policy decided.
pub struct PastRequest<'a> {
    pub seq: u64,
    pub stamped: UtcDateTime,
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
    pub rules: &'a BTreeMap<String, Arc<Rule>>,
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
    /// Its text is not known, but the candidate would parse it to this.
    Parsed(JsonBuf),
    Unknown,
}

/// Gives `visit` each request in `range`, checking the chain on the way. It returns how many attempts were refused
/// before policy decided them, and so have no request. `with_earlier` gives it the requests before the range too.
pub fn each_request(
    store: &dyn Store,
    range: &Range,
    with_earlier: bool,
    mut visit: impl FnMut(&PastRequest<'_>) -> Result<()>,
) -> Result<u64> {
    let mut scan = Scan::new(store.read()?);
    if scan.is_original()? {
        let error = Error::new("it was written by the TypeScript MetaMCP, which recorded no requests");
        return Err(error.at(store).help("name a ledger that this gateway wrote"));
    }
    let mut policies = Policies::default();
    let kept = kept_policies(store, &*scan.reader)?;
    policies
        .stated
        .extend(kept.into_iter().map(|policy| (policy.digest.clone(), policy)));
    let mut undecided = 0;
    let visited = Range {
        since: range.since.filter(|_| !with_earlier),
        ..*range
    };
    let mut without_policy = 0_u64;
    while let Some(sealed) = scan.next_record()? {
        let decision = match sealed.record() {
            Ok(Record::Policy(snapshot)) => {
                policies.stated.insert(snapshot.digest.clone(), snapshot);
                continue;
            }
            Ok(Record::Decision(decision)) if visited.includes(sealed.timestamp.time()) => decision,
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
                let past = PastRequest::new(&sealed, &decision, request.view(), &mut policies);
                visit(&past.map_err(|error| scan.broken(&error.message))?)?;
            }
            None => {
                undecided += u64::from(decision.verdict == Verdict::Reject && range.includes(sealed.timestamp.time()))
            }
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
    pub fn includes(&self, time: UtcDateTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }
}

/// The policies that a ledger has stated so far, by digest.
#[derive(Default)]
struct Policies {
    stated: HashMap<Digest, Arc<PolicySnapshot>>,
    compiled: CompileCache<Result<PastPolicy>>,
}

struct PastPolicy {
    rules: BTreeMap<String, Arc<Rule>>,
    readers: ArgumentReaders,
    declared: DeclaredArguments,
}

impl Policies {
    fn get(&mut self, digest: Option<&Digest>) -> Result<(&PolicySnapshot, &PastPolicy)> {
        let snapshot = digest.and_then(|digest| self.stated.get(digest));
        let snapshot = snapshot.ok_or_else(|| Error::new("the policy that it names is not in the ledger before it"))?;
        let compile = || {
            let rules = parse_rules(&snapshot.sources, None)?;
            let declared = DeclaredArguments::of(&snapshot.sources, None)?;
            let tallies = FolderTallies::of(&snapshot.sources, None, &declared)?;
            let readers = ArgumentReaders::new(&rules, tallies.iter().flat_map(FolderTallies::each))?;
            Ok(PastPolicy {
                rules,
                readers,
                declared,
            })
        };
        Ok((
            snapshot,
            self.compiled.get(snapshot, compile).as_ref().map_err(Error::clone)?,
        ))
    }
}

impl<'a> PastRequest<'a> {
    fn new(
        sealed: &SealedRecord,
        decision: &'a Decision,
        request: Json<'a>,
        policies: &'a mut Policies,
    ) -> Result<Self> {
        let malformed = || Error::new("its request is malformed");
        let request: RecordedRequest<'a> = request.to()?;
        let entities = request.read_entities().ok_or_else(malformed)?;
        let [now, seen] = request.context.pick(["now", "args"]);
        let requester = Requester::of_record(&entities.principal, request.context).ok_or_else(malformed)?;
        let recorded_args = decision.args.as_deref().and_then(|text| Json::parse(text).ok());
        let (
            snapshot,
            PastPolicy {
                rules,
                readers,
                declared,
            },
        ) = policies.get(decision.policy.as_ref())?;
        Ok(Self {
            seq: sealed.seq,
            stamped: sealed.timestamp.time(),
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
            rules,
        })
    }

    /// `server/tool`, or `Method NAME`.
    pub fn subject(&self) -> String {
        match &self.entities.target {
            Target::Call { tool, .. } => format!("{}/{}", tool.server, tool.name),
            Target::Run(method) => format!("Method {}", method.name),
        }
    }

    pub fn deciding_rules(&self) -> impl Iterator<Item = &Rule> {
        self.decision
            .reasons
            .iter()
            .flatten()
            .filter_map(|name| Some(&**self.rules.get(name)?))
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

    /// The argument `name`, for a `candidate` that reads it as `type`, in the way that `read` says.
    pub fn argument(&self, name: &str, r#type: &Type, candidate: &Policy, read: &ArgumentsRead) -> Argument {
        if let Some(then) = self.read_as(name) {
            let Some(seen) = self.seen.get(name) else {
                return Argument::Absent;
            };
            let has_same_servers = self.snapshot.data.get(SERVERS_FILE) == candidate.snapshot().data.get(SERVERS_FILE);
            let depends_on_servers = then.holds(&|it| matches!(it, Type::Paths | Type::Sql))
                || then.holds(&|it| *it == Type::Path) && may_have_a_base(self.snapshot);
            let mut queries = read
                .queries
                .iter()
                .filter(|place| place.first().is_some_and(|first| first == name));
            let lacks_a_query = !self.reads.any_query
                && (queries.any(|place| !self.reads.queries.contains(place))
                    || read.any_query && then.holds(&|it| *it == Type::Url));
            return match then {
                Type::String => Argument::Given(seen.to_buf()),
                // Any other type may have dropped what this one would look at.
                _ if then != r#type || lacks_a_query || depends_on_servers && !has_same_servers => Argument::Unknown,
                _ if then.holds(&|it| it.attributes().is_some()) => Argument::Parsed(seen.to_buf()),
                _ => Argument::Given(values::as_sent(then, seen)),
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
