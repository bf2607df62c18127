//! Seeded property tests against plain Cedar.
//!
//! The oracle is Cedar's own authorizer on the whole policy set, with the request read by Cedar's own JSON parser. It shares
//! no code with the index, the slices or partial evaluation.

use std::collections::BTreeSet;

use cedar_policy::{AuthorizationError, Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request};
use fastrand::Rng;

use super::context::{Requester, Transport};
use super::facts::ServerFacts;
use super::folder::Folder;
use super::gate::request_json;
use super::load::Policy;
use super::visibility::Visibility;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::entities::{Effect, MethodFacts, Principal, SandboxFacts, Target};
use crate::core::policy::request::{EntitiesJson, RecordedRequest};
use crate::core::policy::slice::{Authorization, AuthorizationResult};
use crate::core::timestamp::Timestamp;
use crate::tool::Tool;

const SERVERS: [&str; 2] = ["a", "b"];
/// No policy names the last one.
const TOOLS: [&str; 3] = ["x", "y", "w"];
const ARGUMENTS: [&str; 3] = ["{}", r#"{"n":1}"#, r#"{"n":2}"#];
const TIMES: [&str; 2] = ["2025-01-01T00:00:00.000Z", "2027-01-01T00:00:00.000Z"];

/// Some of these fail to evaluate: always, only on a Method, or only without the argument.
const CONDITIONS: [&str; 28] = [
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
    r#"resource.name like "w*""#,
    r#"resource.effect == "read""#,
    "context.args has n",
    "context.args.n == 1",
    "context.args == {n: 2}",
    "context.allowWrites",
    "context has method",
    "context has sandbox",
    "context.sandbox.network",
    "context.sandbox.writes",
    r#"context.now < datetime("2026-01-01")"#,
    r#"context.transport == "http""#,
    "1 + 9223372036854775807 == 0",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

fn condition(random: &mut Rng, depth: usize) -> String {
    if depth == 0 || random.bool() {
        return pick(random, &CONDITIONS).to_owned();
    }
    let left = condition(random, depth - 1);
    let right = condition(random, depth - 1);
    match random.u8(..6) {
        0..3 => format!("({left} && {right})"),
        3 => format!("({left} || {right})"),
        4 => format!("!({left} && {right})"),
        _ => format!("(if {left} then {right} else {})", condition(random, depth - 1)),
    }
}

fn policy_text(random: &mut Rng) -> String {
    let effect = pick(random, &["permit", "permit", "forbid"]);
    let principal = pick(
        random,
        &[
            "",
            "",
            r#"== User::"ana""#,
            r#"in Group::"staff""#,
            r#"is User in Group::"other""#,
        ],
    );
    let action = pick(random, &["", r#"== Action::"call""#, r#"== Action::"run""#]);
    let resource = pick(
        random,
        &[
            "",
            "",
            r#"== Tool::"a/x""#,
            r#"in Server::"a""#,
            r#"== Method::"m""#,
            "is Tool",
        ],
    );
    let mut text = format!("{effect} (principal {principal}, action {action}, resource {resource})");
    for _ in 0..random.usize(..3) {
        text += &format!(
            " {} {{ {} }}",
            pick(random, &["when", "when", "unless"]),
            condition(random, 2)
        );
    }
    text + ";\n"
}

/// A few random policies, beside the built-in guards.
struct Case {
    text: String,
    policy: Policy,
    whole_set: PolicySet,
}

impl Case {
    fn new(random: &mut Rng) -> Self {
        Self::of((0..random.usize(1..5)).map(|_| policy_text(random)).collect())
    }

    fn of(text: String) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("p.cedar"), &text).unwrap();
        let policy = Policy::compile(Folder::read(Some(folder.path())).unwrap()).unwrap();
        Self {
            text,
            whole_set: policy.policy_set().unwrap(),
            policy,
        }
    }

    fn call(&self, server: &str, tool: &Tool, step_of: Option<&MethodFacts>) -> Target {
        self.policy
            .call_target(facts_of(server), &tool.name, self.policy.facts(server, tool), step_of)
    }

    #[expect(clippy::disallowed_methods, reason = "Cedar's own reader is the oracle")]
    fn plain_cedar(&self, request: &JsonBuf) -> Authorization {
        let part = |name| request.view().get(name).unwrap().text();
        let uid = |name| EntityUid::from_json(serde_json::from_str(part(name)).unwrap()).unwrap();
        let context = Context::from_json_str(part("context"), None).unwrap();
        let entities = Entities::from_json_str(part("entities"), None).unwrap();
        let request = Request::new(uid("principal"), uid("action"), uid("resource"), context, None).unwrap();
        let response = Authorizer::new().is_authorized(&request, &self.whole_set, &entities);
        let errors = response.diagnostics().errors();
        let failed: BTreeSet<&str> = errors
            .map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id().as_ref())
            .collect();
        let deciding: BTreeSet<&str> = response.diagnostics().reason().map(AsRef::as_ref).collect();
        let (result, reasons) = match response.decision() {
            _ if !failed.is_empty() => (AuthorizationResult::Error, failed),
            Decision::Allow => (AuthorizationResult::Allow, deciding),
            Decision::Deny => (AuthorizationResult::Deny, deciding),
        };
        Authorization {
            result,
            reasons: reasons.into_iter().map(str::to_owned).collect(),
        }
    }

    /// Whether plain Cedar allows `target` with any of the arguments, at any of the times.
    fn is_ever_allowed(&self, requester: &Requester, target: &Target) -> bool {
        let mut contexts = ARGUMENTS.into_iter().flat_map(|args| TIMES.map(|now| (args, now)));
        contexts.any(|(args, now)| self.plain_cedar(&request(requester, target, args, now)).is_allowed())
    }
}

fn facts_of(server: &str) -> ServerFacts<'_> {
    let sandbox = SandboxFacts {
        network: true,
        writes: false,
    };
    ServerFacts {
        name: server,
        sandbox: (server == "b").then_some(sandbox),
    }
}

fn requester(random: &mut Rng) -> Requester {
    let groups = random.bool().then(|| "staff".to_owned()).into_iter().collect();
    Requester {
        principal: Principal {
            name: pick(random, &["ana", "bob"]).to_owned(),
            groups,
            scopes: BTreeSet::new(),
        },
        allow_writes: random.bool(),
        transport: if random.bool() {
            Transport::Stdio
        } else {
            Transport::Http
        },
    }
}

fn tool(random: &mut Rng) -> Tool {
    let name = pick(random, &TOOLS);
    let definition = serde_json::json!({"name": name, "annotations": {"readOnlyHint": random.u8(..4) > 0}});
    Tool::new(JsonBuf::of(&definition).view()).unwrap()
}

fn method() -> MethodFacts {
    MethodFacts {
        name: "m".to_owned(),
        version: "1".to_owned(),
        effect: Effect::Read,
    }
}

fn request(requester: &Requester, target: &Target, args: &str, now: &str) -> JsonBuf {
    let context = requester.context(target, &Timestamp::parse(now).unwrap(), Json::parse(args).unwrap());
    request_json(&EntitiesJson::new(&requester.entities(target.clone())), context.view())
}

fn random_request(random: &mut Rng, case: &Case) -> JsonBuf {
    let target = match random.u8(..6) {
        0 => Target::Run(method()),
        1 => case.call(pick(random, &SERVERS), &tool(random), Some(&method())),
        _ => case.call(pick(random, &SERVERS), &tool(random), None),
    };
    request(
        &requester(random),
        &target,
        pick(random, &ARGUMENTS),
        pick(random, &TIMES),
    )
}

fn replay(case: &Case, request: &JsonBuf) -> Authorization {
    let recorded: RecordedRequest<'_> = request.view().to().unwrap();
    case.policy
        .compiled
        .replay(&recorded, &recorded.read_entities().unwrap())
        .unwrap()
}

#[test]
fn a_slice_decides_as_the_whole_set_does() {
    let mut random = Rng::with_seed(12);
    let mut results = BTreeSet::new();
    for _ in 0..150 {
        let case = Case::new(&mut random);
        for _ in 0..12 {
            let request = random_request(&mut random, &case);
            let expected = case.plain_cedar(&request);
            assert_eq!(replay(&case, &request), expected, "{}{}", case.text, request.text());
            results.insert(expected.result);
        }
    }
    assert_eq!(results.len(), 3, "some are allowed, some denied, and some fail");
}

#[test]
fn a_request_with_entities_that_the_gateway_would_not_write_is_decided_on_its_own_text() {
    let mut random = Rng::with_seed(13);
    let mut differences = 0;
    for _ in 0..100 {
        let case =
            Case::of(policy_text(&mut random) + "forbid (principal, action, resource) when { principal has extra };");
        let ours = random_request(&mut random, &case);
        let theirs = ours.text().replacen(r#""attrs":{"#, r#""attrs":{"extra":true,"#, 1);
        let theirs = Json::parse(&theirs).unwrap().to_buf();
        // The two have one cache key, and neither may get the other's answer.
        for request in [&ours, &theirs, &ours] {
            assert_eq!(
                replay(&case, request),
                case.plain_cedar(request),
                "{}{}",
                case.text,
                request.text()
            );
        }
        differences += usize::from(case.plain_cedar(&ours) != case.plain_cedar(&theirs));
    }
    assert!(differences > 20, "{differences}");
}

#[test]
fn partial_evaluation_never_rules_out_what_cedar_would_allow() {
    let mut random = Rng::with_seed(14);
    let mut allowed = 0;
    let mut hidden = 0;
    let mut certainly_denied = 0;
    for _ in 0..150 {
        let case = Case::new(&mut random);
        let Case { text, policy, .. } = &case;
        for _ in 0..4 {
            let requester = requester(&mut random);
            let server = pick(&mut random, &SERVERS);
            let tool = tool(&mut random);
            let is_shown = policy.visibility(&requester, facts_of(server), &tool) == Visibility::Shown;
            let denial = |definition| policy.certain_denial(&requester, facts_of(server), &tool.name, definition, None);
            if case.is_ever_allowed(&requester, &case.call(server, &tool, None)) {
                let about = format!("{text}{requester:?} {server}/{}", tool.name);
                assert!(is_shown, "{about}");
                assert!(policy.may_use(&requester, facts_of(server), None), "{about}");
                assert!(denial(Some(&tool)).is_none() && denial(None).is_none(), "{about}");
                allowed += 1;
            }
            hidden += usize::from(!is_shown);
            certainly_denied += usize::from(denial(Some(&tool)).is_some());
            if case.is_ever_allowed(&requester, &Target::Run(method())) {
                assert!(policy.may_run(&requester, &method()), "{text}{requester:?}");
            }
        }
    }
    assert!(
        allowed > 50 && hidden > 50 && certainly_denied > 50,
        "{allowed}, {hidden}, {certainly_denied}"
    );
}

#[test]
fn partial_evaluation_is_exact_where_no_policy_reads_the_arguments_or_the_time() {
    let mut random = Rng::with_seed(15);
    let mut answers = BTreeSet::new();
    for _ in 0..200 {
        let case = Case::new(&mut random);
        if case.text.contains("context.args") || case.text.contains("context.now") {
            continue;
        }
        for _ in 0..8 {
            let requester = requester(&mut random);
            let server = pick(&mut random, &SERVERS);
            let tool = tool(&mut random);
            let request = request(&requester, &case.call(server, &tool, None), "{}", TIMES[0]);
            let expected = case.plain_cedar(&request);
            let denial = case
                .policy
                .certain_denial(&requester, facts_of(server), &tool.name, Some(&tool), None);
            let denying = (expected.result == AuthorizationResult::Deny).then_some(expected.reasons);
            assert_eq!(
                denial.map(|denial| denial.policies),
                denying,
                "{}{}",
                case.text,
                request.text()
            );
            if expected.result != AuthorizationResult::Error {
                let is_shown = case.policy.visibility(&requester, facts_of(server), &tool) == Visibility::Shown;
                assert_eq!(is_shown, denying.is_none(), "{}{}", case.text, request.text());
                answers.insert(is_shown);
            }
        }
    }
    assert_eq!(answers.len(), 2);
}
