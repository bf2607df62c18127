//! Writing a bundle's file, one record to a line.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use ed25519_dalek::SigningKey;

use super::witnessed::Witnessed;
use crate::core::bundle::manifest::Manifest;
use crate::core::bundle::original::{ORIGINAL_SCHEMA, OriginalEntry};
use crate::core::chain::{ChainHead, SealedRecord};
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::limits::KIB;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::progress::Progress;
use crate::core::record::{Record, RecordType};
use crate::core::recovery::RecoverySummary;
use crate::core::tlog::tree::{Frontier, TreeHash};
use crate::core::verify::findings::MAX_LISTED;
use crate::ledger::keys;
use crate::ledger::original::is_original;
use crate::ledger::store::{ReadError, Reader, Store};
use crate::{clock, disk};

pub struct Bundle<'a> {
    pub manifest: &'a Manifest,
    pub policies: &'a [Arc<PolicySnapshot>],
    pub witnessed: Option<&'a Witnessed<'a>>,
    pub key: Option<&'a SigningKey>,
}

impl Bundle<'_> {
    /// Writes it with the records of `reader`, and gives a warning for each loss that those tell of.
    pub fn write(&self, path: &Path, reader: &mut dyn Reader) -> Result<Vec<String>> {
        write_file(path, |out| {
            out.write(&["{\"manifest\":", JsonBuf::of(self.manifest).text(), ",\n\"policies\":["])?;
            for (index, policy) in (0..).zip(self.policies) {
                out.write_item(index, JsonBuf::of(policy).view())?;
            }
            if let Some(witnessed) = self.witnessed {
                let frontier: Vec<_> = witnessed.frontier.iter().map(|root| root.to_base64()).collect();
                out.write(&[
                    "],\n\"frontier\":",
                    JsonBuf::of(&frontier).text(),
                    ",\n\"checkpoints\":[",
                ])?;
                for (index, checkpoint) in (0..).zip(witnessed.checkpoints()) {
                    out.write_item(index, JsonBuf::of(&checkpoint?.note).view())?;
                }
            }
            out.write(&["],\n\"records\":["])?;
            let warnings = self.copy_records(reader, out)?;
            match self.key {
                Some(key) => {
                    let signature = JsonBuf::of(&keys::sign(self.manifest, key));
                    out.write(&["],\n\"signature\":", signature.text(), "}\n"])?;
                }
                None => out.write(&["]}\n"])?,
            }
            Ok(warnings)
        })
    }

    /// This is a second pass over the range, so the chain is checked again.
    fn copy_records(&self, reader: &mut dyn Reader, out: &mut Output<'_>) -> Result<Vec<String>> {
        let manifest = self.manifest;
        reader.seek(manifest.first)?;
        let mut head = manifest.start();
        let mut tree = self
            .witnessed
            .and_then(|it| Frontier::new(manifest.first, it.frontier.clone()));
        let mut progress = Progress::new("writing", reader.bytes_total());
        let mut warnings = Vec::new();
        for index in 0..manifest.count {
            let record = next_record(reader)?;
            head.advance(&record).map_err(|_| ledger_changed())?;
            if let Some(tree) = &mut tree {
                tree.push(TreeHash::leaf(&record.hash).ok_or_else(ledger_changed)?);
            }
            if warnings.len() < MAX_LISTED {
                warnings.extend(loss_told_by(&record));
            }
            out.write_item(index, record.json())?;
            progress.update(reader.bytes_read());
        }
        if head != manifest.end() {
            return Err(ledger_changed());
        }
        if let Some(witnessed) = self.witnessed {
            witnessed.check(tree)?;
        }
        Ok(warnings)
    }
}

fn next_record(reader: &mut dyn Reader) -> Result<SealedRecord> {
    let line = reader.next_line()?.ok_or_else(ledger_changed)?;
    SealedRecord::read(line).map_err(|_| ledger_changed())
}

fn loss_told_by(record: &SealedRecord) -> Option<String> {
    if !matches!(record.record_type, Ok(RecordType::Recovery)) {
        return None;
    }
    let Ok(Record::Recovery(recovery)) = record.record() else {
        return None;
    };
    let summary = RecoverySummary::new(&recovery, record.seq, &record.timestamp, Some(&record.prev));
    (summary.lost_records == Some(true)).then(|| format!("record {} says that the ledger was {summary}", record.seq))
}

fn ledger_changed() -> Error {
    Error::new("the ledger was cut or rewritten during the export").help("run the export again")
}

/// Writes the ledger of the TypeScript MetaMCP as that program would, and gives the head of the chain that this makes.
pub fn write_original_bundle(path: &Path, store: &dyn Store, reader: &mut dyn Reader) -> Result<ChainHead> {
    write_file(path, |out| {
        let about = serde_json::json!({
            "schema": ORIGINAL_SCHEMA,
            "generatedAt": clock::now(),
            "sourceLedger": store.to_string(),
            "genesisHash": Digest::zero(),
        });
        out.write(&[about.to_string().trim_end_matches('}'), ",\n\"entries\":["])?;
        let mut head = ChainHead::default();
        while let Some(line) = reader.next_line()? {
            let canonical = line.canonical();
            if !is_original(line) || canonical.duplicate_key.is_some() {
                let error = reader.broken(&"it is not a line of the TypeScript MetaMCP, as the first one is");
                return Err(ReadError::Broken(error).into());
            }
            let entry = OriginalEntry::link(&mut head, canonical.json.view());
            out.write_item(entry.index, JsonBuf::of(&entry).view())?;
        }
        out.write(&[&format!(
            "],\n\"entryCount\":{},\"headHash\":\"{}\"}}\n",
            head.next_seq, head.hash
        )])?;
        Ok(head)
    })
}

struct Output<'a> {
    path: &'a Path,
    file: BufWriter<&'a mut File>,
}

/// The file at `path` stays as it was unless `fill` succeeds.
fn write_file<T>(path: &Path, fill: impl FnOnce(&mut Output<'_>) -> Result<T>) -> Result<T> {
    disk::replace_with(path, |file| {
        let mut out = Output {
            path,
            file: BufWriter::with_capacity(256 * KIB, file),
        };
        let filled = fill(&mut out)?;
        out.file.flush().map_err(|cause| Error::io("write", path, &cause))?;
        Ok(filled)
    })
}

impl Output<'_> {
    fn write(&mut self, parts: &[&str]) -> Result<()> {
        for part in parts {
            self.file
                .write_all(part.as_bytes())
                .map_err(|cause| Error::io("write", self.path, &cause))?;
        }
        Ok(())
    }

    fn write_item(&mut self, index: u64, item: Json<'_>) -> Result<()> {
        self.write(&[if index > 0 { ",\n" } else { "\n" }, item.text()])
    }
}
