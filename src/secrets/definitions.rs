//! Masking a tool's definition without changing which tool it is, or what policy learns of it.

use super::mask::Masker;
use super::recognise::is_wordlike;
use crate::core::json::{Json, JsonBuf};
use crate::tool::Tool;

/// With more credentials than this in one definition, only the forms with all or none of them masked match a pin.
const COMBINED: usize = 4;

impl Masker {
    /// A tool's definition or a schema, masked. A word that is part of its `name` or of a key is a name, and stays.
    pub fn definition(&self, definition: Json<'_>, redact_patterns: bool) -> JsonBuf {
        let is_name = |value: &str| {
            is_wordlike(value)
                && definition
                    .get_str("name")
                    .into_iter()
                    .chain(definition.keys())
                    .any(|name| name.contains(value))
        };
        let known = self.known();
        let mut names = known.values_in(definition);
        names.retain(|value| is_name(value));
        known
            .mask_json(definition, redact_patterns, |value| !names.contains(value))
            .unwrap_or_else(|| definition.to_buf())
    }

    /// The tool that a child's `definition` describes, with a masked definition. `None` if it has no usable name.
    pub fn tool(&self, definition: Json<'_>) -> Option<Tool> {
        let tool = Tool::new(definition)?;
        let known = self.known();
        let values = Vec::from_iter(known.values_in(tool.definition.view()));
        if values.is_empty() {
            return Some(tool);
        }
        // A pin holds the masks of the config, and of the release, that wrote it. Each choice of masks is the same tool.
        let with_masks = |chosen: &dyn Fn(&str) -> bool| {
            tool.definition
                .view()
                .rewrite(|text, _| known.replace(text, |found| chosen(found.value)))
        };
        let mut forms = vec![tool.definition.clone()];
        if values.len() > COMBINED {
            forms.extend(with_masks(&|_| true));
        } else {
            for choice in 1..1_u32 << values.len() {
                let is_chosen = |value: &str| {
                    (0..)
                        .zip(&values)
                        .any(|(bit, it)| *it == value && choice >> bit & 1 == 1)
                };
                forms.extend(with_masks(&is_chosen));
            }
        }
        let shown = self.definition(tool.definition.view(), false);
        tool.shown_as(shown.view(), &forms)
    }
}
