//! Who called one tool, so that a suggestion does not drop a group that the calls rested on.

use std::collections::BTreeSet;

use crate::review::cedar;
use crate::review::history::PastRequest;

/// If no permit has named a group, those that every caller had are kept, up to this many.
const UNNAMED_GROUPS: usize = 8;

#[derive(Default)]
pub struct Callers {
    names: BTreeSet<String>,
    /// The groups that every caller had. `None` before the first.
    shared: Option<BTreeSet<String>>,
    /// Those of a caller's groups that a deciding permit named, and whether some call had no such group.
    named: BTreeSet<String>,
    has_call_without: bool,
}

impl Callers {
    pub fn add(&mut self, past: &PastRequest<'_>) {
        let principal = &past.entities.principal;
        self.names.insert(principal.name.clone());
        let shared = self.shared.get_or_insert_with(|| principal.groups.clone());
        shared.retain(|group| principal.groups.contains(group));
        let mut named: Vec<_> = match principal.groups.len() {
            0 => Vec::new(),
            _ => past
                .deciding_rules()
                .flat_map(|rule| cedar::named(rule, "Group"))
                .collect(),
        };
        named.retain(|group| principal.groups.contains(group));
        self.has_call_without |= named.is_empty();
        self.named.extend(named);
    }

    /// The conditions that held for every call.
    pub fn conditions(&self) -> Vec<String> {
        let group = |name: &String| cedar::entity("Group", name);
        let mut conditions = vec![cedar::one_of(
            "principal",
            self.names.iter().map(|name| cedar::entity("User", name)),
        )];
        let mut shared = self.shared.clone().unwrap_or_default();
        if !self.named.is_empty() || shared.len() > UNNAMED_GROUPS {
            shared.retain(|name| self.named.contains(name));
        }
        conditions.extend(shared.iter().map(|name| format!("principal in {}", group(name))));
        if shared.is_empty() && !self.has_call_without {
            conditions.push(format!(
                "principal in [{}]",
                self.named.iter().map(group).collect::<Vec<_>>().join(", ")
            ));
        }
        conditions
    }
}
