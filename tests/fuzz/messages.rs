//! Any bytes, read as a client's message. Both transports read theirs this way.

use rmcp::model::{GetExtensions, JsonRpcMessage};

use crate::gateway::GatewayTool;
use crate::gateway::surface::{CallInput, DiscoverInput, RunInput};
use crate::json::Json;
use crate::policy::Arguments;
use crate::serve::relay::{self, Lifted};
use crate::wire;

pub fn messages(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    read(&text);
    // A fuzzer seldom finds a long run by itself, so the text between the first two `~` is repeated, and the next too.
    if let [start, opening, closing, end] = text.splitn(4, '~').collect::<Vec<_>>()[..] {
        let times = 200_000 / (1 + opening.len() + closing.len());
        read(&[start, &opening.repeat(times), &closing.repeat(times), end].concat());
    }
}

fn read(text: &str) {
    match relay::read(text) {
        Err(error) => {
            let id = wire::leading_id(text);
            let reply = relay::failure(id.as_ref().map_or(Json::NULL, |id| id.view()), &error);
            assert!(Json::parse(&reply).is_ok(), "the refusal is no JSON");
        }
        Ok(JsonRpcMessage::Request(request)) => {
            if let Some(Ok(arguments)) = request.request.extensions().get().map(|Lifted(arguments)| &**arguments) {
                assert!(arguments.text() == "{}" || text.contains(arguments.text()), "the arguments were changed");
                let _ = GatewayTool::Call.read::<CallInput<'_>>(arguments.view());
                let _ = GatewayTool::Run.read::<RunInput<'_>>(arguments.view());
                let _ = GatewayTool::Discover.read::<DiscoverInput>(arguments.view());
                let _ = Arguments::new(arguments.clone());
            }
        }
        Ok(_) => {}
    }
}
