//! The one handler behind every transport.

use std::sync::{Arc, LazyLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, Implementation,
    ListPromptsResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::mpsc;

use super::prompts;
use super::relay::{self, Lifted};
use crate::children::Progress;
use crate::gateway::{Caller, Door, Gateway, surface};
use crate::policy::Asker;

/// Progress that a slow client has not taken is dropped past this, and never holds up a call.
const PROGRESS_BACKLOG: usize = 256;
const TRACE_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

#[derive(Clone)]
pub struct Handler {
    pub gateway: Arc<Gateway>,
    pub asker: Arc<Asker>,
}

impl Handler {
    fn caller(&self, context: &RequestContext<RoleServer>) -> Caller {
        let trace = TRACE_KEYS.into_iter().filter_map(|key| Some((key, context.meta.get(key)?.as_str()?.to_owned())));
        Caller {
            client: context.client_info().map(|client| format!("{}/{}", client.name, client.version)),
            trace: trace.collect(),
            ..Caller::new(self.asker.clone(), context.ct.clone())
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_prompts().build())
            .with_server_info(Implementation::new("metamcp", env!("CARGO_PKG_VERSION")))
            .with_instructions(surface::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
            Door::ALL.iter().filter_map(|door| serde_json::from_value(door.definition()).ok()).collect()
        });
        Ok(ListToolsResult::with_all_items(TOOLS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let door = Door::named(&request.name).ok_or_else(|| {
            let message = format!(
                "There is no tool `{}`. Find a server's tool with mcp_discover, and call it through mcp_call.",
                request.name
            );
            ErrorData::invalid_params(self.gateway.masked_text(&message), None)
        })?;
        let lifted = context
            .extensions
            .get::<Lifted>()
            .ok_or_else(|| ErrorData::invalid_request("The call could not be read.", None))?;
        let arguments = match &*lifted.arguments {
            Ok(arguments) => Ok(arguments.view()),
            Err(refusal) => Err(refusal.clone()),
        };
        let mut caller = self.caller(&context);
        let Some(token) = context.meta.get_progress_token() else {
            return Ok(relay::wrap(self.gateway.answer(door, arguments, &caller).await.into_result()).into());
        };

        let (reports, mut reported) = mpsc::channel(PROGRESS_BACKLOG);
        caller.progress = Some(Arc::new(move |report| drop(reports.try_send(report))));
        // The forwarding ends when `caller` is dropped, so all progress is out before the result.
        let answering = async move { self.gateway.answer(door, arguments, &caller).await };
        let forwarding = async {
            while let Some(Progress { progress, total, message }) = reported.recv().await {
                let mut notice = ProgressNotificationParam::new(token.clone(), progress);
                (notice.total, notice.message) = (total, message);
                context.ct.run_until_cancelled(context.peer.notify_progress(notice)).await;
            }
        };
        let (reply, ()) = tokio::join!(answering, forwarding);
        Ok(relay::wrap(reply.into_result()).into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(
            self.gateway.runnable(&self.asker).iter().map(|method| prompts::describe(method)).collect(),
        ))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let method = self.gateway.runnable(&self.asker).into_iter().find(|method| method.facts.name == request.name);
        let method = method
            .ok_or_else(|| ErrorData::invalid_params("There is no such prompt; prompts/list gives them.", None))?;
        prompts::fill(&method, &request.arguments.unwrap_or_default())
            .map(Into::into)
            .map_err(|why| ErrorData::invalid_params(why, None))
    }
}
