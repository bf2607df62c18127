//! The requests in a ledger, and what each record does and does not tell of them.

use std::collections::HashMap;
use std::path::Path;

use time::UtcDateTime;

use super::{trial, values};
use crate::clock;
use crate::error::{Error, Result};
use crate::json::{Json, JsonBuf};
use crate::ledger::{self, FileChain, Lines, Record, RecordType, Verdict};
use crate::policy::{
    About, ArgumentsRead, CompileCache, DeclaredArguments, PolicySnapshot, RecordedRequest, Requester, Rules, Type,
    fold_case,
};

/// Which decisions to look at.
#[derive(Default)]
pub struct Range {
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
}

/// A request that policy decided.
pub struct PastRequest<'a> {
    pub record: &'a Record<'a>,
    pub allowed: bool,
    pub request: RecordedRequest<'a>,
    pub about: About,
    pub requester: Requester,
    pub now: String,
    /// The policy that it was decided under, and its types.
    pub snapshot: &'a PolicySnapshot,
    pub declared: &'a DeclaredArguments,
    /// The arguments as that policy saw them.
    pub seen: Json<'a>,
    pub method_digest: Option<String>,
    reads: ArgumentsRead,
    /// The names of all its arguments, if the record has them all.
    names: Option<Vec<String>>,
    /// All its arguments, if the record has them and nothing in them was masked.
    whole: Option<JsonBuf>,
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
    ledger: &Path,
    range: &Range,
    mut visit: impl FnMut(&PastRequest<'_>) -> Result<()>,
) -> Result<u64> {
    let mut lines = Lines::open(ledger)?;
    if lines.next_line()?.is_some_and(ledger::is_original) {
        let error =
            Error::new("it was written by the TypeScript MetaMCP, which recorded no requests").at(ledger.display());
        return Err(error.help("name a ledger that this gateway wrote"));
    }
    lines.rewind(0, 0)?;
    let (mut chain, mut policies, mut undecided) = (FileChain::default(), Policies::default(), 0);
    let mut unstated = 0_u64;
    while let Some(sound) = lines.next_sound()? {
        let broken = |error| lines.broken(error);
        let record = sound.record().and_then(|record| chain.follow(&record).map(|()| record)).map_err(broken)?;
        if record.r#type == RecordType::Policy {
            let snapshot = record.snapshot().map_err(broken)?;
            policies.stated.insert(snapshot.digest.clone(), snapshot);
        } else if record.r#type == RecordType::Decision && range.includes(&record.timestamp) {
            match record.request {
                Some(_) if chain.missing() > 0 && !record.policy.iter().any(|it| policies.stated.contains_key(it)) => {
                    unstated += 1;
                }
                Some(request) => {
                    visit(&PastRequest::new(&record, sound.json(), request, &mut policies).map_err(broken)?)?
                }
                None => undecided += u64::from(record.decision == Some(Verdict::Reject)),
            }
        }
    }
    if let Some(warning) = chain.warning() {
        tracing::warn!(
            "{warning}; {} whose policy went with them are left out",
            crate::text::count(unstated, "decision")
        );
    }
    Ok(undecided)
}

impl Range {
    fn includes(&self, timestamp: &str) -> bool {
        clock::parse(timestamp).is_some_and(|time| {
            self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
        })
    }
}

/// The policies that a ledger has stated so far, by digest.
#[derive(Default)]
struct Policies {
    stated: HashMap<String, PolicySnapshot>,
    compiled: CompileCache<Result<(Rules, DeclaredArguments)>>,
}

impl Policies {
    fn get(&mut self, digest: &str) -> Result<(&PolicySnapshot, &Rules, &DeclaredArguments)> {
        let missing = || Error::new("the policy that it names is not in the ledger before it");
        let snapshot = self.stated.get(digest).ok_or_else(missing)?;
        let compile =
            || Ok((Rules::compile(&snapshot.sources, None)?, DeclaredArguments::of(&snapshot.sources, None)?));
        let (rules, declared) = self.compiled.get(snapshot, compile).as_ref().map_err(Error::clone)?;
        Ok((snapshot, rules, declared))
    }
}

impl<'a> PastRequest<'a> {
    fn new(record: &'a Record<'a>, line: Json<'_>, request: Json<'a>, policies: &'a mut Policies) -> Result<Self> {
        let malformed = || Error::new("its request is malformed");
        let request: RecordedRequest<'a> = request.to()?;
        let about = request.about().ok_or_else(malformed)?;
        let [allow_writes, transport, now, seen] = request.context.pick(["allowWrites", "transport", "now", "args"]);
        let requester = Requester {
            principal: about.principal.clone(),
            allow_writes: allow_writes.and_then(Json::as_bool).ok_or_else(malformed)?,
            transport: trial::transport(&transport.and_then(Json::as_str).ok_or_else(malformed)?)?,
        };
        let [names, whole, digest, method] = line.pick(["argNames", "args", "argsDigest", "methodDigest"]);
        let is_whole =
            |json: &JsonBuf| digest.and_then(Json::as_str).is_some_and(|digest| digest == json.view().digest());
        let (snapshot, rules, declared) = policies.get(record.policy.as_deref().unwrap_or_default())?;
        Ok(Self {
            allowed: record.decision == Some(Verdict::Allow),
            now: now.and_then(values::extension).ok_or_else(malformed)?,
            seen: seen.ok_or_else(malformed)?,
            method_digest: method.and_then(Json::as_str).map(Into::into),
            reads: rules.scene(&request)?.reads.clone(),
            names: names.and_then(|names| names.to().ok()).filter(|names: &Vec<_>| names.len() < ledger::NAMES),
            whole: whole
                .and_then(Json::as_str)
                .and_then(|text| Some(Json::parse(&text).ok()?.to_buf()))
                .filter(is_whole),
            record,
            request,
            about,
            requester,
            snapshot,
            declared,
        })
    }

    /// `server/tool`, or `Method NAME`.
    pub fn subject(&self) -> String {
        match (&self.about.tool, &self.about.method) {
            (Some(tool), _) => format!("{}/{}", tool.server, tool.name),
            (None, method) => format!("Method {}", method.as_ref().map_or("", |method| &method.name)),
        }
    }

    /// All the arguments, exactly as they were sent.
    pub fn whole(&self) -> Option<Json<'_>> {
        self.whole.as_ref().map(JsonBuf::view)
    }

    /// The names of the arguments that policy did not read. `None` if the record does not list them all.
    pub fn unread(&self) -> Option<impl Iterator<Item = &String>> {
        Some(self.names.as_ref()?.iter().filter(|name| self.read_as(name).is_none()))
    }

    fn read_as(&self, name: &str) -> Option<&Type> {
        self.declared.fields.get(name).filter(|_| self.reads.includes(name)).map(|field| &field.r#type)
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
        match self.names.as_ref().is_some_and(|names| names.iter().all(|key| fold_case(key) != folded)) {
            true => Argument::Absent,
            false => Argument::Unknown,
        }
    }
}
