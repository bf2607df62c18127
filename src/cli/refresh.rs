//! `metamcp refresh`.

use futures_util::StreamExt;
use serde_json::json;

use super::flags::Context;
use super::{gateway_tools, runtime};
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::output::{self, Answer};
use crate::core::record::GatewayTool;
use crate::core::text::{count, printable};
use crate::gateway::{Caller, Gateway};
use crate::json::json_line;
use crate::limits::STARTS_AT_ONCE;
use crate::setup;

#[derive(clap::Args)]
#[command(override_usage = "metamcp refresh [OPTIONS] <SERVER>...\n       metamcp refresh [OPTIONS] --all")]
pub struct Refresh {
    /// The servers to start
    #[arg(value_name = "SERVER", required_unless_present = "all", conflicts_with = "all")]
    servers: Vec<String>,
    /// Every configured server
    #[arg(long)]
    all: bool,
}

impl Refresh {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let replies: Vec<_> = runtime::with_gateway(context, async |gateway, caller| {
            let names = if self.all {
                // Such a server takes only a token from a caller who has signed in.
                let state = gateway.state();
                let listable = state.servers.active.values().filter(|it| it.token_exchange().is_none());
                listable.map(|server| server.name.clone()).collect()
            } else {
                self.servers
            };
            let refreshes = names.into_iter().map(async |name| {
                let arguments = JsonBuf::of(&json!({"server": name, "refresh": true, "kind": "server"}));
                let reply = gateway.answer(GatewayTool::Discover, Ok(arguments), caller).await;
                let unannotated = if reply.refusal().is_none() {
                    gateway.unguarded(&name, caller)
                } else {
                    Vec::new()
                };
                (name, reply, unannotated)
            });
            let replies: Vec<_> = futures_util::stream::iter(refreshes)
                .buffered(STARTS_AT_ONCE)
                .collect()
                .await;
            let listed = replies.iter().filter(|(_, reply, _)| reply.refusal().is_none());
            finish_embedding(gateway, listed.map(|(name, ..)| name.as_str()), caller).await;
            Ok(replies)
        })?;
        let mut rows = Vec::new();
        let mut lines = Vec::new();
        let places = context.places()?;
        for (name, reply, unannotated) in &replies {
            if let Some(warning) = setup::unannotated_warning(&places, name, unannotated) {
                output::remark(&context.masker.text(&printable(&format!("warning: {warning}"))));
            }
            let tools = reply
                .facts()
                .and_then(|found| found.follow(&["servers", "0", "toolCount"]))
                .and_then(Json::as_u64)
                .unwrap_or(0);
            rows.push(match reply.refusal() {
                Some(refusal) => json!({"name": name, "error": refusal}),
                None if unannotated.is_empty() => json!({"name": name, "toolCount": tools}),
                None => json!({"name": name, "toolCount": tools, "unannotated": unannotated}),
            });
            let listed = format!("{} that policy lets you see", count(tools, "tool"));
            lines.push(format!(
                "{name}: {}",
                reply.refusal().map_or(listed, ToString::to_string)
            ));
        }
        let failures: Vec<_> = replies
            .iter()
            .filter_map(|(_, reply, _)| reply.refusal().map(gateway_tools::as_error))
            .collect();
        let answer = Answer::of(failures.is_empty()).saying(&if context.flags.json {
            json_line(&json!({"servers": rows}))
        } else {
            lines.join("\n")
        })?;
        if failures.iter().all(|failure| failure.exit_status == ExitStatus::No) {
            Ok(answer)
        } else {
            Err(Error::new(format!(
                "{} could not be listed",
                count(failures.len(), "server")
            )))
        }
    }
}

/// Each refresh has begun to embed its server's new tools, and that would end with this process.
async fn finish_embedding(gateway: &Gateway, servers: impl Iterator<Item = &str>, caller: &Caller) {
    let embeddings: Vec<_> = servers.filter_map(|name| gateway.embedding(name, caller)).collect();
    if embeddings.is_empty() {
        return;
    }
    output::remark("Embedding new tools for search by meaning.");
    let all = futures_util::future::try_join_all(embeddings);
    if let Some(Err(error)) = caller.cancel.run_until_cancelled(all).await {
        output::remark(&format!("warning: the tools are not embedded: {error}"));
    }
}
