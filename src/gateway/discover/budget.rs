//! Keeping the reply to a search within its budget, since a model pays for every byte of it.

use serde::Serialize;

use super::DEFAULT_LIMIT;
use super::found::Found;
use crate::core::json::JsonBuf;
use crate::core::text::count;

/// Of the reply's text, at the default `limit` or a lower one.
const BUDGET_BYTES: usize = 16_000;
/// Each further hit that is asked for adds about what a tool takes without its schema.
const FURTHER_HIT_BYTES: usize = 600;
/// For the reply's frame, and the note that says what was left out.
const RESERVED_BYTES: usize = 500;
const NOTES_BYTES: usize = 4_000;
/// What the name of a schema's member adds, at most.
const KEY_BYTES: usize = r#""outputSchema":"#.len();

/// The bytes that are left.
struct Room(usize);

impl Room {
    fn take(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.0;
        if fits {
            self.0 -= bytes;
        }
        fits
    }

    /// Keeps as many of the first of `items` as fit, and counts the others.
    fn keep<T: Serialize>(&mut self, items: &mut Vec<T>) -> usize {
        let fitting = items.iter().take_while(|item| self.take(size(item))).count();
        items.drain(fitting..).count()
    }
}

/// With the comma that follows it.
fn size(value: &impl Serialize) -> usize {
    JsonBuf::of(value).text().len() + 1
}

impl Found<'_> {
    /// Gives the room to the hits first, and then to each schema that still fits, best hit first. What was asked for by name stays whole, whatever its
    /// size, since that is the way to get what another reply has left out.
    pub(super) fn fit(&mut self, limit: usize) {
        let further_bytes = FURTHER_HIT_BYTES.saturating_mul(limit.saturating_sub(DEFAULT_LIMIT));
        let budget = BUDGET_BYTES.saturating_add(further_bytes);
        if size(self) <= budget {
            return;
        }
        let named_tools = Vec::from_iter(self.tools.extract_if(.., |tool| tool.is_named));
        let named_methods = Vec::from_iter(self.methods.extract_if(.., |method| method.is_named));
        let notes_left_out = Room(NOTES_BYTES).keep(&mut self.notes);
        let taken = RESERVED_BYTES + size(&(&named_tools, &named_methods, &self.notes));
        let mut room = Room(budget.saturating_sub(taken));

        let tool_schemas = Vec::from_iter(self.tools.iter_mut().map(|tool| tool.input_schema.take()));
        let methods = self.methods.iter_mut();
        let method_schemas = Vec::from_iter(methods.map(|it| (it.input_schema.take(), it.output_schema.take())));
        let hits_left_out = room.keep(&mut self.tools) + room.keep(&mut self.methods) + room.keep(&mut self.servers);

        let mut schemas_left_out = 0;
        for (tool, schema) in self.tools.iter_mut().zip(tool_schemas) {
            if schema.is_none() || room.take(KEY_BYTES + size(&schema)) {
                tool.input_schema = schema;
            } else {
                schemas_left_out += 1;
            }
        }
        for (method, schemas) in self.methods.iter_mut().zip(method_schemas) {
            if room.take(2 * KEY_BYTES + size(&schemas)) {
                (method.input_schema, method.output_schema) = schemas;
            } else {
                schemas_left_out += 1;
            }
        }

        self.tools.splice(..0, named_tools);
        self.methods.splice(..0, named_methods);
        self.notes
            .extend(note(budget, schemas_left_out, hits_left_out, notes_left_out));
    }
}

fn note(budget: usize, schemas: usize, hits: usize, notes: usize) -> Option<String> {
    let mut sentences = Vec::new();
    if schemas > 0 {
        sentences.push(format!(
            "The schemas of {} are left out: to get one, search for SERVER/TOOL or the Method's name.",
            count(schemas, "hit")
        ));
    }
    if hits > 0 {
        sentences.push(format!(
            "{} left out: give another query, or a higher `limit`.",
            are(hits, "further hit")
        ));
    }
    if notes > 0 {
        sentences.push(format!("{} left out: give no query to see all.", are(notes, "note")));
    }
    (!sentences.is_empty()).then(|| {
        format!(
            "This reply has a budget of {} KB. {}",
            budget / 1000,
            sentences.join(" ")
        )
    })
}

fn are(number: usize, noun: &str) -> String {
    format!("{} {}", count(number, noun), if number == 1 { "is" } else { "are" })
}
