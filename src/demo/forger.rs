//! What the demo's dishonest operator does to the evidence.

use crate::clock;
use crate::core::chain::ChainHead;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::record::{Record, RecordType};
use crate::ledger::Batch;

pub fn allow_every_denial(records: &str) -> String {
    let forge = |line: &str| {
        if line.contains(r#""code":"denied""#) {
            line.replace(r#""decision":"deny""#, r#""decision":"allow""#)
        } else {
            line.to_owned()
        }
    };
    records.split_inclusive('\n').map(forge).collect()
}

/// `ledger` with every hash made anew, so that an edit leaves no break in the chain.
pub fn rechain(ledger: &str) -> Result<String> {
    let mut batch = Batch::after(ChainHead::default());
    for line in ledger.lines() {
        let json = Json::parse(line).map_err(Error::new)?;
        let r#type = RecordType::read(json.get("type")).map_err(Error::new)?;
        let record = Record::read(r#type, json).map_err(Error::new)?;
        batch.push(&record, &clock::now()).map_err(Error::new)?;
    }
    Ok(batch.lines().to_owned())
}
