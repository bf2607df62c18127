//! Verifying a bundle in one pass. Memory grows with its policies, open calls and recoveries, not with its records.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::LazyLock;

use ed25519_dalek::VerifyingKey;

use super::bundle::{self, Format, Manifest, Part, Signature};
use super::decisions::{Fault, Replay};
use super::fields::Fields;
use super::recoveries::Recoveries;
use super::times::Times;
use super::verdict::{LISTED, ProblemCode, Signed, Verification};
use super::{keys, original};
use crate::clock;
use crate::error::{Error, Result};
use crate::json::Json;
use crate::ledger::{Chain, GENESIS, Record, RecordType, Recovery, Sound, Verdict};
use crate::policy::Folder;

/// What the auditor brings besides the bundle.
#[derive(Default)]
pub struct Expectations<'a> {
    pub keys: &'a [VerifyingKey],
    /// An earlier bundle that this one must continue or contain.
    pub after: Option<&'a Path>,
    pub approved: &'a [Folder],
}

/// Verifies the bundle at `path`, and shows each readable record to `observe`. An error means that it could not be done.
pub fn verify(path: &Path, expected: &Expectations<'_>, observe: &mut dyn FnMut(&Record<'_>)) -> Result<Verification> {
    let mut verifier = Verifier::new(expected.approved);
    if let Some(path) = expected.after {
        let mut earlier = Verifier::new(&[]);
        earlier.run(path, &Expectations::default(), &mut |_| {})?;
        match (earlier.found.problems.first(), earlier.found.manifest) {
            (None, Some(manifest)) => {
                verifier.earlier = Some(Earlier { manifest, open: earlier.open, closed_before: earlier.closed_before })
            }
            (problem, _) => {
                let why = problem.map_or("it is in the TypeScript MetaMCP's form".to_owned(), ToString::to_string);
                verifier.found.problem(
                    ProblemCode::Continuity,
                    None,
                    format!("the earlier bundle cannot be continued: {why}"),
                );
            }
        }
    }
    verifier.run(path, expected, observe)?;
    let earlier = verifier.earlier.as_ref().map(|earlier| &earlier.manifest);
    for (path, manifest) in
        Some(path).zip(verifier.found.manifest.as_ref()).into_iter().chain(expected.after.zip(earlier))
    {
        verifier.recoveries.look_up(path, manifest);
    }
    verifier.recoveries.conclude(earlier.map(Manifest::end), &mut verifier.found);
    Ok(Verification { continued: expected.after.is_some(), approved: !expected.approved.is_empty(), ..verifier.found })
}

/// Allowed decisions that have no outcome yet, by `seq`.
type Open = BTreeMap<u64, Subject>;

/// Fingerprints in place of a call's names. The key is random, so no bundle can be made to collide.
#[derive(Clone, Copy)]
struct Subject {
    call: u64,
    /// An outcome names none.
    principal: Option<u64>,
}

struct Earlier {
    manifest: Manifest,
    open: Open,
    closed_before: HashSet<u64>,
}

struct Verifier<'a> {
    found: Verification,
    chain: Chain,
    replay: Replay<'a>,
    open: Open,
    /// Decisions before the range that have had their outcome in it.
    closed_before: HashSet<u64>,
    earlier: Option<Earlier>,
    /// Whether the chain has passed through the earlier bundle's head.
    joined: bool,
    carries_policies: bool,
    recoveries: Recoveries,
    times: Times,
}

impl<'a> Verifier<'a> {
    fn new(approved: &'a [Folder]) -> Self {
        Self {
            found: Verification { ok: true, ..Verification::default() },
            chain: Chain::default(),
            replay: Replay::new(approved),
            open: Open::new(),
            closed_before: HashSet::new(),
            earlier: None,
            joined: false,
            carries_policies: false,
            recoveries: Recoveries::default(),
            times: Times::default(),
        }
    }

    fn run(&mut self, path: &Path, expected: &Expectations<'_>, observe: &mut dyn FnMut(&Record<'_>)) -> Result<()> {
        let (mut signature, mut original) = (None, original::Checker::default());
        let format = bundle::read(path, |part| {
            match part {
                Part::Manifest(manifest) => self.begin(manifest)?,
                Part::Policy(snapshot) => {
                    self.carries_policies = true;
                    self.replay.carried(snapshot).map_err(|(_, message)| Error::new(message).negative())?
                }
                Part::Record(json) => self.record(json, observe),
                Part::Signature(found) => signature = Some(found),
                Part::OriginalMember(key, value) => original.member(key, value),
                Part::OriginalEntry(json) => original.entry(json, &mut self.found)?,
            }
            Ok(())
        });
        let finished = format.and_then(|format| match (format, self.found.manifest.clone()) {
            (Format::Ours, Some(manifest)) => {
                self.finish(&manifest);
                self.check_signature(&manifest, signature.as_ref(), expected.keys);
                Ok(())
            }
            _ => original.finish(&mut self.found).map(|()| self.refuse_for_original(expected)),
        });
        match finished {
            Err(error) if error.negative => {
                let in_records = self
                    .found
                    .manifest
                    .as_ref()
                    .is_some_and(|manifest| self.found.records > 0 && self.chain.next < manifest.end());
                self.found.problem(ProblemCode::Form, in_records.then_some(self.chain.next), error);
                Ok(())
            }
            other => other,
        }
    }

    fn begin(&mut self, manifest: Manifest) -> Result<()> {
        if manifest.schema != bundle::SCHEMA {
            let error = Error::new(format!("the schema `{}` is not {}", manifest.schema, bundle::SCHEMA));
            return Err(error.help("a newer verifier may know it").negative());
        }
        let is_hash = |text: &String| {
            text.len() == GENESIS.len() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let exact = manifest.end() < crate::limits::EXACT_INTEGER;
        if !(exact
            && [&manifest.ledger, &manifest.prev, &manifest.head].into_iter().all(is_hash)
            && clock::parse(&manifest.generated_at).is_some())
        {
            return Err(Error::new("the manifest has a malformed hash, number or time").negative());
        }
        if (manifest.first == 0) != (manifest.prev == GENESIS) {
            self.found.problem(ProblemCode::Manifest, None, "`prev` is all zeros at record 0, and nowhere else");
        }
        self.chain = Chain { next: manifest.first, head: manifest.prev.clone() };
        self.found.manifest = Some(manifest);
        self.moved_on();
        Ok(())
    }

    /// Holds the chain's present place against what the manifests say of it.
    fn moved_on(&mut self) {
        if self.chain.next == 1
            && self.found.manifest.as_ref().is_some_and(|manifest| manifest.ledger != self.chain.head)
        {
            self.found.problem(ProblemCode::Manifest, Some(0), "the manifest's `ledger` is not this record's hash");
        }
        self.joined |= self.earlier.as_ref().is_some_and(|Earlier { manifest, .. }| {
            manifest.end() == self.chain.next && manifest.head == self.chain.head
        });
    }

    fn record(&mut self, json: Json<'_>, observe: &mut dyn FnMut(&Record<'_>)) {
        let seq = self.chain.next;
        self.found.records += 1;
        let sound = Sound::new(json);
        match sound.as_ref().map_err(Error::clone).and_then(|sound| Ok((sound.record()?, sound.json()))) {
            Ok((record, json)) => {
                if let Err(error) = self.chain.follow(&record) {
                    self.found.problem(ProblemCode::Chain, Some(seq), error);
                }
                self.moved_on();
                let fields = Fields::read(json, record.r#type);
                let agree = |()| fields.agree(&record).map_err(|message| (ProblemCode::Form, message));
                if let Err((code, message)) = self.meaning(&record, json, &fields).and_then(agree) {
                    self.found.problem(code, Some(record.seq), message);
                }
                self.times.check(&record, &mut self.found);
                observe(&record);
            }
            Err(error) => {
                self.found.problem(ProblemCode::Chain, Some(seq), error);
                // Take its word for its hash, so that the next record is not blamed too.
                self.chain = Chain {
                    next: seq + 1,
                    head: crate::text::cut(&json.get_str("hash").unwrap_or_default(), 64).into_owned(),
                };
            }
        }
    }

    fn meaning(&mut self, record: &Record<'_>, json: Json<'_>, fields: &Fields<'_>) -> Result<(), Fault> {
        match (record.r#type, record.decision, record.call) {
            (RecordType::Policy, ..) => {
                self.replay.learn(record.snapshot().map_err(|error| (ProblemCode::Policy, error.message))?)
            }
            (RecordType::Decision, Some(verdict), _) => {
                if verdict == Verdict::Allow {
                    self.open.insert(record.seq, Subject::of(record));
                }
                self.found.replayed += u64::from(self.replay.check(record, fields, verdict)?);
                match record.run.filter(|_| verdict == Verdict::Allow) {
                    Some(run) if !self.is_open(run, Subject::of_its_run(record), record.seq) => Err((
                        ProblemCode::Replay,
                        format!(
                            "it is a step of record {run}, which is not a running, allowed run of its Method by its principal"
                        ),
                    )),
                    _ => Ok(()),
                }
            }
            (RecordType::Outcome, _, Some(call)) if record.status.is_some() => self.outcome(record, call),
            (RecordType::Recovery, ..) => {
                self.recoveries.add(Recovery::read(json).map_err(|error| (ProblemCode::Form, error.message))?);
                Ok(())
            }
            _ => Err((ProblemCode::Form, "a decision needs `decision`, and an outcome `call` and `status`".to_owned())),
        }
    }

    fn outcome(&mut self, record: &Record<'_>, call: u64) -> Result<(), Fault> {
        if !self.is_open(call, Subject::of(record), record.seq) {
            return Err((
                ProblemCode::Outcome,
                format!("record {call} is not an `allow` of this call that still lacks an outcome"),
            ));
        }
        if self.open.remove(&call).is_none() {
            self.closed_before.insert(call);
        }
        Ok(())
    }

    /// Whether the decision `seq` is an open `allow` of `subject` at the record `now`, as far as can be known.
    fn is_open(&self, seq: u64, subject: Subject, now: u64) -> bool {
        let is_in = |open: &Open| open.get(&seq).is_some_and(|allowed| allowed.covers(subject));
        if self.found.manifest.as_ref().is_none_or(|manifest| seq >= manifest.first) {
            return is_in(&self.open);
        }
        let left_open = |earlier: &Earlier| match seq >= earlier.manifest.first {
            true => is_in(&earlier.open),
            false => !earlier.closed_before.contains(&seq),
        };
        !self.closed_before.contains(&seq)
            && self.earlier.as_ref().filter(|earlier| now >= earlier.manifest.end()).is_none_or(left_open)
    }

    fn finish(&mut self, manifest: &Manifest) {
        let found = &mut self.found;
        if found.records != manifest.count {
            let message =
                format!("the manifest counts {} records, and the bundle holds {}", manifest.count, found.records);
            found.problem(ProblemCode::Manifest, Some(self.chain.next.min(manifest.end())), message);
        } else if self.chain.head != manifest.head {
            found.problem(
                ProblemCode::Manifest,
                self.chain.next.checked_sub(1),
                "the manifest's `head` is not the last record's hash",
            );
        }
        if manifest.first == 0 && self.carries_policies {
            found.problem(ProblemCode::Policy, None, "`policies` is not empty, though no record lies before these");
        }
        for digest in &self.replay.unused {
            found.problem(ProblemCode::Policy, None, format!("`policies` holds {digest}, which no decision names"));
        }
        if let Some(Earlier { manifest: earlier, .. }) = &self.earlier {
            let why = match earlier.end() {
                // Zeros stand for a ledger that has no record 0, as yet or any longer.
                _ if earlier.ledger != manifest.ledger
                    && ![&earlier.ledger, &manifest.ledger].iter().any(|it| *it == GENESIS) =>
                {
                    Some("it is from another ledger".to_owned())
                }
                _ if self.joined => None,
                end if manifest.first > end => Some(format!("records {end} to {} are in neither", manifest.first - 1)),
                end if manifest.end() < end => Some("it ends before that one does".to_owned()),
                _ => Some("the records that both cover have been rewritten".to_owned()),
            };
            if let Some(why) = why {
                found.problem(
                    ProblemCode::Continuity,
                    None,
                    format!("this bundle does not continue the earlier one: {why}"),
                );
            }
        }
        self.times.finish(self.chain.next.saturating_sub(1), &manifest.generated_at, found);
        found.head.clone_from(&self.chain.head);
        (found.open, found.open_calls) = (self.open.len(), self.open.keys().copied().take(LISTED).collect());
    }

    fn check_signature(&mut self, manifest: &Manifest, signature: Option<&Signature>, trusted: &[VerifyingKey]) {
        let signer = signature.map(|signature| keys::signer(manifest, signature));
        let (signed, problem) = match signer {
            None => (Signed::None, (!trusted.is_empty()).then(|| "the bundle is not signed".to_owned())),
            Some(None) => (Signed::Unchecked, Some("the signature does not fit the manifest".to_owned())),
            Some(Some(key)) if trusted.contains(&key) => (Signed::Trusted, None),
            Some(Some(key)) => {
                let stranger = || format!("the signer, {}, is none of the keys given", keys::name(&key));
                (Signed::Unchecked, (!trusted.is_empty()).then(stranger))
            }
        };
        (self.found.signature, self.found.signer) = (signed, signer.flatten().as_ref().map(keys::name));
        if let Some(problem) = problem {
            self.found.problem(ProblemCode::Signature, None, problem);
        }
    }

    fn refuse_for_original(&mut self, expected: &Expectations<'_>) {
        let asked = [
            (!expected.keys.is_empty(), ProblemCode::Signature, "is never signed"),
            (!expected.approved.is_empty(), ProblemCode::UnapprovedPolicy, "records no policy"),
            (expected.after.is_some(), ProblemCode::Continuity, "cannot continue another"),
        ];
        for (_, code, lack) in asked.into_iter().filter(|(asked, ..)| *asked) {
            self.found.problem(code, None, format!("a bundle of the TypeScript MetaMCP {lack}"));
        }
    }
}

impl Subject {
    fn of(record: &Record<'_>) -> Self {
        Self::new(record, [record.tool.as_deref(), record.server.as_deref(), record.child_tool.as_deref()])
    }

    fn of_its_run(step: &Record<'_>) -> Self {
        Self::new(step, [Some("mcp_run"), None, None])
    }

    fn new(record: &Record<'_>, names: [Option<&str>; 3]) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let principal = record.principal.as_ref().map(|name| KEY.hash_one(name));
        Self { call: KEY.hash_one((names, &record.method)), principal }
    }

    fn covers(self, later: Self) -> bool {
        self.call == later.call && (later.principal.is_none() || later.principal == self.principal)
    }
}
