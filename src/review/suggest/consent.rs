//! What people said to the calls of one tool, so that a suggestion does not drop a yes that every call needed.

use std::collections::BTreeSet;

use crate::core::approval::consent::Consent;
use crate::review::cedar;

#[derive(Default)]
pub struct ConsentSeen {
    calls: u64,
    confirmed: u64,
    approved: u64,
    with_presence: u64,
    approved_by_another: u64,
    approvers: BTreeSet<String>,
}

impl ConsentSeen {
    pub fn add(&mut self, consent: &Consent, caller: &str) {
        self.calls += 1;
        self.confirmed += u64::from(consent.confirmed);
        if let Some(approval) = &consent.approval {
            self.approved += 1;
            self.with_presence += u64::from(approval.presence);
            self.approved_by_another += u64::from(approval.by != caller);
            self.approvers.insert(approval.by.clone());
        }
    }

    /// The conditions that held for every call.
    pub fn conditions(&self) -> impl Iterator<Item = String> {
        let approvers = self.approvers.iter().map(|name| cedar::entity("User", name));
        let by = cedar::one_of("context.approval.by", approvers);
        [
            (self.confirmed, "context has confirmed".to_owned()),
            (self.approved, format!("context has approval && {by}")),
            (self.approved_by_another, "context.approval.by != principal".to_owned()),
            (self.with_presence, "context.approval.presence".to_owned()),
        ]
        .into_iter()
        .filter_map(|(calls, condition)| (calls == self.calls).then_some(condition))
    }

    pub fn warning(&self) -> Option<&'static str> {
        let only_some = |calls| (1..self.calls).contains(&calls);
        (only_some(self.confirmed) || only_some(self.approved))
            .then_some("// Some of these needed a person's yes, and this permit does NOT ask for it.\n")
    }
}
