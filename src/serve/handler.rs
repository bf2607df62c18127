//! The one handler behind every transport.

use std::sync::{Arc, LazyLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProgressToken, ReadResourceRequestParams,
    ReadResourceResponse, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::relay::{self, Lifted};
use super::{prompts, trace};
use crate::children::{Progress, ProgressSink};
use crate::gateway::surface::{self, GatewayTool};
use crate::gateway::{Caller, Gateway};
use crate::json::JsonBuf;
use crate::policy::Requester;
use crate::workers;

const METHODS: [&str; 5] = ["server/discover", "tools/list", "tools/call", "prompts/list", "prompts/get"];

/// Sends a notification ahead of the response. It never waits: what a slow client has no room for is dropped.
pub type Notify = Arc<dyn Fn(String) + Send + Sync>;

pub struct Handler {
    pub gateway: Arc<Gateway>,
    pub requester: Arc<Requester>,
    /// The client's name, where the transport knows it and rmcp does not.
    pub client: Option<String>,
    pub notify: Notify,
}

pub fn client_name(client: &Implementation) -> String {
    format!("{}/{}", client.name, client.version)
}

/// Whether the client speaks a revision from before 2026-07-28.
fn uses_handshake(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_none_or(|version| version.has_initialize())
}

impl Handler {
    fn caller(&self, context: &RequestContext<RoleServer>) -> Caller {
        Caller {
            client: context.client_info().as_ref().map(client_name).or_else(|| self.client.clone()),
            progress: context.meta.get_progress_token().map(|token| self.progress(token)),
            trace: trace::context(|key| context.meta.get(key)?.as_str()),
            ..Caller::new(self.requester.clone(), context.ct.clone())
        }
    }

    fn progress(&self, token: ProgressToken) -> ProgressSink {
        let notify = self.notify.clone();
        Arc::new(move |Progress { progress, total, message }| {
            let mut notice = ProgressNotificationParam::new(token.clone(), progress);
            (notice.total, notice.message) = (total, message);
            let params = JsonBuf::of(&notice).into_text();
            notify(format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#));
        })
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
            GatewayTool::ALL.iter().filter_map(|tool| serde_json::from_value(tool.definition()).ok()).collect()
        });
        Ok(ListToolsResult::with_all_items(TOOLS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        mut context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = GatewayTool::named(&request.name).ok_or_else(|| {
            let message = format!(
                "There is no tool `{}`. Find a server's tool with mcp_discover, and call it through mcp_call.",
                request.name
            );
            ErrorData::invalid_params(self.gateway.masked_text(&message), None)
        })?;
        let Lifted(arguments) = context
            .extensions
            .remove()
            .ok_or_else(|| ErrorData::invalid_request("The call could not be read.", None))?;
        // Boxed, since rmcp moves this future several times, and it is large.
        let reply = Box::pin(self.gateway.answer(tool, Arc::unwrap_or_clone(arguments), &self.caller(&context))).await;
        let (bytes, objects_only) = (reply.facts().map_or(0, |facts| facts.text().len()), uses_handshake(&context));
        Ok(relay::wrap(workers::sized(bytes, move || reply.into_result(objects_only)).await).into())
    }

    /// rmcp also brings here a request for one of our methods whose parameters it could not read.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let method = request.method.as_str();
        Err(match METHODS.contains(&method) || method == "initialize" && uses_handshake(&context) {
            true => ErrorData::invalid_params(format!("The parameters of {method} are not valid."), None),
            false => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "The gateway has no such method.", None),
        })
    }

    // The gateway declares no resources and no logging. Some clients ask regardless, and show an error as a fault of
    // the server's, so they are told the truth instead: there are no resources, and no level brings a log message.

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::default())
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::default())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let sought = serde_json::json!({"uri": self.gateway.masked_text(&request.uri)});
        Err(ErrorData::resource_not_found("The gateway has no resources.", Some(sought)))
    }

    #[expect(deprecated, reason = "the revisions up to 2025-11-25 have it")]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(
            self.gateway.methods_for(&self.requester).await.iter().map(|method| prompts::describe(method)).collect(),
        ))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let method = self
            .gateway
            .methods_for(&self.requester)
            .await
            .into_iter()
            .find(|method| method.facts.name == request.name);
        let method = method
            .ok_or_else(|| ErrorData::invalid_params("There is no such prompt; prompts/list gives them.", None))?;
        prompts::fill(&method, &request.arguments.unwrap_or_default())
            .map(Into::into)
            .map_err(|why| ErrorData::invalid_params(why, None))
    }
}
