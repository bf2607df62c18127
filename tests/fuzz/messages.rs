//! Any bytes, read as a client's message. Both transports read theirs this way.

use crate::core::json::Json;
use crate::core::record::GatewayTool;
use crate::gateway::input::{read_call, read_input};
use crate::gateway::surface::{DiscoverInput, RunInput};
use crate::policy::Arguments;
use crate::serve::message::{self, Message, Request, RequestBody, ToolCall};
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
    match message::read(text) {
        Err(error) => {
            let id = wire::leading_id(text);
            let reply = message::failure(id.as_ref().map_or(Json::NULL, |id| id.view()), &error);
            assert!(Json::parse(&reply).is_ok(), "the refusal is no JSON");
        }
        Ok(Message::Request(Request {
            body:
                RequestBody::ToolCall(ToolCall {
                    arguments: Ok(arguments),
                    ..
                }),
            ..
        })) => {
            assert!(
                arguments.text() == "{}" || text.contains(arguments.text()),
                "the arguments were changed"
            );
            let _ = read_call(arguments.view());
            let _ = read_input::<RunInput<'_>>(GatewayTool::Run, arguments.view());
            let _ = read_input::<DiscoverInput>(GatewayTool::Discover, arguments.view());
            let _ = Arguments::new(arguments);
        }
        Ok(_) => {}
    }
}
