//! Describing servers, tools and Methods. A model pays for every byte, so each is told only as fully as is needed.

use super::found::{FoundMethod, FoundServer, FoundTool};
use crate::children::ServerState;
use crate::config::Server;
use crate::core::limits::KIB;
use crate::core::text;
use crate::gateway::Gateway;
use crate::gateway::view::ServerView;
use crate::method::Method;
use crate::policy::Policy;
use crate::readable;
use crate::tool::{self, Tool};

const BRIEF_BYTES: usize = 120;
const DESCRIPTION_BYTES: usize = 300;
const SCHEMA_BYTES: usize = 8 * KIB;

/// A server, as the caller sees it.
pub struct VisibleServer<'a> {
    pub server: &'a Server,
    pub view: ServerView,
    pub state: ServerState,
}

impl VisibleServer<'_> {
    pub fn source(&self) -> &'static str {
        match (&self.view.known, self.state) {
            (None, _) => "unknown",
            (_, ServerState::Idle | ServerState::Active) => "live",
            _ => "cache",
        }
    }
}

/// How much is told of a tool.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    /// In a list: the start of its description.
    Brief,
    /// As a hit: more of that, and its schema unless that is huge.
    Hit(f32),
    /// To someone who asked for it by name.
    Whole,
}

pub(super) struct Describer<'a> {
    pub gateway: &'a Gateway,
    pub policy: &'a Policy,
    /// Whether the request names a server.
    pub is_about_one_server: bool,
}

impl Describer<'_> {
    /// `description` on one line, since indentation and blank lines would use up a short one.
    fn one_line(&self, description: &str) -> String {
        readable::one_line(&self.gateway.masked_text(description))
    }

    fn fit(&self, description: &str, max_bytes: usize) -> String {
        text::cut(&self.one_line(description), max_bytes).into_owned()
    }

    pub fn server<'a>(&self, seen: &VisibleServer<'a>) -> FoundServer<'a> {
        FoundServer {
            name: &seen.server.name,
            description: self.fit(&seen.server.description, BRIEF_BYTES),
            state: seen.state.name(),
            tool_count: seen.view.tools().count(),
            schema_source: seen.source(),
            transport: seen.server.transport(),
            instructions: self
                .instructions(seen)
                .filter(|_| self.is_about_one_server)
                .map(|text| tool::cut_instructions(&self.gateway.masked_text(text))),
        }
    }

    /// A pinned server's are those of its pin file, since no other text of it has been reviewed.
    pub fn instructions<'a>(&'a self, seen: &'a VisibleServer<'_>) -> Option<&'a str> {
        let folder = &self.policy.folder;
        if folder.pins.contains_key(&seen.server.name) {
            return folder.instructions.get(&seen.server.name).map(String::as_str);
        }
        seen.view.known.as_ref()?.listing.instructions.as_deref()
    }

    pub fn tool<'a>(&self, seen: &VisibleServer<'a>, tool: &'a Tool, detail: Detail) -> FoundTool<'a> {
        let description = tool.description();
        let brief = FoundTool {
            server: &seen.server.name,
            tool: self.gateway.settings.masker.name(&tool.name),
            description: String::new(),
            effect: self.policy.facts(&seen.server.name, tool).effect,
            input_schema: None,
            confidence: None,
            schema_source: seen.source(),
            is_abridged: false,
            is_named: false,
        };
        match detail {
            Detail::Brief => FoundTool {
                description: self.fit(&description, BRIEF_BYTES),
                ..brief
            },
            Detail::Hit(confidence) => {
                let description = self.one_line(&description);
                let schema = self.gateway.masked_schema(tool.input_schema());
                let schema_fits = schema.text().len() <= SCHEMA_BYTES;
                FoundTool {
                    description: text::cut(&description, DESCRIPTION_BYTES).into_owned(),
                    input_schema: schema_fits.then_some(schema),
                    confidence: Some((confidence.min(1.0) * 100.0).ceil() / 100.0),
                    is_abridged: !schema_fits || description.len() > DESCRIPTION_BYTES,
                    ..brief
                }
            }
            Detail::Whole => FoundTool {
                description: self.gateway.masked_text(description.trim()),
                input_schema: Some(self.gateway.masked_schema(tool.input_schema())),
                confidence: Some(1.0),
                is_named: true,
                ..brief
            },
        }
    }

    pub fn method<'a>(&self, method: &'a Method) -> FoundMethod<'a> {
        FoundMethod {
            name: &method.facts.name,
            version: &method.facts.version,
            description: self.fit(&method.description, 2 * DESCRIPTION_BYTES),
            effects: method.facts.effect,
            step_count: method.steps.len(),
            input_schema: Some(self.gateway.masked_schema(method.input_schema.json.view())),
            is_named: false,
            output_schema: method
                .output_schema
                .as_ref()
                .map(|schema| self.gateway.masked_schema(schema.json.view())),
        }
    }
}
