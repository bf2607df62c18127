//! The ledger's hashes, worked out apart from the code under test. It suits JSON with small integers and ASCII keys.

use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn canonical(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn digest(value: &Value) -> String {
    sha256(canonical(value))
}

/// Numbers and links `records` anew from record 0, as a forger would.
pub fn rechain(records: &mut [Value]) {
    let mut prev = "0".repeat(64);
    for (seq, record) in records.iter_mut().enumerate() {
        record.as_object_mut().unwrap().remove("hash");
        (record["seq"], record["prev"]) = (seq.into(), prev.into());
        prev = sha256(format!("\0{}", canonical(record)));
        record["hash"] = prev.clone().into();
    }
}
