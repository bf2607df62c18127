//! What is true of every request that the gateway can allow, beyond what the schema says.
//!
//! The solver looks only at requests that fit, so one false statement here would make a proof unsound. A missing one
//! costs only an example that cannot be confirmed.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::RequestEnv;

use crate::config;
use crate::core::error::Result;
use crate::core::history::amount::NumberType;
use crate::core::json::word;
use crate::core::limits::EXACT_INTEGER;
use crate::core::policy::rule::Rule;
use crate::policy::{ArgumentsRead, DeclaredArguments, Policy, Transport, Type};
use crate::review::cedar::{self, Condition, entity, member, one_of, string};

pub fn of_requests(action: &RequestEnv, old: &Policy, new: &Policy, declared: &DeclaredArguments) -> Result<Condition> {
    let mut rules = [old.own_rules(), new.own_rules()].concat();
    let matchers = [old, new]
        .into_iter()
        .flat_map(|policy| &policy.tallies)
        .flat_map(|tallies| tallies.matchers.values());
    rules.extend(matchers.map(|matcher| &**matcher));
    let mut facts = vec![
        one_of("context.transport", Transport::NAMES.map(string)),
        r#"datetime("0000-01-01") <= context.now && context.now <= datetime("9999-12-31T23:59:59.999Z")"#.to_owned(),
        implies("context has confirmed", "context.confirmed"),
    ];
    let method = |method| one_of(&format!("{method}.effect"), ["read", "write", "mixed"].map(string));
    if action.action().id().unescaped() == "call" {
        facts.push(format!(
            "if context has method then {} else true",
            method("context.method")
        ));
        facts.push(implies(
            "context has method",
            "!(context has confirmed || context has approval)",
        ));
        facts.extend(identity(&rules));
        facts.extend(server_facts(new));
        facts.extend(pins(new, declared));
    } else {
        facts.push(method("resource"));
    }
    facts.extend(history(action.action().id().unescaped() == "call", old, new));
    let read = declared
        .fields
        .iter()
        .filter(|(name, _)| rules.iter().any(|rule| ArgumentsRead::by(rule).includes(name)));
    facts.extend(read.map(|(name, field)| argument("context.args", name, &field.r#type)));

    let clauses: String = facts
        .iter()
        .map(|fact| format!("permit (principal, action, resource) when {{ {fact} }};\n"))
        .collect();
    Ok(cedar::all(
        &Rule::parse_file("shape", "the shape of requests", &clauses)?
            .iter()
            .map(cedar::applies)
            .collect::<Vec<_>>(),
    ))
}

fn is_on(server: &str) -> String {
    format!("resource.server == {}", entity("Server", server))
}

fn implies(premise: &str, conclusion: &str) -> String {
    format!("if {premise} then {conclusion} else true")
}

/// A tool's id is its server's name and its own, and that server is its one parent.
fn identity(rules: &[&Rule]) -> Vec<String> {
    let named = |r#type| {
        rules
            .iter()
            .flat_map(|rule| cedar::named(rule, r#type))
            .collect::<BTreeSet<_>>()
    };
    let is_name = |server: &str| config::check_name(server).is_ok();
    let mut facts = vec![
        r#"resource in resource.server && resource.name != """#.to_owned(),
        one_of("resource.effect", ["read", "write", "unknown"].map(string)),
        implies(r#"resource.effect == "read""#, "!resource.destructive"),
    ];
    for server in named("Server") {
        facts.push(implies(
            &format!("resource in {}", entity("Server", &server)),
            &if is_name(&server) {
                is_on(&server)
            } else {
                "false".to_owned()
            },
        ));
    }
    for id in named("Tool") {
        let parts = id.split_once('/').filter(|(server, _)| is_name(server));
        let is_it = parts.map_or("false".to_owned(), |(server, tool)| {
            format!("{} && resource.name == {}", is_on(server), string(tool))
        });
        facts.push(format!("(resource == {}) == ({is_it})", entity("Tool", &id)));
    }
    facts
}

/// What holds for each tally that both folders define alike. For any other, nothing is proven anyway.
fn history(is_call: bool, old: &Policy, new: &Policy) -> Vec<String> {
    let Some((old_tallies, tallies)) = old.tallies.as_ref().zip(new.tallies.as_ref()) else {
        return Vec::new();
    };
    let mut facts = Vec::new();
    for ((tally, matcher), (name, r#type)) in tallies.each().zip(&tallies.types) {
        let read = ArgumentsRead::by_tally(tally, matcher);
        let has_same_type = |argument: &String| old.declared.fields.get(argument) == new.declared.fields.get(argument);
        let arguments = old.declared.fields.keys().chain(new.declared.fields.keys());
        if old_tallies.definitions().get(name) != Some(tally)
            || !arguments.filter(|it| read.includes(it)).all(has_same_type)
        {
            continue;
        }
        let reading = member("context.history", name).1;
        let (before, after) = (format!("{reading}.before"), format!("{reading}.after"));
        let adds = match (
            tally.sum.as_ref().map(|argument| member("context.args", argument)),
            r#type,
        ) {
            (None, _) => format!("{after} == {before} + 1"),
            (Some((has, amount)), NumberType::Long) => {
                format!("{has} && 0 <= {amount} && {after} == {before} + {amount}")
            }
            // Cedar cannot add decimals, so only these bounds can be stated.
            (Some((has, amount)), NumberType::Decimal) => format!(
                r#"{has} && {amount}.greaterThanOrEqual(decimal("0.0")) && {after}.greaterThanOrEqual({before}) &&
                   {after}.greaterThanOrEqual({amount}) && ({after} == {before}) == ({amount} == decimal("0.0"))"#
            ),
        };
        facts.push(match r#type {
            NumberType::Long => format!("0 <= {before} && {after} < {EXACT_INTEGER}"),
            NumberType::Decimal => format!(r#"{before}.greaterThanOrEqual(decimal("0.0"))"#),
        });
        let when = if is_call { &tally.when } else { "false" };
        facts.push(format!("if ({when}\n) then {adds} else {after} == {before}"));
    }
    facts
}

/// What `servers.json` says.
fn server_facts(policy: &Policy) -> Vec<String> {
    let folder = &policy.folder;
    let scoped = folder
        .servers
        .iter()
        .filter(|(_, settings)| !settings.scopes.is_empty());
    let servers = one_of(
        "resource.server",
        scoped.clone().map(|(server, _)| entity("Server", server)),
    );
    let mut facts = vec![format!("{servers} || resource.server.scopes.isEmpty()")];
    for (server, settings) in scoped {
        let scopes: Vec<_> = settings.scopes.iter().map(|scope| string(scope)).collect();
        facts.push(implies(
            &is_on(server),
            &format!("resource.server.scopes == [{}]", scopes.join(", ")),
        ));
    }
    for (server, settings) in &folder.servers {
        let protocol_tools = folder.protocol_tools(server).each().map(|tool| tool.name());
        let stated: BTreeSet<_> = settings
            .effects
            .keys()
            .map(String::as_str)
            .chain(protocol_tools)
            .collect();
        let named = stated.iter().filter(|tool| **tool != "*");
        let listed = one_of("resource.name", named.map(|tool| string(tool)));
        for tool in stated {
            let is_it = if tool == "*" {
                format!("!({listed})")
            } else {
                one_of("resource.name", [string(tool)])
            };
            let effect = folder.stated_effect(server, tool).map(|effect| string(&word(&effect)));
            facts.push(implies(
                &format!("{} && {is_it}", is_on(server)),
                &one_of("resource.effect", effect),
            ));
        }
    }
    facts
}

/// On a pinned server, the guard leaves only the pinned definitions and the protocol tools, and no argument that they lack is ever read.
fn pins(policy: &Policy, declared: &DeclaredArguments) -> Vec<String> {
    let folder = &policy.folder;
    let pins = &folder.pins;
    let protocol_tools = |server: &str| folder.protocol_tools(server).each().map(|tool| tool.name());
    let mut pinned = one_of("resource.server", pins.keys().map(|server| entity("Server", server)));
    for server in pins.keys().filter(|server| protocol_tools(server).next().is_some()) {
        let unpinned = one_of("resource.name", protocol_tools(server).map(string));
        pinned = format!("{pinned} && !({} && {unpinned})", is_on(server));
    }
    let mut facts = vec![format!(r#"resource.pin == (if {pinned} then "match" else "none")"#)];
    for (server, tools) in pins {
        let names: BTreeSet<_> = tools.keys().map(String::as_str).chain(protocol_tools(server)).collect();
        facts.push(implies(
            &is_on(server),
            &one_of("resource.name", names.iter().map(|name| string(name))),
        ));
        let definitions = names.iter().filter_map(|name| folder.fixed_definition(server, name));
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for tool in definitions.filter(|tool| !tool.may_hide_hints()) {
            let known = policy.facts(server, tool);
            let lacks = |name: &&String| {
                tool.parameters
                    .as_ref()
                    .is_some_and(|parameters| !parameters.contains(name))
            };
            let absent = declared
                .fields
                .keys()
                .filter(lacks)
                .map(|name| format!("!({})", member("context.args", name).0));
            let hints = format!(
                "resource.effect == {} && resource.destructive == {}",
                string(&word(&known.effect)),
                known.destructive
            );
            for fact in absent.chain([hints]) {
                alike.entry(fact).or_default().push(string(&tool.name));
            }
        }
        for (fact, names) in alike {
            facts.push(implies(
                &format!("{} && {}", is_on(server), one_of("resource.name", names)),
                &fact,
            ));
        }
    }
    facts
}

/// What is left of an argument's values once the gateway has refused or normalised the rest.
fn argument(record: &str, name: &str, r#type: &Type) -> String {
    let (has, value) = member(record, name);
    let unlike = |value: &str, patterns: &[&str]| {
        patterns
            .iter()
            .map(|pattern| format!("!({value} like \"{pattern}\")"))
            .collect::<Vec<_>>()
            .join(" && ")
    };
    let holds = match r#type {
        Type::Path => unlike(
            &value,
            &[
                "..", "../*", "*/..", "*/../*", "./*", "*/.", "*/./*", "*//*", r"*\\*", r"*\0*",
            ],
        ),
        Type::Url => format!(
            r#"{value}.scheme != "" && 0 <= {value}.port && {value}.port <= 65535 && {} && {} &&
               ({value}.path like "/*" || {value}.path == "" && {value}.scheme != "http" && {value}.scheme != "https")"#,
            unlike(&format!("{value}.host"), &["", ".*", "*.", "*..*"]),
            unlike(&format!("{value}.path"), &["*/..", "*/../*", "*/.", "*/./*"]),
        ),
        Type::Paths => format!(r#"{value}.root like "*/""#),
        Type::Sql => format!(
            r#"!{value}.kinds.isEmpty() && ["select", "insert", "update", "delete", "other"].containsAll({value}.kinds)"#
        ),
        Type::Emails => format!("{value}.addresses.isEmpty() == {value}.domains.isEmpty()"),
        Type::Long => format!("-{EXACT_INTEGER} < {value} && {value} < {EXACT_INTEGER}"),
        Type::Record(fields) if !fields.is_empty() => {
            let facts = fields
                .iter()
                .map(|(name, field)| format!("({})", argument(&value, name, &field.r#type)));
            facts.collect::<Vec<_>>().join(" && ")
        }
        _ => "true".to_owned(),
    };
    implies(&has, &holds)
}
