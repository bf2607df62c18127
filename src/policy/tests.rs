//! Seeded property tests: leaving policies out must never change what Cedar says on the whole set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use cedar_policy::PolicySet;
use fastrand::Rng;

use super::folder::Folder;
use super::load::Policy;
use super::partial::Visibility;
use super::request::{self, Cast, Effect, MethodFacts, Pin, Principal, Requester, Target, ToolFacts};
use super::rules::{Rules, Stage};
use super::{DeclaredArguments, cedar_json};
use crate::json::Json;
use crate::tool::Tool;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).copied().unwrap_or_default()
}

/// Some of these fail to evaluate: always, only on a Method, or only without the argument.
fn condition(random: &mut Rng, depth: usize) -> String {
    if depth > 0 && random.bool() {
        let (left, right) = (condition(random, depth - 1), condition(random, depth - 1));
        return format!("({left} {} {right})", pick(random, &["&&", "&&", "||"]));
    }
    let simple = [
        r#"principal == User::"ana""#,
        r#"User::"bob" == principal"#,
        r#"principal in Group::"staff""#,
        r#"principal in [Group::"staff", User::"bob"]"#,
        r#"principal in "staff""#,
        r#"resource == Tool::"a/x""#,
        r#"resource in Server::"b""#,
        r#"resource == Method::"m""#,
        r#"[Tool::"a/y", Tool::"b/x"].contains(resource)"#,
        r#"resource.name == "x""#,
        r#"["y", "z"].contains(resource.name)"#,
        r#"[].contains(resource.name)"#,
        r#"(resource has name) == "x""#,
        r#"resource.server == Server::"a""#,
        r#"!(resource.name == "x")"#,
        r#"resource.effect == "read""#,
        r#"context.args has n"#,
        r#"context.args.n == 1"#,
        r#"context.allowWrites"#,
        r#"1 + 9223372036854775807 == 0"#,
    ];
    pick(random, &simple).to_owned()
}

fn policy(random: &mut Rng) -> String {
    let effect = pick(random, &["permit", "permit", "forbid"]);
    let principal =
        pick(random, &["", "", r#"== User::"ana""#, r#"in Group::"staff""#, r#"is User in Group::"other""#]);
    let action = pick(random, &["", r#"== Action::"call""#, r#"== Action::"run""#]);
    let resource = pick(random, &["", "", r#"== Tool::"a/x""#, r#"in Server::"a""#, r#"== Method::"m""#, "is Tool"]);
    let mut text = format!("{effect} (principal {principal}, action {action}, resource {resource})");
    for _ in 0..random.usize(..3) {
        text += &format!(" {} {{ {} }}", pick(random, &["when", "when", "unless"]), condition(random, 2));
    }
    text + ";\n"
}

#[test]
fn the_policies_that_are_found_decide_as_the_whole_set_does() {
    let (mut random, scopes) = (Rng::with_seed(12), BTreeSet::new());
    let method = MethodFacts { name: "m".to_owned(), version: "1".to_owned(), effect: Effect::Read };
    let mut verdicts = BTreeSet::new();
    for _ in 0..250 {
        let text: String = (0..random.usize(1..5)).map(|_| policy(&mut random)).collect();
        let rules = Rules::compile(&BTreeMap::from([("p.cedar".to_owned(), text.clone())]), None).unwrap();
        let whole = PolicySet::from_policies(rules.by_name.values().map(|rule| rule.policy.clone())).unwrap();
        let policy = Policy {
            folder: Folder::default(),
            rules,
            declared: DeclaredArguments::default(),
            partial: OnceLock::new(),
        };
        for _ in 0..12 {
            let groups = random.bool().then(|| "staff".to_owned()).into_iter().collect();
            let principal =
                Principal { name: pick(&mut random, &["ana", "bob"]).to_owned(), groups, scopes: scopes.clone() };
            let requester = Requester { principal, allow_writes: random.bool(), transport: "stdio" };
            let (server, tool) = (pick(&mut random, &["a", "b"]), pick(&mut random, &["x", "y", "w"]));
            let facts = ToolFacts { effect: Effect::Read, destructive: false, pin: Pin::None };
            let call = Target::Call { server, scopes: &scopes, tool, facts, step_of: None };
            let target = if random.u8(..4) == 0 { Target::Run(&method) } else { call };
            let args = Json::parse(pick(&mut random, &["{}", r#"{"n":1}"#])).unwrap();
            let (cast, context) = (
                Cast::new(&requester.principal, target),
                request::context(&requester, target, "2026-01-01T00:00:00.000Z", args),
            );
            let request = cast.with(context.view());

            let plain = Stage::new(&request)
                .unwrap()
                .decide(&whole, cedar_json::context(context.view(), true).unwrap())
                .unwrap();
            assert_eq!(policy.rules.decide(&request).unwrap(), plain, "{text}{}", request.to_json().text());
            verdicts.insert((plain.allowed, plain.failed));
            if plain.allowed && matches!(target, Target::Call { .. }) {
                let definition = format!(r#"{{"name": "{tool}", "annotations": {{"readOnlyHint": true}}}}"#);
                let tool = Tool::new(Json::parse(&definition).unwrap()).unwrap();
                assert_eq!(
                    policy.visibility(&requester, server, &tool),
                    Visibility::Shown,
                    "{text}{}",
                    request.to_json().text()
                );
                assert!(policy.may_use(&requester, server, None), "{text}{}", request.to_json().text());
            } else if plain.allowed {
                assert!(policy.may_run(&requester, &method), "{text}{}", request.to_json().text());
            }
        }
    }
    assert_eq!(verdicts.len(), 3, "some are allowed, some denied, and some fail");
}
