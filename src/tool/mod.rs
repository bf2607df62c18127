//! A child's tool, as the child defines it.

mod listing;
mod protocol;

use std::sync::OnceLock;

use crate::core::digest::Digest;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::policy::folder::{PinnedTool, tool_name};
use crate::core::policy::protocol_tool::ProtocolTool;
use crate::core::text::MASK;

pub use self::listing::{Listing, cut_instructions};

#[derive(Debug, Clone)]
pub struct Tool {
    pub name: String,
    /// The whole definition, unknown fields too, with any credential masked.
    pub definition: JsonBuf,
    /// The digest of `definition`.
    pub digest: Digest,
    /// The hints and the parameters are the child's own, whatever is masked.
    pub read_only_hint: Option<bool>,
    pub destructive_hint: Option<bool>,
    /// The keys of `inputSchema.properties`, if it has that member.
    pub parameters: Option<Vec<String>>,
    /// The identities that the definition has with other masks, or with none. Most tools have no credential, and so none.
    pub aliases: Vec<Digest>,
    /// Which tool it is, if the gateway defines it and not the child.
    pub protocol: Option<ProtocolTool>,
    /// The child's own text, if that differs from `definition`. It is never stored or shown.
    unmasked: Option<JsonBuf>,
    identity: OnceLock<Digest>,
}

impl Tool {
    /// `None` if the definition has no usable name. Anything else may be missing or odd.
    pub fn new(definition: Json<'_>) -> Option<Self> {
        // The digest covers only the last of duplicate keys, so the others could change under a pin and still be shown.
        let canonical = definition.canonical();
        let definition = if canonical.duplicate_key.is_some() {
            canonical.json.view()
        } else {
            definition
        };
        let [name, annotations, schema] = definition.pick(["name", "annotations", "inputSchema"]);
        let name = tool_name(name?)?;
        let hint = |key| annotations?.get(key)?.as_bool();
        let properties = schema
            .and_then(|schema| schema.get("properties"))
            .filter(|value| value.kind() == Kind::Object);
        let parameters = properties.map(|value| value.members().map(|(key, _)| key.into_owned()).collect());
        // A name that was stored with a mask in it could be any name.
        let parameters = parameters.filter(|names: &Vec<String>| !names.iter().any(|name| name.contains(MASK)));
        Some(Self {
            name: name.into_owned(),
            definition: definition.to_buf(),
            digest: canonical.digest(),
            read_only_hint: hint("readOnlyHint"),
            destructive_hint: hint("destructiveHint"),
            parameters,
            aliases: Vec::new(),
            protocol: None,
            unmasked: None,
            identity: OnceLock::new(),
        })
    }

    /// This tool with the definition `masked`. A pin of any of `other_forms` of the definition matches it too.
    pub fn shown_as(self, masked: Json<'_>, other_forms: &[JsonBuf]) -> Option<Self> {
        let Self {
            name,
            definition,
            digest,
            ..
        } = Self::new(masked)?;
        let aliases = other_forms.iter().map(|form| identity(form.view())).collect();
        Some(Self {
            name,
            definition,
            digest,
            aliases,
            unmasked: Some(self.definition),
            ..self
        })
    }

    /// Whether this is the tool that was `pinned`.
    pub fn matches(&self, pinned: &Self) -> bool {
        let [ours, theirs] =
            [self, pinned].map(|tool| || tool.identity.get_or_init(|| identity(tool.definition.view())));
        self.digest == pinned.digest || ours() == theirs() || self.aliases.contains(theirs())
    }

    /// Whether a mask may stand where a hint does. The pins of 2.0.0 have masks in keys too.
    pub fn may_hide_hints(&self) -> bool {
        self.definition.text().contains(MASK) && self.definition.view().keys().any(|key| key.contains(MASK))
    }

    /// Whether a model can use it. Some tools are for an app's own page, and some run only as tasks.
    pub fn is_for_a_model(&self) -> bool {
        let [execution, meta] = self.definition.view().pick(["execution", "_meta"]);
        let needs_tasks = execution
            .and_then(|it| it.get_str("taskSupport"))
            .is_some_and(|support| support == "required");
        let visibility = meta
            .and_then(|meta| meta.follow(&["ui", "visibility"]))
            .filter(|list| list.kind() == Kind::Array);
        let is_model = |viewer: Json<'_>| viewer.as_str().is_some_and(|viewer| viewer == "model");
        !needs_tasks && visibility.is_none_or(|viewers| viewers.items().any(is_model))
    }

    /// The definition as the child gave it, for what goes back to that child.
    pub fn unmasked(&self) -> Json<'_> {
        self.unmasked.as_ref().unwrap_or(&self.definition).view()
    }

    pub fn description(&self) -> String {
        self.definition
            .view()
            .get_str("description")
            .unwrap_or_default()
            .into_owned()
    }

    pub fn input_schema(&self) -> Json<'_> {
        self.definition
            .view()
            .get("inputSchema")
            .filter(|schema| schema.kind() == Kind::Object)
            .unwrap_or(Json::EMPTY_OBJECT)
    }
}

impl PinnedTool for Tool {
    fn read(definition: Json<'_>) -> Option<Self> {
        Self::new(definition)
    }

    fn digest(&self) -> &Digest {
        &self.digest
    }
}

/// Whether a tool's `result` says that the call failed.
pub fn is_error(result: Json<'_>) -> bool {
    result.get("isError").and_then(Json::as_bool) == Some(true)
}

/// A result's `content`, with one more block of text.
pub fn content_with_text(content: Option<Json<'_>>, text: &str) -> JsonBuf {
    let block = JsonBuf::of(&serde_json::json!({"type": "text", "text": text}));
    let blocks = content.into_iter().flat_map(Json::items);
    JsonBuf::of(&blocks.chain([block.view()]).collect::<Vec<_>>())
}

/// The digest of `definition`, with the lists that JSON Schema takes as sets put in order. Some servers write those in
/// another order at each start.
fn identity(definition: Json<'_>) -> Digest {
    let members = definition.members().map(|(key, value)| match &*key {
        "inputSchema" | "outputSchema" => (key, with_sorted_sets(value)),
        _ => (key, value.to_buf()),
    });
    object(members).view().digest()
}

fn with_sorted_sets(schema: Json<'_>) -> JsonBuf {
    let member = |keyword: &str, value: Json<'_>| match (keyword, value.kind()) {
        ("required" | "enum" | "type", Kind::Array) => {
            let mut items: Vec<_> = value.items().map(|item| item.canonical().json).collect();
            items.sort_by(|a, b| a.text().cmp(b.text()));
            JsonBuf::of(&items)
        }
        // These hold data, in which order counts.
        ("const" | "default" | "examples", _) => value.to_buf(),
        ("properties" | "patternProperties" | "$defs" | "definitions", Kind::Object) => {
            object(value.members().map(|(name, schema)| (name, with_sorted_sets(schema))))
        }
        _ => with_sorted_sets(value),
    };
    match schema.kind() {
        Kind::Object => object(
            schema
                .members()
                .map(|(keyword, value)| (keyword.clone(), member(&keyword, value))),
        ),
        Kind::Array => JsonBuf::of(&schema.items().map(with_sorted_sets).collect::<Vec<_>>()),
        _ => schema.to_buf(),
    }
}

fn object(members: impl Iterator<Item = (impl AsRef<str>, JsonBuf)>) -> JsonBuf {
    let members: Vec<_> = members.collect();
    JsonBuf::object(members.iter().map(|(key, value)| (key, value.view())))
}
