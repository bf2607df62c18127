//! A least-privilege policy, drawn from the calls that a ledger shows were allowed. A person must still review it.
//!
//! Every name and value comes from a caller or a child, so each is written only through [`cedar::string`].

mod bound;
mod callers;
mod consent;
mod patterns;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::bound::Bound;
use self::callers::Callers;
use self::consent::ConsentSeen;
use super::history::{self, PastRequest, Range};
use super::{cedar, starter};
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::error::{Error, Result};
use crate::core::history::tallies::TALLIES_FILE;
use crate::core::policy::folder::{ARGS_FILE, SERVERS_FILE};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::{files, text};
use crate::ledger::Store;
use crate::policy::{Folder, Ruling, Type, fold_case};

#[derive(Default)]
pub struct Suggestion {
    pub calls: u64,
    /// By entity type and id.
    uses: BTreeMap<(&'static str, String), Use>,
    /// The type that each recorded argument had; `None` if it had several.
    types: BTreeMap<String, Option<Type>>,
    has_had_tallies: bool,
    /// For each server, the keys that turn on those of its protocol tools that were called.
    turned_on: BTreeMap<String, BTreeMap<&'static str, bool>>,
}

/// How one tool or Method was used.
#[derive(Default)]
struct Use {
    calls: u64,
    callers: Callers,
    direct: bool,
    /// The Methods that it was a step of.
    methods: BTreeSet<String>,
    /// The values of each argument that policy read, and how many calls had it.
    arguments: BTreeMap<String, (Bound, u64)>,
    /// For each argument, case folded, how many calls had it and policy did not read it: nothing is known of those values.
    unread: BTreeMap<String, u64>,
    /// Some call had more arguments than its record names.
    overflowed: bool,
    consent: ConsentSeen,
}

impl Suggestion {
    pub fn draw(ledger: &dyn Store, range: &Range) -> Result<Self> {
        let mut suggestion = Self::default();
        let with_earlier = false;
        history::each_request(ledger, range, with_earlier, |past| {
            if past.ruling == Ruling::Allow {
                suggestion.add(past);
            }
            Ok(())
        })?;
        if suggestion.calls == 0 {
            let error = Error::new(format!("{ledger} has no allowed call to draw from"));
            return Err(error.help("use the gateway for a while, or widen --since and --until"));
        }
        Ok(suggestion)
    }

    fn add(&mut self, past: &PastRequest<'_>) {
        let method = past.entities.target.method().map(|method| method.name.clone());
        let (key, step_of) = match past.entities.target.tool() {
            Some(_) => (("Tool", past.subject()), method),
            None => (("Method", method.unwrap_or_default()), None),
        };
        if let Some(tool) = past.entities.target.tool().filter(|_| past.decision.protocol_tool) {
            let keys = self.turned_on.entry(tool.server.clone()).or_default();
            keys.extend(ProtocolTool::named(&tool.name).map(|tool| (tool.key(), true)));
        }
        let used = self.uses.entry(key).or_default();
        self.calls += 1;
        used.calls += 1;
        used.callers.add(past);
        self.has_had_tallies |= past.snapshot.sources.contains_key(TALLIES_FILE);
        used.direct |= step_of.is_none();
        used.methods.extend(step_of);
        used.consent.add(&past.consent, &past.entities.principal.name);
        match past.unread() {
            Some(names) => names.for_each(|name| *used.unread.entry(fold_case(name)).or_default() += 1),
            None => used.overflowed = true,
        }
        for (name, value) in past.seen.members() {
            let Some(r#type) = past.declared.fields.get(&*name).map(|field| &field.r#type) else {
                continue;
            };
            self.types
                .entry(name.to_string())
                .or_insert_with(|| Some(r#type.clone()))
                .take_if(|known| known != r#type);
            let (bound, calls) = used.arguments.entry(name.to_string()).or_default();
            bound.widen(r#type, &name, value, past);
            *calls += 1;
        }
    }

    pub fn permits(&self) -> usize {
        self.uses.len()
    }

    /// The policies. Conditions on arguments are valid only beside their types, so without `typed` they are comments.
    pub fn cedar(&self, typed: bool) -> String {
        let mut out = format!(
            "// Drawn from {} in the ledger. Review it: the past is not a rule.\n",
            text::count(self.calls, "allowed call")
        );
        if !typed && self.uses.values().any(|used| self.conditions(used).next().is_some()) {
            out += "// Conditions on arguments are commented out. `--out DIR` writes a folder in which they are in force.\n";
        }
        if self.has_had_tallies {
            out +=
                "// The policies that read tallies are NOT kept. Copy them, and tallies.toml, to keep those limits.\n";
        }
        for ((r#type, id), used) in &self.uses {
            let action = if *r#type == "Tool" { "call" } else { "run" };
            let name = cedar::string(&format!("{action}:{id}"));
            let resource = cedar::entity(r#type, id);
            out += &format!("\n// {}.\n", text::count(used.calls, action));
            out += &self.warnings(used, action);
            out.extend(used.consent.warning());
            out += &format!("@id({name})\n");
            out += &format!("permit (principal, action == Action::\"{action}\", resource == {resource})\n");
            out.extend(
                used.callers
                    .conditions()
                    .iter()
                    .map(|condition| format!("when {{ {condition} }}\n")),
            );
            if *r#type == "Tool" {
                let methods = cedar::one_of(
                    "context.method",
                    used.methods.iter().map(|name| cedar::entity("Method", name)),
                );
                out += &match (used.direct, used.methods.is_empty()) {
                    (true, true) => "unless { context has method }\n".to_owned(),
                    (true, false) => format!("when {{ !(context has method) || {methods} }}\n"),
                    (false, _) => format!("when {{ context has method && {methods} }}\n"),
                };
            }
            out.extend(
                used.consent
                    .conditions()
                    .map(|condition| format!("when {{ {condition} }}\n")),
            );
            for (.., condition) in self.conditions(used) {
                out += &format!("{}when {{ {condition} }}\n", if typed { "" } else { "// " });
            }
            if out.lines().next_back().is_some_and(|line| !line.starts_with("//")) {
                out.pop();
            }
            out += ";\n";
        }
        out
    }

    /// Comments on where the permit for `used` may be wider, or narrower, than its calls.
    fn warnings(&self, used: &Use, action: &str) -> String {
        let mut out = String::new();
        let bounded: BTreeSet<_> = self.conditions(used).map(|(name, ..)| name).collect();
        for (name, (bound, _)) in &used.arguments {
            let shown = cedar::string(name);
            if !bounded.contains(name.as_str()) {
                out += &format!("// Policy has read {shown}, and this permit does NOT limit it.\n");
                continue;
            }
            let open: Vec<_> = self
                .types
                .get(name)
                .into_iter()
                .flatten()
                .flat_map(|it| bound.open_parts(it))
                .collect();
            if !open.is_empty() {
                out += &format!("// This permit does NOT limit the {} of {shown}.\n", text::quoted(open));
            }
            if let Some(calls) = used.unread.get(&fold_case(name)) {
                let calls = text::count(*calls, action);
                out += &format!("// The ledger lacks the {shown} of {calls}, which this permit might deny.\n");
            }
        }
        out
    }

    /// The name, the type and the condition of each argument whose values have something in common.
    fn conditions<'a>(&'a self, used: &'a Use) -> impl Iterator<Item = (&'a str, &'static str, String)> {
        let known = used.arguments.iter().filter(|_| !used.overflowed);
        known.filter_map(|(name, (bound, calls))| {
            let (has, value) = cedar::member("context.args", name);
            let (r#type, holds) = bound.condition(self.types.get(name)?.as_ref()?, &value)?;
            let condition = if calls + used.unread.get(&fold_case(name)).unwrap_or(&0) >= used.calls {
                format!("{has} && {holds}")
            } else {
                format!("if {has} then {holds} else true")
            };
            Some((name.as_str(), r#type, condition))
        })
    }

    /// Writes a whole policy folder, which keeps the scopes, effects, pins and approvers of `current`.
    pub fn write(&self, out: &Path, current: &Folder) -> Result<()> {
        let mut contents = vec![("suggested.cedar".to_owned(), self.cedar(true))];
        let types = self.uses.values().flat_map(|used| self.conditions(used));
        let fields: BTreeSet<_> = types
            .map(|(name, r#type, _)| format!("  {}?: {type},\n", cedar::string(name)))
            .collect();
        if !fields.is_empty() {
            contents.push((
                ARGS_FILE.to_owned(),
                format!("type Args = {{\n{}}};\n", String::from_iter(fields)),
            ));
        }
        if let Some(approvers) = current.snapshot.sources.get(APPROVERS_FILE) {
            contents.push((APPROVERS_FILE.to_owned(), approvers.clone()));
        }
        if let Some(folder) = &current.path {
            for name in current.snapshot.data.keys() {
                contents.push((name.clone(), files::read_text(&folder.join(name))?));
            }
        }
        if !self.turned_on.is_empty() && !current.snapshot.data.contains_key(SERVERS_FILE) {
            contents.push((
                SERVERS_FILE.to_owned(),
                format!("{:#}\n", serde_json::json!(self.turned_on)),
            ));
        }
        starter::create(out, &contents)
    }
}
