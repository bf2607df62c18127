//! The requests other than `tools/call`. rmcp routes them, and shapes each result for the client's era.

use std::sync::{Arc, LazyLock};

use rmcp::model::{
    CustomRequest, CustomResult, ErrorCode, GetPromptRequestParams, GetPromptResponse, Implementation,
    InitializeRequestParams, InitializeResult, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::prompts;
use crate::core::record::GatewayTool;
use crate::gateway::{Gateway, surface};
use crate::policy::Requester;

const METHODS: [&str; 5] = [
    "server/discover",
    "tools/list",
    "tools/call",
    "prompts/list",
    "prompts/get",
];

pub struct OtherRequests {
    pub gateway: Arc<Gateway>,
    pub requester: Arc<Requester>,
}

/// rmcp's handlers must be given a peer. This one leads nowhere and is never told of a client, so all requests can share it.
pub fn unconnected_peer() -> rmcp::Peer<RoleServer> {
    struct Nobody;
    impl ServerHandler for Nobody {}
    rmcp::service::serve_directly(Nobody, (tokio::io::empty(), tokio::io::sink()), None)
        .peer()
        .clone()
}

/// Whether the client speaks a revision from before 2026-07-28.
fn uses_handshake(context: &RequestContext<RoleServer>) -> bool {
    context
        .protocol_version()
        .is_none_or(|version| version.has_initialize())
}

impl ServerHandler for OtherRequests {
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
            GatewayTool::ALL
                .iter()
                .filter_map(|tool| serde_json::from_value(tool.definition()).ok())
                .collect()
        });
        Ok(ListToolsResult::with_all_items(TOOLS.clone()))
    }

    /// rmcp's own would note the client in the shared peer.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.negotiate_initialize(&request)
    }

    /// rmcp also brings here a request for one of our methods whose parameters it could not read.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let method = request.method.as_str();
        Err(
            if METHODS.contains(&method) || method == "initialize" && uses_handshake(&context) {
                ErrorData::invalid_params(format!("The parameters of {method} are not valid."), None)
            } else {
                ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "The gateway has no such method.", None)
            },
        )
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
        Err(ErrorData::resource_not_found(
            "The gateway has no resources.",
            Some(sought),
        ))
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
            self.gateway
                .methods_for(&self.requester)
                .await
                .iter()
                .map(|method| prompts::describe(method))
                .collect(),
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
