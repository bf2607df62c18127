//! `metamcp receipt`.

use std::path::PathBuf;

use serde_json::json;

use super::flags::Context;
use crate::core::error::Result;
use crate::core::json::JsonBuf;
use crate::core::output::Answer;
use crate::core::text::count;
use crate::core::tlog::trust::Trust;
use crate::disk;
use crate::json::json_line;
use crate::ledger::{self, ReceiptOptions, store_of};

#[derive(clap::Args)]
pub struct Receipt {
    /// The number of any record of the call, as `metamcp log` shows it
    seq: u64,
    /// The receipt to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Leave out the policy. The decision can then not be replayed
    #[arg(long)]
    no_policy: bool,
    /// Add the kept arguments and result
    #[arg(long)]
    with_content: bool,
    /// Use only checkpoints that count under this trust file, as after a change of key
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
}

impl Receipt {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places_with(None)?;
        disk::refuse_to_overwrite(&self.out, places.ledger.file().into_iter().chain(self.trust.as_deref()))?;
        let trust = self.trust.as_deref().map(Trust::read).transpose()?;
        let options = ReceiptOptions {
            with_policy: !self.no_policy,
            with_content: self.with_content,
            trust: trust.as_ref(),
        };
        let receipt = ledger::Receipt::of(&*store_of(&places), self.seq, &options)?;
        disk::replace(&self.out, (JsonBuf::of(&receipt).into_text() + "\n").as_bytes())?;

        let (seq, records) = (receipt.seq, receipt.proofs.len());
        Answer::Yes.saying(&if context.flags.json {
            json_line(&json!({"seq": seq, "records": records, "content": self.with_content, "out": self.out.to_string_lossy()}))
        } else {
            let content = if self.with_content { ", and its content" } else { "" };
            format!("Wrote {}, a receipt of record {seq}, with {}{content}", self.out.display(), count(records, "proof"))
        })
    }
}
