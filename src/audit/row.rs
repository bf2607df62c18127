//! One attempt: its decision, joined with its outcome.

use std::collections::BTreeMap;

use serde::Serialize;
use time::UtcDateTime;

use crate::core::digest::Digest;
use crate::core::history::amount::Reading;
use crate::core::json::{JsonBuf, word};
use crate::core::policy::entities::{Effect, SandboxFacts};
use crate::core::record::{CallNames, Decision, GatewayTool, Outcome, Status, Verdict};
use crate::core::recovery::RecoverySummary;
use crate::core::timestamp::Timestamp;
use crate::policy::{Ruling, ShadowDecision};

/// The members of a row in JSON, and its columns in CSV. They keep the names that they have in the ledger.
#[rustfmt::skip]
pub const COLUMNS: [&str; 35] = [
    "timestamp", "seq", "principal", "client", "tool", "server", "childTool", "method", "run", "step", "effect",
    "decision", "code", "reasons", "status", "duration_ms", "error", "policyArgs", "argNames", "args", "argsDigest",
    "resultDigest", "resultBytes", "policy", "instance", "hash", "outcomeHash", "held", "confirms", "approval",
    "approver", "tallies", "shadow", "sandboxDigest", "questions",
];

/// A record's verdict, where a denial that holds its call for a person has a word of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ShownVerdict {
    Allow,
    Ask,
    Deny,
    Reject,
}

impl ShownVerdict {
    pub const ALL: [Self; 4] = [Self::Allow, Self::Ask, Self::Deny, Self::Reject];
}

impl Status {
    /// As a record writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Gaps => "gaps",
            Self::ToolError => "tool_error",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone)]
pub struct Row {
    /// The `seq`, `timestamp` and `hash` are those of the decision.
    pub seq: Option<u64>,
    pub timestamp: Timestamp,
    pub hash: Option<Digest>,
    /// Without its request, of which `effect`, `sandbox`, `policy_args` and `history` are kept.
    pub decision: Option<Box<Decision>>,
    pub effect: Option<Effect>,
    pub sandbox: Option<SandboxFacts>,
    /// The arguments that policy read, in Cedar's JSON.
    pub policy_args: Option<JsonBuf>,
    /// The tallies as policy saw them.
    pub history: BTreeMap<String, Reading>,

    pub outcome: Option<Box<Outcome>>,
    pub outcome_seq: Option<u64>,
    pub outcome_hash: Option<Digest>,
    /// The TypeScript MetaMCP's may have a fraction.
    pub duration_ms: Option<serde_json::Number>,

    /// Makes this the row of a `recovery` record, and not of an attempt.
    pub recovery: Option<Box<RecoverySummary>>,
}

impl Row {
    pub fn end_with(&mut self, outcome: Self) {
        self.outcome = outcome.outcome;
        self.outcome_seq = outcome.outcome_seq;
        self.outcome_hash = outcome.outcome_hash;
        self.duration_ms = outcome.duration_ms;
    }

    pub fn names(&self) -> CallNames<'_> {
        match (&self.decision, &self.outcome) {
            (Some(decision), _) => decision.names(),
            (None, Some(outcome)) => outcome.names(),
            (None, None) => CallNames::default(),
        }
    }

    pub fn principal(&self) -> Option<&str> {
        self.decision.as_ref()?.principal.as_deref()
    }

    pub fn verdict(&self) -> Option<ShownVerdict> {
        let Some(decision) = &self.decision else {
            return self.is_outcome_alone().then_some(ShownVerdict::Allow);
        };
        Some(match decision.verdict {
            Verdict::Allow => ShownVerdict::Allow,
            Verdict::Deny if decision.is_held() => ShownVerdict::Ask,
            Verdict::Deny => ShownVerdict::Deny,
            Verdict::Reject => ShownVerdict::Reject,
        })
    }

    /// What people said, if it ends a request.
    pub fn answer(&self) -> Option<String> {
        let decision = self.decision.as_ref().filter(|decision| decision.ends_a_request())?;
        let approver = decision.approval.map(|seq| match &decision.approver {
            Some(name) => name.clone(),
            None => format!("the signer of record {seq}"),
        });
        let confirmed = "confirmed by the client, unsigned";
        let said = match (decision.verdict, approver) {
            (Verdict::Allow, Some(name)) if decision.confirms.is_some() => {
                format!("approved by {name}, and {confirmed}")
            }
            (Verdict::Allow, Some(name)) => format!("approved by {name}"),
            (Verdict::Allow, None) => confirmed.to_owned(),
            (_, Some(name)) => format!("refused by {name}"),
            (_, None) => "not confirmed".to_owned(),
        };
        Some(match decision.held.or(decision.confirms) {
            Some(id) => format!("request {id} {said}"),
            None => said,
        })
    }

    /// What its server's sandbox left open, and the digest of the profile.
    pub fn sandbox_in_words(&self) -> Option<String> {
        let digest = self.decision.as_ref()?.sandbox_digest.as_ref()?;
        Some(format!("{}, profile {digest}", self.sandbox?))
    }

    pub fn shadow(&self) -> Option<ShadowDecision> {
        self.decision.as_ref()?.shadow.as_ref()?.view().to().ok()
    }

    /// What the shadow would have decided, if that is not what was decided.
    pub fn shadow_difference(&self) -> Option<ShadowDecision> {
        let enforced = match self.verdict()? {
            ShownVerdict::Allow => Ruling::Allow,
            ShownVerdict::Ask => Ruling::Ask,
            ShownVerdict::Deny | ShownVerdict::Reject => Ruling::Deny,
        };
        self.shadow().filter(|shadow| shadow.decision != enforced)
    }

    /// What it added to each tally, and where that left the tally.
    pub fn tallies(&self) -> Option<String> {
        let added = self.decision.as_ref()?.tallies.as_ref()?.iter().map(|(name, amount)| {
            let after = self
                .history
                .get(name)
                .map(|reading| format!(" = {}", reading.after.plain()));
            format!("{name} +{}{}", amount.plain(), after.unwrap_or_default())
        });
        added.reduce(|all, next| format!("{all}, {next}"))
    }

    pub fn status(&self) -> Option<Status> {
        self.outcome
            .as_ref()
            .filter(|_| self.recovery.is_none())
            .map(|outcome| outcome.status)
    }

    /// A refusal's code, or a recovery's reason.
    pub fn code(&self) -> Option<String> {
        match &self.recovery {
            Some(recovery) => Some(word(&recovery.reason)),
            None => self.decision.as_ref()?.code.clone(),
        }
    }

    pub fn error(&self) -> Option<String> {
        match (&self.recovery, &self.outcome) {
            (Some(recovery), _) => Some(recovery.to_string()),
            (None, Some(outcome)) => outcome.error.clone(),
            (None, None) => self.decision.as_ref()?.error.clone(),
        }
    }

    /// Whether it was allowed and has no outcome: it is running, or its gateway died.
    pub fn is_open(&self) -> bool {
        self.verdict() == Some(ShownVerdict::Allow) && self.outcome.is_none()
    }

    /// Whether it is an outcome whose decision was not at hand.
    pub fn is_outcome_alone(&self) -> bool {
        self.outcome_hash.is_some() && self.decision.is_none()
    }

    /// Its status, or `open`. A refused attempt has none.
    pub fn ending(&self) -> Option<String> {
        if self.is_open() {
            Some("open".to_owned())
        } else {
            self.status().map(|status| status.name().to_owned())
        }
    }

    /// What was asked for, in a few words.
    pub fn target(&self) -> String {
        let names = self.names();
        match (names.server, names.child_tool, names.method) {
            _ if self.recovery.is_some() => "recovery".to_owned(),
            (server, Some(tool), _) => format!("{}/{tool}", server.unwrap_or_default()),
            (_, None, Some(method)) => format!("run {method}"),
            (Some(server), None, None) if names.tool == Some(GatewayTool::Discover.name()) => {
                format!("refresh {server}")
            }
            _ => names.tool.unwrap_or_default().to_owned(),
        }
    }

    /// The policies that decided it or, if none did, why it was refused.
    pub fn decided_by(&self) -> Vec<String> {
        let Some(decision) = &self.decision else {
            return Vec::new();
        };
        match decision.reasons.as_deref().unwrap_or_default() {
            [] if decision.is_held() => vec!["(a permit needs a person's yes)".to_owned()],
            [] if decision.verdict == Verdict::Deny => vec!["(no permit matched)".to_owned()],
            [] => decision.code.iter().map(|code| format!("({code})")).collect(),
            names => names.to_vec(),
        }
    }

    /// An object that has each of the [`COLUMNS`], among other members. Of two with one name, the later counts.
    pub fn columns(&self) -> JsonBuf {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Columns<'a> {
            #[serde(flatten)]
            outcome: Option<&'a Outcome>,
            #[serde(flatten)]
            record: Option<&'a Decision>,
            timestamp: &'a Timestamp,
            seq: Option<u64>,
            effect: Option<Effect>,
            decision: Option<ShownVerdict>,
            code: Option<String>,
            status: Option<Status>,
            #[serde(rename = "duration_ms")]
            duration_ms: Option<&'a serde_json::Number>,
            error: Option<String>,
            policy_args: Option<&'a JsonBuf>,
            hash: Option<&'a Digest>,
            outcome_hash: Option<&'a Digest>,
        }
        JsonBuf::of(&Columns {
            outcome: self.outcome.as_deref(),
            record: self.decision.as_deref(),
            timestamp: &self.timestamp,
            seq: self.seq,
            effect: self.effect,
            decision: self.verdict(),
            code: self.code(),
            status: self.status(),
            duration_ms: self.duration_ms.as_ref(),
            error: self.error(),
            policy_args: self.policy_args.as_ref(),
            hash: self.hash.as_ref(),
            outcome_hash: self.outcome_hash.as_ref(),
        })
    }

    /// Its members that have a value.
    pub fn to_json(&self) -> JsonBuf {
        if let Some(recovery) = &self.recovery {
            let record = JsonBuf::of(&serde_json::json!({"type": "recovery", "hash": self.hash}));
            let recovery = JsonBuf::of(recovery);
            let members = recovery.view().members().chain(record.view().members());
            return JsonBuf::object(members.filter(|(_, value)| value.present().is_some()));
        }
        // JSON starts with `seq`, and CSV with the time.
        let mut names = COLUMNS;
        names.swap(0, 1);
        let columns = self.columns();
        let members = names.into_iter().zip(columns.view().pick(names));
        JsonBuf::object(members.filter_map(|(name, value)| Some((name, value?.present()?))))
    }
}

impl ShadowDecision {
    /// `deny (no-secrets)`.
    pub fn in_words(&self) -> String {
        match self.reasons.as_slice() {
            [] => format!(
                "{} (no permit matched, or the arguments were refused)",
                word(&self.decision)
            ),
            names => format!("{} ({})", word(&self.decision), names.join(", ")),
        }
    }
}

/// `2026-03-31 09:00:00`.
pub fn to_the_second(time: UtcDateTime) -> String {
    format!(
        "{} {:02}:{:02}:{:02}",
        time.date(),
        time.hour(),
        time.minute(),
        time.second()
    )
}
