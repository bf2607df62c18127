//! The only place that makes the request of a call. It sends the permit's own tool and arguments.

use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;

use super::Session;
use super::answers::responses_to;
use crate::children::link::{CallOptions, Fault};
use crate::children::remote::mirror;
use crate::core::json::{Json, JsonBuf};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::ledger::Recorded;
use crate::limits::QUESTIONS_PER_CALL;
use crate::tool::Tool;

const TEMPLATES_LIMIT: Duration = Duration::from_secs(5);

impl Session {
    /// Its caller owns `recorded`, and may try again only after a fault which shows that the child did not read the call.
    pub async fn call_tool(
        &self,
        recorded: &Recorded,
        definition: &Tool,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let call = recorded.call();
        if call.server != self.server.name {
            return Err(Fault::NotSent("the permit is for another server".to_owned()));
        }
        if let Some(tool) = recorded.protocol_tool() {
            return Box::pin(self.call_protocol_tool(tool, call.args.json(), options)).await;
        }
        let name = JsonBuf::of(&call.tool);
        let params = [("name", name.view()), ("arguments", call.args.json())];
        let headers = || mirror::of_call(definition, call.args.json());
        self.call("tools/call", &params, &headers, options).await
    }

    async fn call_protocol_tool(
        &self,
        tool: ProtocolTool,
        args: Json<'_>,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let params = tool.params(args).map_err(|error| Fault::NotSent(error.to_string()))?;
        let members = Vec::from_iter(params.view().members());
        let members = Vec::from_iter(members.iter().map(|(key, value)| (&**key, *value)));
        let headers = || mirror::of_request(tool.name(), params.view());
        let mut answer = match self.call(tool.name(), &members, &headers, options).await {
            Err(Fault::Refused(_)) if !self.greeting().has(tool.key()) => {
                return Err(Fault::Refused(JsonBuf::of(&format!("it has no {}", tool.key()))));
            }
            answer => answer?,
        };
        if tool == ProtocolTool::ListResources && members.is_empty() {
            // Many servers have most of their resources behind templates, and others refuse or ignore this request.
            let briefly = CallOptions {
                deadline: options.deadline.min(Instant::now() + TEMPLATES_LIMIT),
                progress: None,
                ..options.clone()
            };
            if let Ok(more) = self.request("resources/templates/list", &[], &briefly).await {
                answer = (answer.view()).with("resourceTemplates", more.view().get("resourceTemplates"));
            }
        }
        Ok(tool.result(answer.view()))
    }

    async fn call(
        &self,
        method: &'static str,
        params: &[(&str, Json<'_>)],
        headers: &(impl Fn() -> HeaderMap + Sync),
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        let result = self.exchange(method, params, self.mirrors().then(headers), options);
        match Step::of(result.await?)? {
            Step::Complete(result) => Ok(result),
            Step::InputRequired(wanted) => Box::pin(self.go_on(method, params, headers, wanted, options)).await,
        }
    }

    /// From 2026-07-28, a server that needs input says that the call is not complete, and is given the same request with
    /// that input. This goes on with the call, and is no second try: a fault ends it, and it then counts as sent.
    async fn go_on(
        &self,
        method: &'static str,
        params: &[(&str, Json<'_>)],
        headers: &(impl Fn() -> HeaderMap + Sync),
        mut wanted: JsonBuf,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Fault> {
        // An older server does not know these members, and would run the call again.
        if self.inbox.offer.is_empty() || !self.is_stateless() {
            return Err(Fault::wants_input(
                r#"metamcp gives that only in MCP 2026-07-28, and if the entry has `roots` or "elicitation": true"#,
            ));
        }
        let mut options = options.clone();
        let mut questions = 0;
        for _ in 0..QUESTIONS_PER_CALL {
            let [requests, state] = wanted.view().pick(["inputRequests", "requestState"]);
            let requests = requests.filter(|requests| requests.members().next().is_some());
            let state = state.and_then(Json::present);
            // The same request with nothing new would be the call over again.
            if requests.is_none() && state.is_none() {
                return Err(Fault::wants_input("it does not say which"));
            }
            let responses = match requests {
                Some(requests) => Some(responses_to(requests, &self.inbox.offer, &mut questions, &mut options).await?),
                None => None,
            };
            let mut params = params.to_vec();
            params.extend(responses.as_ref().map(|responses| ("inputResponses", responses.view())));
            params.extend(state.map(|state| ("requestState", state)));
            let result = self.exchange(method, &params, self.mirrors().then(headers), &options);
            match Step::of(result.await.map_err(Fault::into_sent)?)? {
                Step::Complete(result) => return Ok(result),
                Step::InputRequired(more) => wanted = more,
            }
        }
        Err(Fault::wants_input(format!(
            "the limit of {QUESTIONS_PER_CALL} rounds for one call is reached"
        )))
    }
}

/// What a server's result says of the call.
enum Step {
    Complete(JsonBuf),
    InputRequired(JsonBuf),
}

impl Step {
    fn of(result: JsonBuf) -> Result<Self, Fault> {
        match result.view().get_str("resultType").as_deref() {
            Some("input_required") => Ok(Self::InputRequired(result)),
            // The work goes on, and nobody will ask how it ends.
            Some("task") => Err(Fault::Deferred),
            _ => Ok(Self::Complete(result)),
        }
    }
}
