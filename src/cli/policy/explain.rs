//! `metamcp policy explain`.

use serde_json::json;

use crate::cli::flags::Context;
use crate::core::error::{Error, Result};
use crate::core::history::amount::Reading;
use crate::core::json::{Json, JsonBuf, word};
use crate::core::output::{self, Answer};
use crate::core::policy::request::RecordedRequest;
use crate::core::text::printable;
use crate::json::json_line;
use crate::ledger::{HistoryFollower, store_of};
use crate::policy::{Policy, Transport};
use crate::review::{Case, Explained, Inventory};

#[derive(clap::Args)]
#[command(
    override_usage = "metamcp policy explain SERVER TOOL [JSON]\n       metamcp policy explain --method NAME [JSON]"
)]
pub struct Explain {
    /// The server and the tool, then the arguments as a JSON object
    #[arg(value_name = "REQUEST", num_args = 0..=3)]
    words: Vec<String>,
    /// The Method that is run or, beside a tool, that the call is a step of
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// What the tool's hints or the Method's manifest say [default: as last listed]
    #[arg(long, value_parser = ["read", "write", "mixed", "unknown"])]
    effect: Option<String>,
    /// When it is asked, as an RFC 3339 time [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
    /// How it arrives
    #[arg(long, value_parser = ["stdio", "http", "cli"], default_value = "stdio")]
    transport: String,
    /// As if the caller's user had confirmed it
    #[arg(long)]
    confirmed: bool,
    /// As if this enrolled approver had approved it
    #[arg(long, value_name = "NAME")]
    approved_by: Option<String>,
}

impl Explain {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = context.places()?;
        let policy = Policy::load(places.policies.present())?;
        let inventory = Inventory::read(&places)?;
        let case = self.case(context)?;
        let mut ledger = HistoryFollower::new(store_of(&places));
        if policy.tallies.is_some() {
            ledger.catch_up()?;
        }
        let Explained { result, definition } = case.ask(&policy, &inventory, Some(ledger.history()))?;
        if let Some(server) = case
            .server
            .as_ref()
            .filter(|server| !inventory.servers.contains_key(*server))
        {
            output::remark(&format!("warning: `{server}` is not a configured server"));
        }

        let request = result.request.as_ref().map(JsonBuf::view);
        let seen = request.and_then(|request| request.follow(&["context", "args"]));
        let given = case.args.iter().flat_map(|args| args.view().members());
        let unread = given
            .filter(|(name, value)| value.present().is_some() && seen.is_some_and(|seen| seen.get(name).is_none()));
        let unread: Vec<_> = unread.map(|(name, _)| name).collect();
        let answer = Answer::of(result.allowed());
        if context.flags.json {
            let needs = result.needs.as_ref().map(JsonBuf::of);
            let report = json!({"decision": result.ruling(), "by": result.by, "error": result.refusal, "definition": definition, "unread": unread});
            return answer.saying(&json_line(
                &JsonBuf::of(&report)
                    .view()
                    .with("needs", needs.as_ref().map(JsonBuf::view))
                    .view()
                    .with("args", seen)
                    .view()
                    .with("request", request),
            ));
        }

        let mut lines = vec![format!("It is {}.", result.in_words())];
        let rules = result.by.iter().filter_map(|name| policy.rules.get(name));
        lines.extend(rules.map(|rule| format!("policy:    {} ({}:{})", rule.name, rule.file, rule.line)));
        lines.extend(
            result
                .refusal
                .iter()
                .map(|refusal| format!("message:   {}", refusal.message())),
        );
        if let Some(entities) = request.and_then(|request| request.to::<RecordedRequest<'_>>().ok()?.read_entities()) {
            let who = &entities.principal;
            lines.push(format!(
                "caller:    {}, groups {}, scopes {}",
                who.name,
                json_line(&who.groups),
                json_line(&who.scopes)
            ));
            lines.extend(entities.target.tool().map(|tool| {
                let effect = word(&tool.facts.effect);
                let pin = word(&tool.facts.pin);
                format!(
                    "tool:      effect {effect}, destructive {}, pin {pin} (definition: {definition})",
                    tool.facts.destructive
                )
            }));
            let sandbox = entities.target.tool().and_then(|tool| tool.sandbox);
            lines.extend(sandbox.map(|sandbox| format!("sandbox:   with {sandbox}")));
            lines.extend(
                entities
                    .target
                    .method()
                    .map(|method| format!("Method:    effect {}, version {}", word(&method.effect), method.version)),
            );
        }
        lines.extend(seen.map(|seen| format!("arguments: {seen}")));
        let history = request.and_then(|request| Reading::all_of(request.follow(&["context", "history"])?));
        for (name, Reading { before, after }) in history.into_iter().flatten() {
            lines.push(format!(
                "tally:     {name} is {} before this call, and {} after it",
                before.plain(),
                after.plain()
            ));
        }
        if !unread.is_empty() {
            lines.push(format!("not read:  {}", unread.join(", ")));
        }
        answer.saying(&lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))
    }

    fn case(self, context: &Context) -> Result<Case> {
        let (server, tool, args) = match (self.words.as_slice(), &self.method) {
            ([server, tool, args @ ..], _) => (Some(server.clone()), Some(tool.clone()), args.first()),
            (args, Some(_)) => (None, None, args.first()),
            (_, None) => {
                return Err(Error::new("no request is given").help("name a server and a tool, or give --method"));
            }
        };
        let args = args
            .map(|text| Json::parse(text).map(Json::compact))
            .transpose()
            .map_err(|invalid| {
                Error::new(format!("the arguments are {invalid}"))
                    .help(r#"quote them for the shell, as in '{"path": "a.md"}'"#)
            })?;
        let requester = context.requester(Transport::Cli)?;
        Ok(Case {
            principal: Some(requester.principal.name),
            groups: requester.principal.groups,
            scopes: requester.principal.scopes,
            allow_writes: requester.allow_writes,
            transport: Some(self.transport),
            effect: JsonBuf::of(&self.effect).view().to()?,
            now: self.now,
            method: self.method,
            server,
            tool,
            args,
            confirmed: self.confirmed,
            approved_by: self.approved_by.as_ref().map(JsonBuf::of),
            ..Case::default()
        })
    }
}
