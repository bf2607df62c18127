//! What the gateway offers one child as its client: roots and elicitation, if the entry says so, and never sampling.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::form::Form;
use super::questions::Questions;
use crate::config::Server;
use crate::core::json::{Json, JsonBuf};

const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_REQUEST: i32 = -32600;

pub struct Offer {
    /// The server's name.
    pub server: String,
    /// The result of `roots/list`.
    roots: Option<JsonBuf>,
    /// It is cancelled once the child has asked for its roots.
    pub roots_given: CancellationToken,
    pub questions: Option<Questions>,
}

/// What a child's request comes to.
pub enum Wanted<'a> {
    /// The gateway answers by itself, with this result.
    Result(Json<'a>),
    Question(Form, &'a Questions),
    /// With this JSON-RPC code, and for this reason.
    Refused(i32, String),
}

impl Offer {
    pub fn new(server: &Server) -> Self {
        Self {
            server: server.name.clone(),
            roots: (!server.roots.is_empty()).then(|| JsonBuf::of(&json!({"roots": server.roots}))),
            roots_given: CancellationToken::new(),
            questions: server.may_ask.then(Questions::default),
        }
    }

    pub fn has_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_none() && self.questions.is_none()
    }

    pub fn capabilities(&self) -> JsonBuf {
        let roots = self.roots.as_ref().map(|_| ("roots", json!({})));
        let elicitation = self.questions.as_ref().map(|_| ("elicitation", json!({"form": {}})));
        JsonBuf::of(&Value::from_iter(roots.into_iter().chain(elicitation)))
    }

    pub fn read(&self, method: &str, params: Option<Json<'_>>) -> Wanted<'_> {
        let refused = |why: &str| Wanted::Refused(METHOD_NOT_FOUND, why.to_owned());
        match (method, &self.roots, &self.questions) {
            ("ping", ..) => Wanted::Result(Json::EMPTY_OBJECT),
            ("roots/list", Some(roots), _) => {
                self.roots_given.cancel();
                Wanted::Result(roots.view())
            }
            ("roots/list", None, _) => refused("metamcp gives a server roots only if its entry lists `roots`"),
            ("elicitation/create", _, Some(questions)) => match Form::read(params.unwrap_or(Json::NULL)) {
                Ok(form) => Wanted::Question(form, questions),
                Err(why) => Wanted::Refused(INVALID_REQUEST, why),
            },
            ("elicitation/create", _, None) => {
                refused(r#"metamcp passes on a server's questions only if its entry has "elicitation": true"#)
            }
            _ => refused("metamcp offers servers no sampling, and nothing else but roots and elicitation"),
        }
    }
}
