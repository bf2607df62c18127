//! `metamcp erase`.

use serde_json::json;
use time::UtcDateTime;

use super::flags::{Context, os_user};
use super::{runtime, terminal};
use crate::clock;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::output::Answer;
use crate::core::text::count;
use crate::json::json_line;
use crate::ledger::{Criteria, ErasurePlan, Selection, store_of};

#[derive(clap::Args)]
pub struct Erase {
    /// The call that this record belongs to. A Method's run takes its steps along
    #[arg(long, value_name = "SEQ")]
    call: Option<u64>,
    /// The calls from before this UTC date or RFC 3339 time
    #[arg(long, value_name = "T", value_parser = clock::since)]
    before: Option<UtcDateTime>,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

impl Erase {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let selection = match (self.call, context.flags.principal.clone(), self.before) {
            (Some(seq), None, None) => Selection::Call(seq),
            (None, principal, before) if principal.is_some() || before.is_some() => {
                Selection::Matching(Criteria { principal, before })
            }
            _ => {
                let help = "give --call alone, or else --principal, --before, or both";
                return Err(Error::new("it is not clear which calls to erase").help(help));
            }
        };
        let store = store_of(&context.places_with(None)?);
        let plan = runtime::run(ErasurePlan::new(store, &selection))?;
        let mut what = format!("what is kept of {}", count(plan.calls.len(), "attempt"));
        if plan.open_requests > 0 {
            what += &format!(", which ends {}", count(plan.open_requests, "open request"));
        }
        if !self.yes && !plan.is_empty() && !terminal::ask(&format!("This deletes for good {what}. Go on?")) {
            let error = Error::new("nothing was erased").help("answer y, or pass --yes");
            return Err(error.exit_with(ExitStatus::No));
        }
        let records = runtime::run(plan.carry_out(&os_user()))?;

        let stays = what_stays(&plan);
        Answer::Yes.saying(&if context.flags.json {
            json_line(
                &json!({"calls": plan.calls, "openRequests": plan.open_requests, "records": records, "stays": stays}),
            )
        } else {
            let done = match records.first() {
                Some(seq) => format!("Erased {what}. Record {seq} says so."),
                None => "Nothing is kept of those calls, so nothing was erased.".to_owned(),
            };
            format!("{done}\nWhat stays:\n  {}", stays.join("\n  "))
        })
    }
}

fn what_stays(plan: &ErasurePlan) -> Vec<String> {
    let mut stays = vec![
        "in the chain and its bundles: the names of the caller, the tool and the arguments, the arguments that policy read, \
         and approvers' notes"
            .to_owned(),
        "elsewhere: backups, a database's log, freed disk blocks, receipts with content, and what the servers have kept".to_owned(),
    ];
    if plan.with_recorded_args > 0 {
        let attempts = count(plan.with_recorded_args, "attempt");
        stays.push(format!(
            "all the arguments of {attempts}, which --record-args has put in the chain"
        ));
    }
    stays.extend(
        plan.run
            .map(|run| format!("the content of its run, which may hold the same data: see `metamcp show {run}`")),
    );
    stays
}
