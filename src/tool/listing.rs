//! What a server says that it has.

use std::collections::HashMap;

use super::Tool;
use crate::core::json::JsonBuf;
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::core::text::cut;
use crate::limits::INSTRUCTIONS_BYTES;

/// A server's tools, in the server's order, each name once.
#[derive(Debug, Default)]
pub struct Listing {
    tools: Vec<Tool>,
    by_name: HashMap<String, usize>,
    /// What the server tells a model about its use, masked and cut.
    pub instructions: Option<String>,
}

impl Listing {
    pub fn new(instructions: Option<String>) -> Self {
        Self {
            instructions,
            ..Self::default()
        }
    }

    /// Of two tools with one name, the first stands.
    pub fn add(&mut self, tool: Tool) {
        if !self.by_name.contains_key(&tool.name) {
            self.by_name.insert(tool.name.clone(), self.tools.len());
            self.tools.push(tool);
        }
    }

    /// This listing with `protocol_tools`.
    pub fn with(&self, protocol_tools: ProtocolTools) -> Self {
        let mut listing = Self::new(self.instructions.clone());
        for tool in protocol_tools.added_to(&self.tools) {
            listing.add(tool.clone());
        }
        listing
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(*self.by_name.get(name)?)
    }

    pub fn same_as(&self, other: &Self) -> bool {
        let is_same =
            |(ours, theirs): (&Tool, &Tool)| (&ours.digest, &ours.aliases) == (&theirs.digest, &theirs.aliases);
        self.instructions == other.instructions
            && self.tools.len() == other.tools.len()
            && self.tools.iter().zip(&other.tools).all(is_same)
    }

    /// The definitions, as the array in a `tools/list` result.
    pub fn to_json(&self) -> JsonBuf {
        JsonBuf::of(&self.tools.iter().map(|tool| &tool.definition).collect::<Vec<_>>())
    }
}

/// A server's instructions within their limit, the ellipsis included. Mask them first.
pub fn cut_instructions(text: &str) -> String {
    if text.len() <= INSTRUCTIONS_BYTES {
        return text.to_owned();
    }
    cut(text, INSTRUCTIONS_BYTES - '…'.len_utf8()).into_owned()
}
