//! Any bytes, read as a bundle, a receipt, a trust file and a ledger.

use std::path::Path;

use serde_json::{Map, Value};

use crate::clock;
use crate::config::LedgerPlace;
use crate::core::chain::ChainHead;
use crate::core::json::Json;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::tlog::trust::Trust;
use crate::core::verify::{Expectations, Nobody, verify};
use crate::ledger::{Batch, Export, Ledger, Settings, store_at};

const TRUST_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/stored/witnessed/trust.txt");

pub fn readers(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let file = &folder.path().join("ledger.jsonl");
    let out = &folder.path().join("bundle.json");
    std::fs::write(file, bytes).unwrap();
    let trust = Trust::read(Path::new(TRUST_FILE)).unwrap();
    let expected = Expectations {
        trust: Some(&trust),
        ..Expectations::default()
    };
    verify(&[file], expected, &mut Nobody).unwrap();
    let _ = Trust::read(file);
    export_and_verify(file, out);

    let settings = Settings {
        store: store_at(&LedgerPlace::File(file.into()), None, None),
        sync_always: false,
        record_args: false,
        keep_content: false,
        masker: Default::default(),
        calls: Default::default(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let _ = runtime.block_on(Ledger::new(settings).check());

    std::fs::write(file, resealed(bytes)).unwrap();
    export_and_verify(file, out);
}

/// Whatever is exported must be readable as a bundle, though it need not pass.
fn export_and_verify(ledger: &Path, out: &Path) {
    let ledger = &*store_at(&LedgerPlace::File(ledger.into()), None, None);
    if (Export {
        ledger,
        out,
        key: None,
        since: None,
        until: None,
        after: None,
        witnessed: false,
        trust: None,
        policies: None,
    })
    .run()
    .is_ok()
    {
        verify(&[out], Expectations::default(), &mut Nobody).unwrap();
    }
}

/// The lines that are records, with their hashes and digests made right, so that a mutation gets as far as the replay.
fn resealed(bytes: &[u8]) -> String {
    let mut batch = Batch::after(ChainHead::default());
    let mut digest = Value::Null;
    for mut record in bytes.split(|byte| *byte == b'\n').filter_map(object) {
        record.retain(|key, _| !["seq", "prev", "hash", "timestamp"].contains(&key.as_str()));
        let without_type: Map<_, _> = record.clone().into_iter().filter(|(key, _)| key != "type").collect();
        if let Ok(snapshot) = serde_json::from_value::<PolicySnapshot>(without_type.into()) {
            digest = snapshot.content_digest().as_str().into();
        }
        for (_, named) in record
            .iter_mut()
            .filter(|(key, _)| *key == "digest" || *key == "policy")
        {
            *named = digest.clone();
        }
        let _ = batch.push(&record, &clock::now());
    }
    batch.lines().to_owned()
}

fn object(line: &[u8]) -> Option<Map<String, Value>> {
    Json::parse(str::from_utf8(line).ok()?).ok()?.to().ok()
}
