//! Exporting a range of the ledger. It only reads, so gateways may go on writing.

use std::io::{BufWriter, Write};
use std::path::Path;

use ed25519_dalek::SigningKey;
use serde::Serialize;
use time::UtcDateTime;

use super::bundle::{self, Manifest};
use super::progress::Progress;
use super::range::Range;
use super::verdict::LISTED;
use super::verify::{self, Expectations};
use super::walk::{Position, not_held, walk};
use super::{keys, original};
use crate::error::{Error, Result};
use crate::json::JsonBuf;
use crate::ledger::{Chain, GENESIS, Lines, RecordType, Recovery, is_original};
use crate::policy::{Folder, PolicySnapshot};
use crate::text::count;
use crate::{clock, files};

pub struct Export<'a> {
    pub ledger: &'a Path,
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub since: Option<UtcDateTime>,
    pub until: Option<UtcDateTime>,
    /// Start where this earlier bundle ends.
    pub after: Option<&'a Path>,
    /// The policy folder, which is read only if the ledger has lost the record of a policy.
    pub policies: Option<&'a Path>,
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
    pub warnings: Vec<String>,
}

/// What the first pass over the ledger settles.
struct Plan {
    manifest: Manifest,
    start: Position,
    /// The policies that the range's decisions name before it states them.
    carried: Vec<Carried>,
    warnings: Vec<String>,
}

enum Carried {
    At(Position),
    InForce(PolicySnapshot),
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
        let Plan { manifest, start, carried, mut warnings } = self.plan(&mut lines)?;
        let unfinished_bytes = size.saturating_sub(lines.offset);
        self.write(|put| {
            put(&["{\"manifest\":", JsonBuf::of(&manifest).text(), ",\n\"policies\":["])?;
            for (index, policy) in carried.into_iter().enumerate() {
                let snapshot = match policy {
                    Carried::At((offset, number)) => {
                        lines.rewind(offset, number)?;
                        lines.next_sound()?.ok_or_else(changed)?.record()?.snapshot()?
                    }
                    Carried::InForce(snapshot) => snapshot,
                };
                put(&[if index > 0 { ",\n" } else { "\n" }, JsonBuf::of(&snapshot).text()])?;
            }
            put(&["],\n\"records\":["])?;
            lines.rewind(start.0, start.1)?;
            let mut chain = Chain { next: manifest.first, head: manifest.prev.clone() };
            let mut progress = Progress::new("writing", manifest.count);
            for index in 0..manifest.count {
                let sound = lines.next_sound()?.ok_or_else(changed)?;
                let record = sound.record().and_then(|record| chain.follow(&record).map(|()| record));
                if record.map_err(|_| changed())?.r#type == RecordType::Recovery && warnings.len() < LISTED {
                    let loss = Recovery::read(sound.json()).ok().filter(|it| it.lost_records == Some(true));
                    warnings.extend(loss.map(|loss| format!("record {} says that the ledger was {loss}", loss.seq)));
                }
                put(&[if index > 0 { ",\n" } else { "\n" }, sound.json().text()])?;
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
            warnings,
        })
    }

    /// Checks the whole chain, and finds the range in it.
    fn plan(&self, lines: &mut Lines) -> Result<Plan> {
        let earlier = self.after.map(earlier_manifest).transpose()?;
        let mut range = Range::new(self.since, self.until, earlier.as_ref().map_or(0, Manifest::end));
        let mut ledger = earlier.as_ref().map_or(GENESIS, |earlier| &earlier.ledger).to_owned();
        let chain = walk(lines, |record, position| {
            match record.seq {
                0 => ledger = record.hash.to_string(),
                1 => ledger = record.prev.to_string(),
                _ => {}
            }
            range.take(record, position)
        })?;
        let (before, after) = range.ends.clone().unwrap_or_default();
        if earlier.is_some_and(|earlier| (earlier.end(), earlier.head) != (before.next, before.head.clone())) {
            return Err(not_held(self.ledger, "the earlier bundle's"));
        }

        let mut warnings = Vec::from_iter(chain.warning());
        if range.outside_dates > 0 {
            let outside = count(range.outside_dates, "record");
            warnings.push(format!("a clock has jumped, so the range also holds {outside} stamped outside those dates"));
        } else if let Some(seq) = range.out_of_order.filter(|_| before != after) {
            warnings.push(format!("a clock has jumped: record {seq} is left out, and its `timestamp` is out of order"));
        }
        if before == after && (self.since.is_some() || self.until.is_some()) {
            warnings.push("no record is stamped in those dates, so the bundle is empty".to_owned());
        }
        let mut carried = Vec::new();
        for (digest, position) in range.carried() {
            match position.map(Carried::At).or_else(|| self.in_force(digest)) {
                Some(policy) if chain.missing() > 0 || position.is_some() && before.next > 0 => carried.push(policy),
                None if chain.missing() > 0 => warnings.push(format!(
                    "the policy {digest} was cut from the ledger too, so its decisions will not verify; name its folder with --policies"
                )),
                _ => return Err(Error::new(format!("no record holds the policy {digest} before a decision names it")).at(self.ledger.display()).negative()),
            }
        }
        let manifest = Manifest {
            schema: bundle::SCHEMA.to_owned(),
            generated_at: clock::now(),
            ledger,
            first: before.next,
            count: after.next - before.next,
            prev: before.head,
            head: after.head,
        };
        Ok(Plan { manifest, start: range.start.unwrap_or_default(), carried, warnings })
    }

    /// The policy folder as it is now, if that is the policy `digest`.
    fn in_force(&self, digest: &str) -> Option<Carried> {
        let folder = Folder::read(self.policies).ok().filter(|folder| folder.snapshot.digest == digest)?;
        Some(Carried::InForce(PolicySnapshot::clone(&folder.snapshot)))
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
        Ok(Exported {
            first: 0,
            records: chain.next,
            head: chain.head,
            signed: false,
            unfinished_bytes,
            warnings: Vec::new(),
        })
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

fn earlier_manifest(path: &Path) -> Result<Manifest> {
    let found = verify::verify(path, &Expectations::default(), &mut |_| {})?;
    match (found.problems.first(), found.manifest) {
        (None, Some(manifest)) => Ok(manifest),
        (Some(problem), _) => Err(Error::new(format!("it does not verify: {problem}")).at(path.display()).negative()),
        (None, None) => Err(Error::new("a bundle of the TypeScript MetaMCP cannot be continued").at(path.display())),
    }
}

fn changed() -> Error {
    Error::new("the ledger was cut or rewritten during the export").help("run the export again")
}
