//! Reading the arguments of the three tools.

use std::time::Duration;

use serde::Deserialize;

use super::surface::CallInput;
use crate::core::error::Error;
use crate::core::json::{Json, Kind};
use crate::core::record::GatewayTool;
use crate::limits::TIMEOUT_MS;
use crate::policy::{Arguments, Call};
use crate::refusal::Refusal;

/// The `arguments` of a call of `tool`, as its input type.
pub fn read_input<'a, T: Deserialize<'a>>(tool: GatewayTool, arguments: Json<'a>) -> Result<T, Refusal> {
    let input = match arguments.kind() {
        Kind::Object => arguments.to(),
        _ => Err(Error::new("they are not an object")),
    };
    input.map_err(|error| Refusal::invalid_arguments(format!("The arguments of {} are wrong: {error}.", tool.name())))
}

/// The call that `mcp_call` asks for, and its timeout.
pub fn read_call(arguments: Json<'_>) -> Result<(Call, Option<Duration>), Refusal> {
    let CallInput {
        server,
        tool,
        args,
        timeout_ms,
    } = read_input(GatewayTool::Call, arguments)?;
    if timeout_ms.is_some_and(|ms| !(1..=TIMEOUT_MS).contains(&ms)) {
        return Err(Refusal::invalid_arguments(format!(
            "`timeoutMs` must be from 1 to {TIMEOUT_MS}."
        )));
    }
    let call = Call {
        server,
        tool,
        args: read_arguments(args)?,
        step_of: None,
    };
    Ok((call, timeout_ms.map(Duration::from_millis)))
}

/// An object, or a string that holds one, as some clients send it. It is parsed once, here, before policy.
pub fn read_arguments(given: Option<Json<'_>>) -> Result<Arguments, Refusal> {
    let given = given.unwrap_or(Json::EMPTY_OBJECT);
    let object = match given.as_str() {
        Some(text) => Json::parse(&text)
            .map_err(|invalid| Refusal::unreadable("The string of arguments", &invalid))?
            .to_buf(),
        None => given.to_buf(),
    };
    Ok(Arguments::new(object)?)
}
