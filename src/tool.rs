//! A child's tool, as the child defines it.

use std::collections::HashMap;

use crate::json::{Json, JsonBuf, Kind};
use crate::limits::NAME_BYTES;

#[derive(Debug)]
pub struct Tool {
    pub name: String,
    /// The whole definition, unknown fields too.
    pub definition: JsonBuf,
    pub digest: String,
    pub read_only_hint: Option<bool>,
    pub destructive_hint: Option<bool>,
    /// The keys of `inputSchema.properties`, if it has that member.
    pub parameters: Option<Vec<String>>,
}

impl Tool {
    /// `None` if the definition has no usable name. Anything else may be missing or odd.
    pub fn new(definition: Json<'_>) -> Option<Self> {
        // The digest covers only the last of duplicate keys, so the others could change under a pin and still be shown.
        let canonical = definition.canonical();
        let definition = if canonical.duplicate_key.is_some() { canonical.json.view() } else { definition };
        let [name, annotations, schema] = definition.pick(["name", "annotations", "inputSchema"]);
        let name = name?.exact_str().filter(|name| (1..=NAME_BYTES).contains(&name.len()))?;
        let hint = |key| annotations?.get(key)?.as_bool();
        let properties =
            schema.and_then(|schema| schema.get("properties")).filter(|value| value.kind() == Kind::Object);
        Some(Self {
            name: name.into_owned(),
            definition: definition.to_buf(),
            digest: canonical.digest(),
            read_only_hint: hint("readOnlyHint"),
            destructive_hint: hint("destructiveHint"),
            parameters: properties.map(|value| value.members().map(|(key, _)| key.into_owned()).collect()),
        })
    }

    pub fn description(&self) -> String {
        self.definition.view().get_str("description").unwrap_or_default().into_owned()
    }

    pub fn input_schema(&self) -> Json<'_> {
        self.definition
            .view()
            .get("inputSchema")
            .filter(|schema| schema.kind() == Kind::Object)
            .unwrap_or(Json::EMPTY_OBJECT)
    }
}

/// A server's tools, in the server's order, each name once.
#[derive(Debug, Default)]
pub struct Listing {
    tools: Vec<Tool>,
    by_name: HashMap<String, usize>,
}

impl Listing {
    /// Of two tools with one name, the first stands.
    pub fn add(&mut self, tool: Tool) {
        if !self.by_name.contains_key(&tool.name) {
            self.by_name.insert(tool.name.clone(), self.tools.len());
            self.tools.push(tool);
        }
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(*self.by_name.get(name)?)
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.tools.iter().map(|tool| &tool.digest).eq(other.tools.iter().map(|tool| &tool.digest))
    }

    /// The definitions, as the array in a `tools/list` result.
    pub fn to_json(&self) -> JsonBuf {
        JsonBuf::of(&self.tools.iter().map(|tool| &tool.definition).collect::<Vec<_>>())
    }
}
