//! Exporting a range of the ledger. It only reads, so gateways may go on writing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::Path;

use ed25519_dalek::SigningKey;
use serde::Serialize;
use time::UtcDateTime;

use super::bundle::{self, Manifest};
use super::progress::Progress;
use super::verdict::{ProblemCode, Verification};
use super::{Expectations, keys, original, verify};
use crate::error::{Error, Result};
use crate::json::JsonBuf;
use crate::ledger::{Chain, GENESIS, Lines, Record, RecordType, is_original};
use crate::{clock, files};

pub struct Export<'a> {
    pub ledger: &'a Path,
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    /// Start where this earlier bundle ends.
    pub after: Option<&'a Path>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exported {
    pub first: u64,
    pub records: u64,
    pub head: String,
    pub signed: bool,
    /// The bytes of an unfinished last line, which is left out.
    pub unfinished_bytes: u64,
}

/// Where a line starts, and how many come before it.
type Position = (u64, u64);

/// What the first pass over the ledger settles.
struct Plan {
    manifest: Manifest,
    start: Position,
    /// The policy records before the range that its decisions name.
    carried: BTreeMap<String, Position>,
}

impl Export<'_> {
    pub fn run(&self) -> Result<Exported> {
        let mut lines = Lines::open(self.ledger)?;
        let size = lines.size();
        let is_original = lines.next_line()?.is_some_and(is_original);
        lines.rewind(0, 0)?;
        if is_original {
            return self.original(&mut lines);
        }
        let Plan { manifest, start, carried } = self.plan(&mut lines)?;
        let unfinished_bytes = size.saturating_sub(lines.offset);
        self.write(|put| {
            put(&["{\"manifest\":", JsonBuf::of(&manifest).text(), ",\n\"policies\":["])?;
            for (index, (offset, number)) in carried.values().enumerate() {
                lines.rewind(*offset, *number)?;
                let statement = lines.next_sound()?.ok_or_else(changed)?.record()?.statement()?;
                put(&[if index > 0 { ",\n" } else { "\n" }, JsonBuf::of(&statement).text()])?;
            }
            put(&["],\n\"records\":["])?;
            lines.rewind(start.0, start.1)?;
            let mut chain = Chain { next: manifest.first, head: manifest.prev.clone() };
            let mut progress = Progress::new("writing", manifest.count);
            for index in 0..manifest.count {
                let sound = lines.next_sound()?.ok_or_else(changed)?;
                sound.record().and_then(|record| chain.follow(&record)).map_err(|_| changed())?;
                put(&[if index > 0 { ",\n" } else { "\n" }, sound.text()])?;
                progress.at(index);
            }
            match self.key {
                _ if chain.head != manifest.head => Err(changed()),
                Some(key) => put(&["],\n\"signature\":", JsonBuf::of(&keys::sign(&manifest, key)).text(), "}\n"]),
                None => put(&["]}\n"]),
            }
        })?;
        Ok(Exported {
            first: manifest.first,
            records: manifest.count,
            head: manifest.head,
            signed: self.key.is_some(),
            unfinished_bytes,
        })
    }

    /// Checks the whole chain, and finds the range in it. Clocks can step back, so a range is the unbroken run from the
    /// first record that is late enough up to the first that is too late.
    fn plan(&self, lines: &mut Lines) -> Result<Plan> {
        let earlier = self.after.map(earlier_end).transpose()?;
        let (mut ledger, mut before, mut last) = (GENESIS.to_owned(), Chain::default(), Chain::default());
        let (mut start, mut ended) = (None, false);
        let (mut outside, mut inside, mut carried) = (HashMap::new(), HashSet::new(), BTreeMap::new());
        walk(lines, |record, position| {
            if record.seq == 0 {
                ledger = record.hash.to_string();
            }
            let time = || clock::parse(&record.timestamp);
            let too_early = self.since.is_some() && time() < self.since
                || earlier.as_ref().is_some_and(|end| record.seq < end.next);
            if start.is_none() && too_early {
                (before, last) = (Chain::after(record), Chain::after(record));
                if record.r#type == RecordType::Policy {
                    outside.insert(record.statement()?.digest, position);
                }
                return Ok(());
            }
            start.get_or_insert(position);
            ended |= self.until.is_some() && time() > self.until;
            if ended {
                return Ok(());
            }
            last = Chain::after(record);
            if record.r#type == RecordType::Policy {
                inside.insert(record.statement()?.digest);
            }
            if let Some(digest) = record.policy.as_ref().filter(|digest| !inside.contains(*digest)) {
                let position = outside
                    .get(digest)
                    .ok_or_else(|| Error::new("no earlier record holds the policy that it names"))?;
                carried.insert(digest.clone(), *position);
            }
            Ok(())
        })?;
        if earlier.is_some_and(|end| end != before) {
            return Err(not_held(self.ledger, "the earlier bundle's"));
        }
        let (schema, count) = (bundle::SCHEMA.to_owned(), last.next - before.next);
        let manifest = Manifest {
            schema,
            generated_at: clock::now(),
            ledger,
            first: before.next,
            count,
            prev: before.head,
            head: last.head,
        };
        Ok(Plan { manifest, start: start.unwrap_or_default(), carried })
    }

    fn original(&self, lines: &mut Lines) -> Result<Exported> {
        if self.key.is_some() || self.since.is_some() || self.until.is_some() || self.after.is_some() {
            let error = Error::new(
                "this is the unchained ledger of the TypeScript MetaMCP, which is exported whole and never signed",
            );
            return Err(error.help("leave out --sign-key, --since, --until and --after"));
        }
        let mut chain = Chain::default();
        self.write(|put| {
            let about = serde_json::json!({
                "schema": original::SCHEMA, "generatedAt": clock::now(), "sourceLedger": self.ledger.to_string_lossy(), "genesisHash": GENESIS,
            });
            put(&[about.to_string().trim_end_matches('}'), ",\n\"entries\":["])?;
            while let Some(line) = lines.next_line()? {
                let canonical = line.canonical();
                if !is_original(line) || canonical.duplicate_key.is_some() {
                    return Err(lines.broken(Error::new("it is not a line of the TypeScript MetaMCP, as the first one is")));
                }
                let separator = if chain.next > 0 { ",\n" } else { "\n" };
                put(&[separator, JsonBuf::of(&original::Entry::link(&mut chain, canonical.json.view())).text()])?;
            }
            put(&[&format!("],\n\"entryCount\":{},\"headHash\":\"{}\"}}\n", chain.next, chain.head)])
        })?;
        let unfinished_bytes = lines.size().saturating_sub(lines.offset);
        Ok(Exported { first: 0, records: chain.next, head: chain.head, signed: false, unfinished_bytes })
    }

    fn write(&self, fill: impl FnOnce(&mut dyn FnMut(&[&str]) -> Result<()>) -> Result<()>) -> Result<()> {
        let failed = |cause| Error::io("write", self.out, &cause);
        files::replace_with(self.out, |file| {
            let mut file = BufWriter::with_capacity(1 << 18, file);
            fill(&mut |parts| parts.iter().try_for_each(|part| file.write_all(part.as_bytes())).map_err(failed))?;
            file.flush().map_err(failed)
        })
    }
}

/// Checks that `ledger` still holds the records of a bundle that has verified, and counts the newer ones.
pub fn hold_against(ledger: &Path, found: &mut Verification) -> Result<()> {
    if found.ok {
        match unexported(ledger, found.manifest.as_ref().map_or(found.records, Manifest::end), &found.head) {
            Ok(newer) => found.unexported = Some(newer),
            Err(error) if error.negative => found.problem(ProblemCode::Ledger, None, error),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn unexported(ledger: &Path, end: u64, head: &str) -> Result<u64> {
    let mut lines = Lines::open(ledger)?;
    let (wanted, mut chain) = (Chain { next: end, head: head.to_owned() }, Chain::default());
    let mut held = wanted == chain;
    let is_original = lines.next_line()?.is_some_and(is_original);
    lines.rewind(0, 0)?;
    if is_original {
        while let Some(line) = lines.next_line()? {
            original::Entry::link(&mut chain, line);
            held |= chain == wanted;
        }
    } else {
        walk(&mut lines, |record, _| {
            chain = Chain::after(record);
            held |= chain == wanted;
            Ok(())
        })?;
    }
    if held { Ok(chain.next - end) } else { Err(not_held(ledger, "the bundle's")) }
}

/// Gives each record to `each`, checking the chain, up to the size that the ledger had at the start.
fn walk(lines: &mut Lines, mut each: impl FnMut(&Record<'_>, Position) -> Result<()>) -> Result<()> {
    let (size, mut chain) = (lines.size(), Chain::default());
    let mut progress = Progress::new("checking", size);
    while lines.offset < size {
        let position = (lines.offset, lines.number);
        let Some(sound) = lines.next_sound()? else { break };
        let checked = sound.record().and_then(|record| chain.follow(&record).and_then(|()| each(&record, position)));
        checked.map_err(|error| lines.broken(error))?;
        progress.at(lines.offset);
    }
    Ok(())
}

fn earlier_end(path: &Path) -> Result<Chain> {
    let found = verify(path, &Expectations::default(), &mut |_| {})?;
    match (found.problems.first(), found.manifest) {
        (None, Some(manifest)) => Ok(Chain { next: manifest.end(), head: manifest.head }),
        (Some(problem), _) => Err(Error::new(format!("it does not verify: {problem}")).at(path.display()).negative()),
        (None, None) => Err(Error::new("a bundle of the TypeScript MetaMCP cannot be continued").at(path.display())),
    }
}

fn not_held(ledger: &Path, whose: &str) -> Error {
    let error =
        Error::new(format!("{} does not hold {whose} records: it was cut, rewritten or replaced", ledger.display()));
    error.help("check that it is the right ledger, and look for a `recovery` record in it").negative()
}

fn changed() -> Error {
    Error::new("the ledger was cut or rewritten during the export").help("run the export again")
}
