//! From the solver's model to a request that a person can read, which the gate itself has decided under both folders.

use std::collections::BTreeMap;

use cedar_policy::pst::Var;
use cedar_policy::{EvalResult, eval_expression};
use cedar_policy_symcc::Env;
use serde::Serialize;
use serde_json::{Map, Value, json};
use time::{Duration, UtcDateTime};

use super::questions::Question;
use crate::config;
use crate::core::history::amount::{Amount, Reading};
use crate::core::json::{JsonBuf, word};
use crate::core::policy::rule::path_from;
use crate::core::text::quoted;
use crate::core::timestamp::Timestamp;
use crate::policy::{DeclaredArguments, Policy, Type};
use crate::review::cases::{Case, SOMEONE};
use crate::review::inventory::Inventory;
use crate::review::{cedar, values};

const SOME_SERVER: &str = "some-server";

#[derive(Serialize)]
pub struct Witness {
    /// The request, in words.
    pub request: String,
    /// What each folder makes of it.
    pub old: String,
    pub new: String,
    /// The request as a test case, which OLD passes and NEW fails.
    pub case: Case,
}

impl Witness {
    /// `None` unless the gate allows the request under `new` and does not under `old`.
    pub fn confirm(
        model: &Env,
        question: &Question,
        old: &Policy,
        new: &Policy,
        declared: &DeclaredArguments,
    ) -> Option<Self> {
        let mut draft = draft(model)?;
        if let Some(name) = &question.unread {
            let refused = refused_value(&old.declared.fields.get(name)?.r#type);
            draft.get_mut("args")?.as_object_mut()?.insert(name.clone(), refused);
        }
        let attempt = |draft: &Value| Self::of(draft, old, new, declared);
        let mut witness = attempt(&draft).or_else(|| {
            mend_urls(&mut draft, declared);
            mend_sums(&mut draft, model, new);
            attempt(&draft)
        })?;
        // A solver fills in whatever does not matter at random. Each such part is made plain, if the rulings stay.
        for (pointer, plain) in plainer(&draft, declared, [old, new]) {
            let Some(simpler) = changed(&draft, &pointer, plain) else {
                continue;
            };
            if let Some(same) =
                attempt(&simpler).filter(|other| (&other.old, &other.new) == (&witness.old, &witness.new))
            {
                draft = simpler;
                witness = same;
            }
        }
        Some(witness)
    }

    fn of(draft: &Value, old: &Policy, new: &Policy, declared: &DeclaredArguments) -> Option<Self> {
        let mut case: Case = JsonBuf::of(draft).view().to().ok()?;
        let sent = values::as_sent(&Type::Record(declared.fields.clone()), case.args.as_ref()?.view());
        case.args = Some(sent).filter(|args| args.text() != "{}");
        let [old, new] = [old, new].map(|policy| {
            let mut case = case.clone();
            case.history.retain(|name, _| {
                policy
                    .tallies
                    .as_ref()
                    .is_some_and(|tallies| tallies.types.contains_key(name))
            });
            case.ask(policy, &Inventory::default(), None)
                .map(|explained| explained.result)
        });
        let old = old.ok().filter(|result| !result.allowed())?;
        let new = new.ok().filter(|result| result.allowed())?;
        let request = in_words(&case);
        let case = Case {
            name: "found by policy diff".to_owned(),
            expect: Some(old.ruling()),
            ..case
        };
        Some(Self {
            request,
            old: old.in_words(),
            new: new.in_words(),
            case,
        })
    }
}

/// The model as the JSON of a [`Case`], except that its arguments are as policy sees them.
fn draft(model: &Env) -> Option<Value> {
    fn plain(result: &EvalResult) -> Value {
        match result {
            EvalResult::Bool(value) => json!(value),
            EvalResult::Long(value) => json!(value),
            EvalResult::String(value) => json!(value),
            EvalResult::EntityUid(uid) => json!(uid.id().unescaped()),
            EvalResult::Set(items) => items.iter().map(plain).collect(),
            EvalResult::Record(_) | EvalResult::ExtensionValue(_) => Value::Null,
        }
    }
    let get = |text: &str| {
        Some(plain(
            &eval_expression(&model.request, &model.entities, &text.parse().ok()?).ok()?,
        ))
    };
    let is_call = get("action")? == "call";
    let of_tool = |text| get(text).filter(|_| is_call);
    let method = if is_call { "context.method" } else { "resource" };
    let millis = get(r#"context.now.durationSince(datetime("1970-01-01")).toMilliseconds()"#)?.as_i64()?;
    let groups = model
        .entities
        .ancestors(model.request.principal()?)
        .into_iter()
        .flatten();
    // The solver knows only that a server which no policy names is none of those that they do.
    let server = of_tool("resource.server").map(|name| match name.as_str().map(config::check_name) {
        Some(Ok(())) => name,
        _ => json!(SOME_SERVER),
    });
    let approved_by = get("context.approval.by").map(
        |by| json!({"by": by, "groups": get("context.approval.groups"), "presence": get("context.approval.presence")}),
    );
    let sandbox = get("context.sandbox.network")
        .map(|network| json!({"network": network, "writes": get("context.sandbox.writes")}));
    let history = readings(model)
        .into_iter()
        .map(|(name, reading)| (name, json!(reading.before)));
    Some(json!({
        "history": Map::from_iter(history),
        "confirmed": get("context has confirmed")?,
        "approvedBy": approved_by,
        "sandbox": sandbox,
        "principal": get("principal"),
        "groups": groups.map(|group| group.id().unescaped()).collect::<Vec<_>>(),
        "scopes": get("principal.scopes")?,
        "allowWrites": get("context.allowWrites")?,
        "transport": get("context.transport"),
        "now": Timestamp::new(UtcDateTime::UNIX_EPOCH.checked_add(Duration::milliseconds(millis))?),
        "server": server,
        "tool": of_tool("resource.name"),
        "effect": of_tool("resource.effect"),
        "destructive": of_tool("resource.destructive"),
        "method": get(method),
        "methodEffect": get(&format!("{method}.effect")),
        "methodVersion": get(&format!("{method}.version")),
        "args": model.request.context()?.to_json_value().ok()?.get("args")?,
    }))
}

/// The model's tallies, but for any that it has made negative.
fn readings(model: &Env) -> BTreeMap<String, Reading> {
    let context = model.request.context().and_then(|context| context.to_json_value().ok());
    let history = JsonBuf::of(&context.as_ref().and_then(|context| context.get("history")));
    let each = history.view().members().map(|member| JsonBuf::object([member]));
    each.filter_map(|one| Reading::all_of(one.view())).flatten().collect()
}

/// The solver cannot add decimals. So this takes its `after`, and works out the `before` that leads to it.
fn mend_sums(draft: &mut Value, model: &Env, policy: &Policy) {
    for (name, Reading { before, after }) in readings(model) {
        let argument = policy
            .tallies
            .as_ref()
            .and_then(|tallies| tallies.definitions().get(&name)?.sum.as_ref());
        let given = JsonBuf::of(&argument.and_then(|argument| draft.get("args")?.get(argument)));
        if let Some(amount) = Amount::from_cedar(given.view()).filter(|_| before != after)
            && let Some(before) = draft.get_mut("history").and_then(|history| history.get_mut(&name))
        {
            *before = json!(after.r#type.amount(after.total().saturating_sub(amount.total())));
        }
    }
}

/// Where a URL's part may be anything, a solver fills in characters that no URL has.
fn mend_urls(draft: &mut Value, declared: &DeclaredArguments) {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "./-_".contains(c);
    for (name, _) in declared.fields.iter().filter(|(_, field)| field.r#type == Type::Url) {
        let url = draft
            .get_mut("args")
            .and_then(|args| args.get_mut(name))
            .and_then(Value::as_object_mut);
        for (part, value) in url.into_iter().flatten() {
            *value = match (part.as_str(), value.as_str()) {
                ("scheme", Some(text)) if !text.chars().all(|c| c.is_ascii_lowercase()) => json!("http"),
                ("path", Some("")) => json!("/"),
                (_, Some(text)) => json!(text.replace(|c| !is_plain(c), "x")),
                (_, None) => continue,
            };
        }
    }
}

/// A value that a policy which reads the argument refuses.
fn refused_value(r#type: &Type) -> Value {
    match r#type {
        Type::Path => json!("../anywhere"),
        Type::Url => json!("https://user@example.com/"),
        Type::String | Type::Paths | Type::Emails | Type::Links | Type::Sql => json!(0),
        _ => json!("of another type"),
    }
}

/// The changes to try, in order: a JSON pointer, and a value for it or none.
fn plainer(draft: &Value, declared: &DeclaredArguments, policies: [&Policy; 2]) -> Vec<(String, Option<Value>)> {
    let mut changes = vec![
        ("/method".to_owned(), Some(json!("some.method"))),
        ("/server".to_owned(), Some(json!(SOME_SERVER))),
        ("/tool".to_owned(), Some(json!("some_tool"))),
        ("/effect".to_owned(), Some(json!("read"))),
        ("/methodEffect".to_owned(), Some(json!("read"))),
    ];
    let tallies = draft
        .get("history")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(Map::keys);
    changes.extend(
        tallies
            .flat_map(|name| [None, Some(json!(1))].map(|plain| (format!("/history/{name}"), plain)))
            .rev(),
    );
    changes.push(("/approvedBy".to_owned(), None));
    changes.push(("/approvedBy/by".to_owned(), Some(json!("some approver"))));
    changes.push(("/approvedBy/presence".to_owned(), None));
    for list in ["groups", "scopes", "approvedBy/groups"] {
        let length = draft
            .pointer(&format!("/{list}"))
            .and_then(Value::as_array)
            .map_or(0, Vec::len);
        changes.extend((0..length).rev().map(|index| (format!("/{list}/{index}"), None)));
    }
    let optional = [
        "method",
        "methodEffect",
        "methodVersion",
        "principal",
        "transport",
        "effect",
        "destructive",
        "allowWrites",
        "confirmed",
        "sandbox",
    ];
    changes.extend(optional.map(|key| (format!("/{key}"), None)));

    let is_time = |expr: &_| path_from(Var::Context, expr).is_some_and(|path| path == ["now"]);
    if policies
        .into_iter()
        .flat_map(Policy::own_rules)
        .any(|rule| cedar::mentions(rule, is_time))
    {
        let times = draft
            .get("now")
            .and_then(Value::as_str)
            .and_then(Timestamp::parse)
            .into_iter()
            .flat_map(|now| nearby_times(now.time()));
        changes.extend(times.map(|time| ("/now".to_owned(), Some(json!(Timestamp::new(time))))));
    } else {
        changes.push(("/now".to_owned(), None));
    }

    for (name, field) in &declared.fields {
        let pointer = format!("/args/{}", name.replace('~', "~0").replace('/', "~1"));
        let plain = match (&field.r#type, draft.pointer(&pointer)) {
            // `/srv/docs` alone reads as if only that folder were meant, where `/srv/docsX` shows the hole.
            (Type::Path, Some(Value::String(path))) if !path.starts_with("..") => {
                vec![("", json!(format!("{path}X"))), ("", json!("/some/path"))]
            }
            (Type::Url, _) => vec![
                ("/host", json!("example.com")),
                ("/path", json!("/")),
                ("/scheme", json!("https")),
                ("/port", json!(443)),
            ],
            (Type::Long, _) => vec![("", json!(1))],
            _ => Vec::new(),
        };
        changes.push((pointer.clone(), None));
        changes.extend(
            plain
                .into_iter()
                .map(|(part, value)| (format!("{pointer}{part}"), Some(value))),
        );
    }
    changes
}

/// The same day of the week and time of day, close to today; then that on the hour.
fn nearby_times(time: UtcDateTime) -> impl Iterator<Item = UtcDateTime> {
    let near = time.checked_add(Duration::weeks((UtcDateTime::now() - time).whole_weeks()));
    near.into_iter().flat_map(|near| [near, near.truncate_to_hour()])
}

/// `draft` with the value at `pointer` replaced or removed. `None` if it has none there.
fn changed(draft: &Value, pointer: &str, value: Option<Value>) -> Option<Value> {
    let mut draft = draft.clone();
    *draft.pointer_mut(pointer).filter(|old| !old.is_null())? = value.unwrap_or(Value::Null);
    match draft.pointer_mut(pointer.rsplit_once('/')?.0)? {
        Value::Array(items) => items.retain(|item| !item.is_null()),
        Value::Object(members) => members.retain(|_, member| !member.is_null()),
        _ => {}
    }
    Some(draft)
}

fn in_words(case: &Case) -> String {
    let mut words = case
        .principal
        .as_ref()
        .map_or(SOMEONE.to_owned(), |name| format!("`{name}`"));
    if !case.groups.is_empty() {
        words.push_str(&format!(" in {}", quoted(&case.groups)));
    }
    if !case.scopes.is_empty() {
        words.push_str(&format!(" who holds {}", quoted(&case.scopes)));
    }
    let effect = |effect: Option<_>| {
        effect
            .map(|effect| format!(" (effect: {})", word(&effect)))
            .unwrap_or_default()
    };
    let method = case
        .method
        .as_ref()
        .map(|name| format!("the Method `{name}`{}", effect(case.method_effect)));
    match case.server.as_ref().zip(case.tool.as_ref()) {
        Some((server, tool)) => {
            words += &format!(" calls `{server}/{tool}`{}", effect(case.effect));
            words.extend(method.map(|method| format!(" as a step of {method}")));
        }
        None => words.extend(method.map(|method| format!(" runs {method}"))),
    }
    words.extend(case.args.as_ref().map(|args| format!(" with {}", args.text())));
    words.extend(case.transport.as_ref().map(|transport| format!(", over {transport}")));
    words.extend(case.now.as_ref().map(|now| format!(", at {now}")));
    words.extend(
        case.history
            .iter()
            .map(|(name, before)| format!(", when `{name}` stands at {}", before.text())),
    );
    words.extend(case.sandbox.map(|sandbox| format!(", in a sandbox with {sandbox}")));
    if case.confirmed {
        words.push_str(", confirmed");
    }
    words.extend(
        case.approved_by
            .as_ref()
            .map(|approval| format!(", with the approval {}", approval.text())),
    );
    if case.allow_writes {
        words.push_str(", under --allow-writes");
    }
    words
}
