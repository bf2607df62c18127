//! A compiled policy set.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::builtin;
use super::cache::Cache;
use super::entities::RequestEntities;
use super::index::{Index, Resource};
use super::request::{EntitiesJson, RecordedRequest};
use super::requirements::Requirements;
use super::rule::Rule;
use super::slice::{Authorization, PolicySlice};
use crate::core::error::{Error, Result};
use crate::core::files;

#[derive(Debug)]
pub struct Rules {
    index: Index<Arc<Rule>>,
    /// Slices are cached. Decisions never are.
    slices: Cache<RequestEntities, PolicySlice>,
    /// Those of recorded requests whose entities are not written as the gateway would write them.
    foreign_slices: Cache<EntitiesJson, PolicySlice>,
}

/// The policies in the `.cedar` files among `sources`, by name. Errors call each file by its path in `folder`.
pub fn parse_rules(sources: &BTreeMap<String, String>, folder: Option<&Path>) -> Result<BTreeMap<String, Arc<Rule>>> {
    let mut by_name = BTreeMap::<String, Arc<Rule>>::new();
    for (file, text) in sources
        .iter()
        .filter(|(file, _)| files::strip_suffix(file, ".cedar").is_some())
    {
        let label = label(folder, file);
        for rule in Rule::parse_file(file, &label, text)? {
            if let Some(first) = by_name.get(&rule.name) {
                let error = Error::new(format!(
                    "the @id `{}` is also at {}:{}",
                    rule.name, first.file, first.line
                ));
                return Err(error
                    .at(format!("{label}:{}", rule.line))
                    .help("give each policy its own"));
            }
            by_name.insert(rule.name.clone(), Arc::new(rule));
        }
    }
    Ok(by_name)
}

/// What errors call the source `name` of a policy in `folder`.
pub fn label(folder: Option<&Path>, name: &str) -> String {
    match folder {
        Some(folder) if !name.starts_with(builtin::PREFIX) => folder.join(name).display().to_string(),
        _ => name.to_owned(),
    }
}

impl Rules {
    pub fn new(by_name: &BTreeMap<String, Arc<Rule>>) -> Self {
        let errors_matter = true;
        let index = Index::new(
            by_name
                .values()
                .map(|rule| (Requirements::of(rule, errors_matter), rule.clone())),
        );
        Self {
            index,
            slices: Cache::default(),
            foreign_slices: Cache::default(),
        }
    }

    /// The slice for requests about `entities`, written as the gateway writes them.
    pub fn slice(&self, entities: &RequestEntities) -> Result<Arc<PolicySlice>> {
        self.slices
            .get(entities, || self.new_slice(entities, EntitiesJson::new(entities)))
    }

    /// Decides a recorded `request` again. `entities` is what [`RecordedRequest::read_entities`] found in it.
    pub fn replay(&self, request: &RecordedRequest<'_>, entities: &RequestEntities) -> Result<Authorization> {
        let slice = self.slice(entities)?;
        if slice.json.is_text_of(request) {
            return slice.authorize(request.context);
        }
        // Another implementation may order or add entities in its own way. What counts is the text that was recorded.
        let json = EntitiesJson::copied_from(request);
        self.foreign_slices
            .get(&json, || self.new_slice(entities, json.clone()))?
            .authorize(request.context)
    }

    /// A slice, and its weight in a cache.
    fn new_slice(&self, entities: &RequestEntities, json: EntitiesJson) -> Result<(PolicySlice, usize)> {
        let slice = PolicySlice::new(
            json,
            self.index.find(&entities.principal, Resource::of(&entities.target)),
        )?;
        let weight = slice.rules.len() + slice.json.entities.text().len() / 100;
        Ok((slice, weight))
    }
}
