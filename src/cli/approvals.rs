//! `metamcp approvals`, `approve` and `refuse`.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::flags::Context;
use super::{runtime, terminal};
use crate::approver::{PendingRequest, PendingRequests, ssh};
use crate::core::approval::statement::{Approval, ApproverVerdict};
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, word};
use crate::core::output::{self, Answer};
use crate::core::text::{cut, quoted};
use crate::core::timestamp::Timestamp;
use crate::json::json_line;
use crate::policy::Policy;
use crate::readable::{self, visible};

/// The list is for finding a request. `approve` shows the arguments whole.
const LISTED_ARGS_BYTES: usize = 200;
const DESCRIPTION_BYTES: usize = 2000;

#[derive(clap::Args)]
pub struct List {}

#[derive(clap::Args)]
pub struct Sign {
    /// The request's id, as `metamcp approvals` gives it
    id: u64,
    /// Your SSH private key, or its .pub file if an agent holds the key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A note, which is signed and recorded. The caller is told the note of a refusal
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Do not ask before signing
    #[arg(long, short)]
    yes: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    id: u64,
    principal: &'a str,
    server: Option<&'a str>,
    tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    args: Json<'a>,
    approvers: &'a [String],
    expires: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_by: Option<&'a str>,
}

impl List {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places()?;
        let policy = Policy::load(places.policies.present())?;
        let requests = PendingRequests::new(&places);
        let mut entries = Vec::new();
        for held in runtime::run(requests.list())? {
            match requests.read(held, &policy) {
                Ok(Some(pending)) if context.flags.json => entries.push(json_line(&listed(&pending))),
                Ok(Some(pending)) => entries.push(summary(&pending)),
                Ok(None) => {}
                Err(error) => output::remark(&format!("warning: {error}")),
            }
        }
        Answer::Yes.saying(&if context.flags.json {
            format!("[{}]", entries.join(","))
        } else if entries.is_empty() {
            "No request waits for an approver.".to_owned()
        } else {
            entries.join("\n")
        })
    }
}

impl Sign {
    pub fn run(self, context: &Context, verdict: ApproverVerdict) -> Result<Answer> {
        let places = context.places()?;
        let policy = Policy::load(places.policies.present())?;
        let key = ssh::public_key(&self.key)?;
        let requests = PendingRequests::new(&places);
        let pending = runtime::run(requests.find(self.id, &policy))?;
        let (name, approver) = ssh::owner(&key, &policy.approvers)?;
        let facts = approver.facts(name, &pending.requester.principal.name, key.is_security_key());
        requests.check_may_answer(&pending, &policy, name, verdict, facts)?;
        let statement = pending.statement(name, verdict, self.note.as_deref())?;

        output::remark(&in_full(&pending));
        let (verb, done) = match verdict {
            ApproverVerdict::Approve => ("Approve", "approved"),
            ApproverVerdict::Refuse => ("Refuse", "refused"),
        };
        if !self.yes && !terminal::ask(&format!("{verb} it as {}?", visible(name))) {
            let error = Error::new("nothing was signed").help("answer y, or pass --yes");
            return Err(error.exit_with(ExitStatus::No));
        }
        let approval = Approval {
            call: self.id,
            signature: ssh::sign(&statement, &self.key)?,
            statement,
        };
        let seq = runtime::run(requests.answer(approval, &policy))?;
        Answer::Yes.saying(&if context.flags.json {
            json_line(&json!({"id": self.id, "verdict": verdict, "approver": name, "seq": seq}))
        } else {
            format!("Request {} is {done} by {}, in record {seq}.", self.id, visible(name))
        })
    }
}

fn listed(pending: &PendingRequest) -> Listed<'_> {
    let names = pending.held.decision.names();
    Listed {
        id: pending.held.id,
        principal: &pending.requester.principal.name,
        server: names.server,
        tool: names.child_tool,
        method: names.method,
        args: pending.args.json(),
        approvers: &pending.approvers,
        expires: Timestamp::new(pending.held.lapses),
        approved_by: pending.approved_by.as_deref(),
    }
}

fn heading(pending: &PendingRequest) -> String {
    let principal = &pending.requester.principal.name;
    visible(&format!(
        "Request {}: {principal} asks for {}",
        pending.held.id,
        pending.subject()
    ))
}

fn standing(pending: &PendingRequest) -> String {
    let state = match (&pending.approved_by, pending.approvers.as_slice()) {
        (Some(name), _) => format!("`{name}` has approved it, and it waits for the call to be sent again"),
        (None, []) => "Under the policy in force, nobody can approve it".to_owned(),
        (None, names) => format!("It waits for {}", quoted(names).replace("`, `", "` or `")),
    };
    visible(&format!(
        "{state}. It lapses at {}.",
        Timestamp::new(pending.held.lapses)
    ))
}

fn summary(pending: &PendingRequest) -> String {
    let args = pending.args.json().compact();
    let args = visible(&cut(args.text(), LISTED_ARGS_BYTES));
    format!("{}\n    {args}\n    {}", heading(pending), standing(pending))
}

/// The arguments come last, next to the question, so that nothing which the server wrote can pass for them.
fn in_full(pending: &PendingRequest) -> String {
    let mut lines = vec![heading(pending)];
    if let Some(tool) = pending.target.tool() {
        let description = visible(&cut(&pending.description, DESCRIPTION_BYTES));
        lines.push(format!(
            "The server's own description (effect: {}): {description}",
            word(&tool.facts.effect)
        ));
    } else {
        lines.push(visible(&cut(&pending.description, DESCRIPTION_BYTES)));
    }
    lines.push(visible(&format!("The policy {} asks.", quoted(&pending.policies))));
    lines.push(standing(pending));
    lines.push(format!("Arguments:\n{}", readable::arguments(pending.args.json())));
    lines.join("\n")
}
