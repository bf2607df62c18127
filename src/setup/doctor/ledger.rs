//! Whether the ledger can be written to, and whether its chain holds.

use super::{Doctor, Level, Report};
use crate::core::error::Result;
use crate::core::text::count;
use crate::ledger::{Privacy, Scan, store_of};

impl Doctor<'_> {
    pub(super) fn ledger(&self, report: &mut Report<'_>) {
        let store = store_of(self.places);
        let access = store
            .check_access()
            .map_err(|error| error.at("with no ledger, every call is refused"));
        let Some(privacy) = report.unless(Level::Error, access) else {
            return;
        };
        if privacy == Privacy::RoleCanRewrite {
            let remedy = "give gateways a role with the first of the grants that `metamcp ledger init` prints";
            report.add(
                Level::Warning,
                "this role can change or delete the ledger's records",
                remedy,
            );
        }
        let Some(reader) = report.unless(Level::Error, store.try_read()) else {
            return;
        };
        let Some(mut scan) = reader.map(Scan::new) else {
            return report.ok(format!("{store} will be created by the first call"));
        };
        let Some(is_original) = report.unless(Level::Error, scan.is_original().map_err(Into::into)) else {
            return;
        };
        if is_original {
            let message = format!("{store} is the TypeScript MetaMCP's, which has no chain");
            return report.add(
                Level::Note,
                message,
                "the gateway sets it aside whole, and starts a new one",
            );
        }
        let Some(records) = report.unless(Level::Error, count_records(&mut scan)) else {
            return;
        };
        report.ok(format!("{store}: an unbroken chain of {}", count(records, "record")));
        if scan.chain.pruned > 0 {
            report.ok(format!(
                "the {} before those have been pruned",
                count(scan.chain.pruned, "record")
            ));
        }
        if let Some(warning) = scan.chain.warning() {
            let remedy = "find out what cut it; a tool must never empty it in place, as `copytruncate` does";
            report.add(Level::Warning, warning, remedy);
        }
        if scan.unfinished_bytes() > 0 {
            let remedy = "the next gateway sets that line aside, on the record";
            report.add(Level::Note, "its last line is unfinished", remedy);
        }
        if privacy == Privacy::OpenToOthers {
            report.add(
                Level::Warning,
                "other users can read or change the ledger",
                format!("run `chmod 600 {store}`"),
            );
        }
    }
}

fn count_records(scan: &mut Scan) -> Result<u64> {
    let mut records = 0;
    while scan.next_record()?.is_some() {
        records += 1;
    }
    Ok(records)
}
