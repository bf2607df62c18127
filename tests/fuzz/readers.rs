//! Any bytes, read as a bundle and as a ledger.

use std::path::Path;

use serde_json::{Map, Value};

use crate::evidence::{Expectations, Export, verify};
use crate::json::{Json, JsonBuf};
use crate::ledger::{Chain, Ledger, Settings};
use crate::policy::PolicySnapshot;

pub fn readers(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (&folder.path().join("ledger.jsonl"), &folder.path().join("bundle.json"));
    std::fs::write(file, bytes).unwrap();
    verify(file, &Expectations::default(), &mut |_| {}).unwrap();
    export_and_verify(file, out);

    let settings = Settings { path: file.clone(), sync_always: false, record_args: false, masker: Default::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _ = runtime.block_on(Ledger::new(settings).check());

    std::fs::write(file, resealed(bytes)).unwrap();
    export_and_verify(file, out);
}

/// Whatever is exported must be readable as a bundle, though it need not pass.
fn export_and_verify(ledger: &Path, out: &Path) {
    if (Export { ledger, out, key: None, since: None, until: None, after: None, policies: None }).run().is_ok() {
        verify(out, &Expectations::default(), &mut |_| {}).unwrap();
    }
}

/// The lines that are records, with their hashes and digests made right, so that a mutation gets as far as the replay.
fn resealed(bytes: &[u8]) -> String {
    let (mut chain, mut digest) = (Chain::default(), Value::Null);
    let mut seal = |line: &[u8]| {
        let mut body: Map<String, Value> = Json::parse(str::from_utf8(line).ok()?).ok()?.to().ok()?;
        let r#type = serde_json::from_value(body.remove("type")?).ok()?;
        body.retain(|key, _| !["seq", "prev", "hash", "timestamp"].contains(&key.as_str()));
        if let Ok(snapshot) = serde_json::from_value::<PolicySnapshot>(body.clone().into()) {
            digest = snapshot.content_digest().into();
        }
        body.iter_mut()
            .filter(|(key, _)| *key == "digest" || *key == "policy")
            .for_each(|(_, named)| *named = digest.clone());
        Some(chain.seal(r#type, JsonBuf::of(&body).view()))
    };
    bytes.split(|byte| *byte == b'\n').filter_map(&mut seal).collect()
}
