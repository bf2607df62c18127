//! What is valid Cedar and still does not do what its author meant. A typo in a `forbid` is a silent hole.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Effect, Expr, Literal, Var};

use super::inventory::Inventory;
use super::{cedar, testing};
use crate::core::approval::approvers::APPROVERS_FILE;
use crate::core::files;
use crate::core::history::tallies::TALLIES_FILE;
use crate::core::policy::folder::{ARGS_FILE, SERVERS_FILE};
use crate::core::policy::rule::{Rule, path_from};
use crate::core::text::quoted;
use crate::policy::{ArgumentsRead, Policy, Transport, Type};
use crate::spelling::did_you_mean;
use crate::tool::Tool;

const ANNOTATIONS: [&str; 2] = ["id", "reason"];
/// Annotations that nobody takes for more than a note to the reader.
const NOTES: [&str; 8] = [
    "author",
    "comment",
    "description",
    "doc",
    "note",
    "owner",
    "ticket",
    "title",
];

/// One sentence or two for each name that matches nothing and each file that has no effect, with its place.
pub fn warnings(policy: &Policy, inventory: &Inventory) -> Vec<String> {
    let Some(folder) = &policy.folder.path else {
        return Vec::new();
    };
    let mut lint = Lint {
        policy,
        inventory,
        warnings: Vec::new(),
        unlisted: BTreeSet::new(),
        place: String::new(),
    };
    for rule in policy.own_rules() {
        lint.place = format!("{}:{}", folder.join(&rule.file).display(), rule.line);
        lint.rule(rule);
    }
    if let Some(tallies) = &policy.tallies {
        let read = tallies.read_by(policy.own_rules());
        for (name, matcher) in &tallies.matchers {
            lint.place = format!("{}: {name}", folder.join(TALLIES_FILE).display());
            lint.rule(matcher);
            if !read.contains(name) {
                lint.warn("no policy reads this tally, so it limits nothing.");
            }
        }
    }
    lint.place = folder.join(SERVERS_FILE).display().to_string();
    for (server, settings) in &policy.folder.servers {
        lint.server(server);
        for tool in settings.effects.keys().filter(|tool| *tool != "*") {
            lint.tool(std::slice::from_ref(server), tool);
        }
    }
    for (server, asked) in &inventory.protocol_tools {
        if let Some(warning) = policy.ignores(server, *asked) {
            lint.warn(format!("{warning}."));
        }
    }
    for server in policy.folder.pins.keys() {
        lint.place = folder.join(format!("pins/{server}.json")).display().to_string();
        lint.server(server);
    }
    for (_, path) in files::list(folder)
        .unwrap_or_default()
        .iter()
        .filter(|(name, _)| is_mistaken(name))
    {
        lint.place = path.display().to_string();
        lint.warn(format!(
            "it is not read. Only *.cedar, {ARGS_FILE}, {SERVERS_FILE}, {APPROVERS_FILE}, {TALLIES_FILE}, pins/ and *{} are.",
            testing::SUFFIX
        ));
    }
    lint.place = folder.join(APPROVERS_FILE).display().to_string();
    for (name, approver) in &policy.approvers.by_name {
        if approver.keys.is_empty() && approver.passkeys.is_empty() {
            lint.warn(format!(
                "`{name}` has no key and no passkey, and so can approve nothing."
            ));
        }
    }
    lint.place = folder.display().to_string();
    if !policy.own_rules().iter().any(|rule| rule.body.effect == Effect::Permit) {
        lint.warn("it has no permit, so everything is denied.");
    }
    for server in std::mem::take(&mut lint.unlisted) {
        lint.warn(format!(
            "the tools of `{server}` are not known, so their names are not checked. Run `metamcp refresh {server}`."
        ));
    }
    lint.warnings
}

/// Whether a file looks as if it were meant to be in force, and is not: `deny.cedar.txt`, `deny.ceder`, `server.json`.
fn is_mistaken(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_read = [ARGS_FILE, SERVERS_FILE, APPROVERS_FILE, TALLIES_FILE].contains(&name.as_str())
        || name.ends_with(".cedar")
        || name.ends_with(testing::SUFFIX);
    let is_near = name
        .rsplit_once('.')
        .is_some_and(|(_, extension)| strsim::osa_distance(extension, "cedar") == 1);
    !is_read
        && (is_near
            || name.contains(".cedar")
            || name.contains(".json")
            || name.contains(".toml")
            || name.starts_with("tallies")
            || name == "pin")
}

struct Lint<'a> {
    policy: &'a Policy,
    inventory: &'a Inventory,
    warnings: Vec<String>,
    /// Servers whose tools are named and not known.
    unlisted: BTreeSet<String>,
    place: String,
}

impl<'a> Lint<'a> {
    fn warn(&mut self, message: impl std::fmt::Display) {
        let warning = format!("{}: {message}", self.place);
        if !self
            .warnings
            .iter()
            .rev()
            .take_while(|earlier| earlier.starts_with(&self.place))
            .any(|earlier| *earlier == warning)
        {
            self.warnings.push(warning);
        }
    }

    fn require<'n>(&mut self, name: &str, known: impl Iterator<Item = &'n str> + Clone, otherwise: &str) {
        if !known.clone().any(|known| known == name) {
            self.warn(format!("`{name}` {otherwise}.{}", did_you_mean(name, known)));
        }
    }

    /// Cedar accepts any annotation and acts on none, so one that the gateway does not know only looks like a condition.
    fn annotations(&mut self, rule: &Rule) {
        for (name, _) in rule
            .policy
            .annotations()
            .filter(|(name, _)| !ANNOTATIONS.contains(name) && !NOTES.contains(name))
        {
            let near = did_you_mean(name, ANNOTATIONS);
            self.warn(format!(
                "`@{name}` has no effect on any decision. Only `@id` and `@reason` are read.{near}"
            ));
        }
    }

    fn rule(&mut self, rule: &Rule) {
        self.annotations(rule);
        let mut servers = cedar::named(rule, "Server");
        for server in &servers {
            self.server(server);
        }
        let mut tools = Vec::new();
        for id in cedar::named(rule, "Tool") {
            let Some((server, tool)) = id.split_once('/') else {
                self.warn(format!("`{id}` matches no tool. Write Tool::\"SERVER/TOOL\"."));
                continue;
            };
            self.server(server);
            self.tool(&[server.to_owned()], tool);
            tools.push(tool.to_owned());
            servers.push(server.to_owned());
        }
        let methods = cedar::named(rule, "Method");
        for method in &methods {
            self.require(
                method,
                self.inventory.methods.keys().map(String::as_str),
                "is not a known Method",
            );
        }
        let names_servers = !servers.is_empty();
        if !names_servers {
            servers.extend(self.inventory.servers.keys().cloned());
        }
        for (attribute, word) in rule.gather(comparisons) {
            let words: &[&str] = match attribute.as_str() {
                "resource.effect" => &["read", "write", "mixed", "unknown"],
                "context.method.effect" => &["read", "write", "mixed"],
                "resource.pin" => &["none", "match", "changed"],
                "context.transport" => &Transport::NAMES,
                "context.approval.groups" => {
                    let approvers = self.policy.approvers.by_name.values();
                    let groups = approvers.flat_map(|approver| &approver.groups).map(String::as_str);
                    self.require(&word, groups, &format!("is a group of nobody in {APPROVERS_FILE}"));
                    continue;
                }
                sql if sql.starts_with("context.args.") && self.is_sql_kinds(sql) => {
                    &["select", "insert", "update", "delete", "other"]
                }
                "resource.name" => {
                    self.tool(&servers, &word);
                    tools.push(word);
                    continue;
                }
                _ => continue,
            };
            self.require(
                &word,
                words.iter().copied(),
                &format!("is never {attribute}, which is one of {}", quoted(words)),
            );
        }
        for (of, name) in rule.gather(presence_tests) {
            let known: &[&str] = match of {
                "context" if name == "history" && self.policy.tallies.is_some() => continue,
                "principal" => &["scopes"],
                "resource" => &["name", "server", "effect", "destructive", "pin", "version"],
                _ => &[
                    "allowWrites",
                    "transport",
                    "now",
                    "args",
                    "method",
                    "sandbox",
                    "confirmed",
                    "approval",
                ],
            };
            self.require(&name, known.iter().copied(), &format!("is no attribute of any {of}"));
        }
        if names_servers {
            self.arguments(rule, &servers, &tools);
        }
    }

    /// Whether `attribute` is the `kinds` of an `Sql` argument.
    fn is_sql_kinds(&self, attribute: &str) -> bool {
        let path: Vec<_> = attribute.split('.').skip(2).collect();
        path.strip_suffix(&["kinds"])
            .and_then(|place| self.policy.declared.type_at(place))
            == Some(&Type::Sql)
    }

    fn server(&mut self, name: &str) {
        self.require(
            name,
            self.inventory.servers.keys().map(String::as_str),
            "is not a configured server",
        );
    }

    /// The tools of `server`, as pinned or else as last listed, and its protocol tools.
    fn tools(&self, server: &str) -> Option<Vec<&'a Tool>> {
        let pinned = self.policy.folder.pins.get(server).map(|pins| pins.values().collect());
        let own: Vec<_> = pinned.or_else(|| Some(self.inventory.listing(server)?.tools().iter().collect()))?;
        Some(self.policy.folder.protocol_tools(server).added_to(own))
    }

    /// The tools of all of `servers`, if all are known.
    fn all_tools(&self, servers: &[String]) -> Option<Vec<&'a Tool>> {
        Some(
            servers
                .iter()
                .map(|server| self.tools(server))
                .collect::<Option<Vec<_>>>()?
                .concat(),
        )
    }

    fn tool(&mut self, servers: &[String], name: &str) {
        if let Some(tools) = self.all_tools(servers) {
            let of = if let [only] = servers {
                format!(" of `{only}`")
            } else {
                String::new()
            };
            return self.require(
                name,
                tools.iter().map(|tool| tool.name.as_str()),
                &format!("is not a known tool{of}"),
            );
        }
        let unlisted = servers
            .iter()
            .filter(|server| self.inventory.servers.contains_key(*server) && self.tools(server).is_none());
        self.unlisted.extend(unlisted.cloned().collect::<Vec<_>>());
    }

    /// A `forbid` on `path` does not stop the tool that takes `paths`.
    fn arguments(&mut self, rule: &Rule, servers: &[String], named: &[String]) {
        let mut tools = self.all_tools(servers).unwrap_or_default();
        tools.retain(|tool| named.is_empty() || named.contains(&tool.name));
        let parameters = tools
            .iter()
            .map(|tool| tool.parameters.as_deref())
            .collect::<Option<Vec<_>>>();
        let Some(parameters) = parameters.filter(|lists| !lists.is_empty()) else {
            return;
        };
        for name in self
            .policy
            .declared
            .fields
            .keys()
            .filter(|name| ArgumentsRead::by(rule).includes(name))
        {
            let known = parameters
                .iter()
                .copied()
                .flatten()
                .map(String::as_str)
                .collect::<BTreeSet<_>>();
            self.require(
                name,
                known.iter().copied(),
                "is read here, and is a parameter of none of the tools that this policy names",
            );
        }
    }
}

/// What `has` asks of a variable, as in `context has method`.
fn presence_tests(expr: &Expr) -> Option<Vec<(&'static str, String)>> {
    let variables = [
        (Var::Principal, "principal"),
        (Var::Resource, "resource"),
        (Var::Context, "context"),
    ];
    let asked = |(root, name)| Some(vec![(name, path_from(root, expr)?.first()?.to_string())]);
    variables
        .into_iter()
        .filter(|_| matches!(expr, Expr::HasAttr { .. }))
        .find_map(asked)
}

/// The strings that an attribute is compared with, as in `resource.name == "a"` and `["a"].contains(resource.name)`.
fn comparisons(expr: &Expr) -> Option<Vec<(String, String)>> {
    let Expr::BinaryOp {
        op: BinaryOp::Eq | BinaryOp::NotEq | BinaryOp::Contains | BinaryOp::ContainsAll | BinaryOp::ContainsAny,
        left,
        right,
    } = expr
    else {
        return None;
    };
    let attribute = |expr| {
        let from = |root, name| Some([vec![name], path_from(root, expr)?].concat().join("."));
        from(Var::Resource, "resource").or_else(|| from(Var::Context, "context"))
    };
    let (attribute, other) = attribute(left)
        .zip(Some(right))
        .or_else(|| attribute(right).zip(Some(left)))?;
    let items = if let Expr::Set(items) = &**other {
        items.as_slice()
    } else {
        std::slice::from_ref(other)
    };
    let words = items.iter().filter_map(|item| match &**item {
        Expr::Literal(Literal::String(word)) => Some((attribute.clone(), word.to_string())),
        _ => None,
    });
    Some(words.collect())
}
