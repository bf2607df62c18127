//! Policy's memory: limits, budgets and taint, their evidence, and a policy on trial.

mod evidence;
mod limits;
mod review;
mod shadow;
mod state;

use serde_json::{Value, json};

use crate::support::*;

const TALLIES: &str = r#"
[writes]
when = 'resource.effect != "read"'
window = "1h"

[spent]
when = 'resource == Tool::"a/plain"'
sum = "amount"
window = "24h"
per = "all"

[private]
when = 'context.args has path && context.args.path like "/hr/*"'
window = "8h"
"#;
const ARGS: &str = "type Args = { path?: Path, amount?: decimal };";
const PERMIT_ALL: &str = r#"@id("all") permit (principal, action, resource);"#;
const BUDGET: &str = r#"@id("budget") forbid (principal, action, resource == Tool::"a/plain")
    when { context.history.spent.after.greaterThan(decimal("100.0")) };"#;
const TAINT: &str = r#"@id("taint") forbid (principal, action, resource == Tool::"a/write")
    when { context.history.private.before > 0 } unless { context has confirmed };"#;
pub const ANA: [&str; 3] = ["--allow-writes", "--principal", "ana"];
const BOB: [&str; 3] = ["--allow-writes", "--principal", "bob"];
const LEDGER: &str = ".metamcp/ledger.jsonl";

pub fn limit(writes: usize) -> String {
    format!(
        r#"@id("limit") forbid (principal, action, resource) when {{ resource.effect != "read" && context.history.writes.after > {writes} }};"#
    )
}

/// Writes a policy folder that permits all that `forbids` leave.
fn write_folder(project: &Project, folder: &str, forbids: &str) {
    project.write(&format!("{folder}/tallies.toml"), TALLIES);
    project.write(&format!("{folder}/args.cedarschema"), ARGS);
    project.write(&format!("{folder}/p.cedar"), format!("{PERMIT_ALL}\n{forbids}"));
}

pub fn project_with(forbids: &str) -> Project {
    let project = Project::new();
    write_folder(&project, ".metamcp/policies", forbids);
    project
}

fn write(client: &mut Client) -> Value {
    client.call("a", "write", json!({}))
}

fn pay(client: &mut Client, amount: Value) -> Value {
    client.call("a", "plain", json!({"amount": amount}))
}

fn last_history(project: &Project) -> Value {
    project.records("decision").pop().unwrap()["request"]["context"]["history"].clone()
}

pub fn rfc3339(time: time::OffsetDateTime) -> String {
    let form = time::macros::format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]Z");
    time.format(form).unwrap()
}

fn time_of(text: &Value) -> time::OffsetDateTime {
    time::OffsetDateTime::parse(text.as_str().unwrap(), &time::format_description::well_known::Rfc3339).unwrap()
}

/// Moves `record` in time, as if its gateway's clock had been so many seconds ahead.
fn shift(record: &mut Value, seconds: i64) {
    for pointer in ["/timestamp", "/request/context/now/__extn/arg"] {
        if let Some(time) = record.pointer_mut(pointer) {
            *time = json!(rfc3339(time_of(time) + time::Duration::seconds(seconds)));
        }
    }
}

/// Makes every record of the ledger so many seconds older. No gateway may be running.
pub fn age(project: &Project, seconds: i64) {
    crate::evidence::write_ledger(project, |records| {
        records.iter_mut().for_each(|record| shift(record, -seconds))
    });
}
