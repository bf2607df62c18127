//! A question for a caller's user, as a form elicitation, and its answer.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::limits::KIB;
use crate::limits::QUESTION_BYTES;

#[derive(Clone)]
pub struct Form {
    pub message: String,
    /// The JSON Schema of an object, with a property for each field.
    pub schema: JsonBuf,
}

pub enum FormAnswer {
    /// With the object of the fields.
    Accept(JsonBuf),
    Decline,
    /// The user made no choice.
    Cancel,
}

/// Shows a form to a user. It gives `None` if the form did not reach them. Dropping the future withdraws the form.
pub type Ask = Arc<dyn Fn(Form) -> BoxFuture<'static, Option<FormAnswer>> + Send + Sync>;

/// Calls with the same one come from the same user, through the same connection.
pub type ClientId = Arc<str>;

/// The way to a caller's user.
#[derive(Clone)]
pub struct Asker {
    /// `None` if the caller cannot be told from others.
    pub client: Option<ClientId>,
    pub ask: Ask,
}

impl Form {
    /// One that asks only for a yes or a no.
    pub fn without_fields(message: String) -> Self {
        Self {
            message,
            schema: JsonBuf::of(&serde_json::json!({"type": "object", "properties": {}})),
        }
    }

    /// The form in the `params` of a server's `elicitation/create`, or why that is not passed on.
    pub fn read(params: Json<'_>) -> Result<Self, String> {
        if params.text().len() > QUESTION_BYTES {
            return Err(format!(
                "the question is over the limit of {} KiB",
                QUESTION_BYTES / KIB
            ));
        }
        let [mode, message, schema] = params.pick(["mode", "message", "requestedSchema"]);
        if mode.and_then(Json::as_str).is_some_and(|mode| mode != "form") {
            return Err("metamcp passes on only forms, and no URL".to_owned());
        }
        match (message.and_then(Json::as_str), schema) {
            (Some(message), Some(schema)) if schema.kind() == Kind::Object => Ok(Self {
                message: message.into_owned(),
                schema: schema.compact(),
            }),
            _ => Err("the question lacks its `message` or its `requestedSchema`".to_owned()),
        }
    }

    /// The `params` of an `elicitation/create`.
    pub fn params(&self) -> JsonBuf {
        JsonBuf::object([
            ("mode", JsonBuf::of(&"form").view()),
            ("message", JsonBuf::of(&self.message).view()),
            ("requestedSchema", self.schema.view()),
        ])
    }

    /// The name and the schema of each field.
    pub fn fields(&self) -> impl Iterator<Item = (std::borrow::Cow<'_, str>, Json<'_>)> {
        self.schema.view().get("properties").into_iter().flat_map(Json::members)
    }

    /// The result that gives the server `answer`. A field that the user left out has its default, as MCP asks of a client.
    pub fn result(&self, answer: &FormAnswer) -> JsonBuf {
        let (action, content) = match answer {
            FormAnswer::Accept(given) => {
                let names: HashSet<_> = given.view().members().map(|(name, _)| name).collect();
                let left_out = self.fields().filter(|(name, _)| !names.contains(name));
                let defaults = left_out.filter_map(|(name, field)| Some((name, field.get("default")?.present()?)));
                ("accept", Some(JsonBuf::object(given.view().members().chain(defaults))))
            }
            FormAnswer::Decline => ("decline", None),
            FormAnswer::Cancel => ("cancel", None),
        };
        let action = JsonBuf::of(&action);
        let content = content.as_ref().map(|content| ("content", content.view()));
        JsonBuf::object([("action", action.view())].into_iter().chain(content))
    }
}

impl FormAnswer {
    /// The answer in a client's `result`. Only the one word accepts. An error, which has no result, and nonsense cancel.
    pub fn read(result: Option<Json<'_>>) -> Self {
        let [action, content] = result.unwrap_or(Json::NULL).pick(["action", "content"]);
        let content = content.filter(|content| content.kind() == Kind::Object);
        match action.and_then(Json::as_str).as_deref() {
            Some("accept") => Self::Accept(content.unwrap_or(Json::EMPTY_OBJECT).compact()),
            Some("decline") => Self::Decline,
            _ => Self::Cancel,
        }
    }

    pub fn is_accepted(&self) -> bool {
        matches!(self, Self::Accept(_))
    }
}
