//! Finding the record of a policy, also where it has outlived a prune.

use std::sync::Arc;

use super::pruned::Pruned;
use super::scan::Scan;
use super::store::{Reader, Store};
use crate::core::chain::SealedRecord;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::Json;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::record::{Record, RecordType};

/// The digest of the policy that `record` states, if it is of that type.
pub fn stated_policy(record: &SealedRecord) -> Option<Digest> {
    let is_a_policy = matches!(record.record_type, Ok(RecordType::Policy));
    let digest = is_a_policy.then(|| record.json().get_str("digest"))??;
    Some(Digest::stated(digest)).filter(Digest::is_well_formed)
}

pub fn snapshot_in(record: &SealedRecord) -> Result<Arc<PolicySnapshot>> {
    match record.record() {
        Ok(Record::Policy(snapshot)) => Ok(snapshot),
        _ => Err(Error::new(format!(
            "the policy in record {} cannot be read",
            record.seq
        ))),
    }
}

/// The record of `policy`. Unless that has been pruned, it is looked for at `seq`.
pub fn policy_record(
    store: &dyn Store,
    scan: &mut Scan,
    policy: &Digest,
    seq: Option<u64>,
) -> Result<Option<SealedRecord>> {
    if scan
        .reader
        .pruned()
        .is_some_and(|pruned| pruned.policies.contains(policy))
    {
        return kept_policy(store, policy).map(Some);
    }
    let record = seq.map(|seq| scan.skip_to(seq)).transpose()?.flatten();
    Ok(record.filter(|record| stated_policy(record).as_ref() == Some(policy)))
}

fn kept_policy(store: &dyn Store, policy: &Digest) -> Result<SealedRecord> {
    let name = Pruned::policy_file(policy);
    let text = store
        .read_side_file(&name)?
        .and_then(|bytes| String::from_utf8(bytes).ok());
    let record = text.and_then(|text| SealedRecord::read(Json::parse(&text).ok()?).ok());
    let record = record.filter(|record| stated_policy(record).as_ref() == Some(policy));
    record.ok_or_else(|| Error::new(format!("{store}.{name} is missing or damaged")).help("restore it"))
}

/// The policies that were stated before the first record of `reader`.
pub fn kept_policies(store: &dyn Store, reader: &dyn Reader) -> Result<Vec<Arc<PolicySnapshot>>> {
    let policies = reader.pruned().into_iter().flat_map(|pruned| &pruned.policies);
    policies
        .map(|policy| snapshot_in(&kept_policy(store, policy)?))
        .collect()
}
