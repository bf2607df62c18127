//! Keyword search: BM25F over names, servers, descriptions and parameters.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::terms::{synonyms, terms};
use crate::core::json::Json;
use crate::tool::Tool;

const FIELDS: usize = 5;
/// The weights of a [`Document`]'s fields.
const WEIGHTS: [f32; FIELDS] = [3.0, 1.5, 1.0, 0.5, 0.3];
const SATURATION: f32 = 0.9;
const LENGTH_EFFECT: f32 = 0.7;
/// What a synonym is worth beside the word that was typed.
const SYNONYM: f32 = 0.5;

/// A number for each field.
type PerField = [f32; FIELDS];

/// A tool or Method: its name, server, description, parameter names and their descriptions.
pub struct Document([String; FIELDS]);

impl Document {
    pub fn new(name: &str, server: &str, description: &str, input_schema: Json<'_>) -> Self {
        let parameters: Vec<_> = input_schema
            .get("properties")
            .into_iter()
            .flat_map(Json::members)
            .collect();
        let names: Vec<_> = parameters.iter().map(|(name, _)| &**name).collect();
        let descriptions: Vec<_> = parameters
            .iter()
            .filter_map(|(_, schema)| schema.get_str("description"))
            .collect();
        Self([
            name.to_owned(),
            server.to_owned(),
            description.to_owned(),
            names.join(" "),
            descriptions.join(" "),
        ])
    }

    pub fn of_tool(server: &str, tool: &Tool) -> Self {
        Self::new(&tool.name, server, &tool.description(), tool.input_schema())
    }
}

/// The terms of one server's tools. Each server has its own, so a new listing rebuilds only that.
#[derive(Default)]
pub struct Index {
    postings: HashMap<String, Vec<Posting>>,
    /// The documents by `name` and by `server/name`, in lower case.
    named: HashMap<String, Vec<usize>>,
    documents: usize,
    total_lengths: PerField,
}

/// A term in one field of one document. A document's postings stand together.
struct Posting {
    document: usize,
    field: usize,
    count: f32,
    length: f32,
}

#[derive(Clone, Copy)]
pub struct Hit {
    /// Which of the indexes that were searched, and which document in it.
    pub index: usize,
    pub document: usize,
    /// The share of the best score that the query could get, which is below 1; plus 1 if the query is its name.
    pub confidence: f32,
}

impl Hit {
    pub fn is_exact(&self) -> bool {
        self.confidence >= 1.0
    }
}

impl Index {
    pub fn new(documents: impl Iterator<Item = Document>) -> Self {
        let mut index = Self::default();
        for document in documents {
            index.add(&document);
        }
        index
    }

    fn add(&mut self, Document(fields): &Document) {
        let [name, server, ..] = fields;
        let document = self.documents;
        for name in [name, &format!("{server}/{name}")] {
            self.named.entry(name.to_lowercase()).or_default().push(document);
        }
        for (field, (text, total)) in fields.iter().zip(&mut self.total_lengths).enumerate() {
            let terms = terms(text);
            let length = terms.len() as f32;
            *total += length;
            for term in terms {
                let postings = self.postings.entry(term).or_default();
                match postings
                    .last_mut()
                    .filter(|last| (last.document, last.field) == (document, field))
                {
                    Some(last) => last.count += 1.0,
                    None => postings.push(Posting {
                        document,
                        field,
                        count: 1.0,
                        length,
                    }),
                }
            }
        }
        self.documents += 1;
    }
}

/// The documents that match `query`, in the order of `indexes`.
///
/// One that `shown` rejects is no hit, and its terms do not count as seen, so scores do not give away what it says.
pub fn matches(query: &str, indexes: &[&Index], shown: impl Fn(usize, usize) -> bool) -> Vec<Hit> {
    let corpus = Corpus::new(indexes, &shown);
    let mut scores = Vec::new();
    let mut best_possible = 0.0;
    for term in BTreeSet::from_iter(terms(query)) {
        let (rarity, mut found) = corpus.score(&term);
        best_possible += rarity;
        for synonym in synonyms(&term) {
            // However rare a synonym is, it says no more than the word that it stands for.
            let (its_rarity, more) = corpus.score(synonym);
            let worth = SYNONYM * (rarity / its_rarity).min(1.0);
            found.extend(more.into_iter().map(|hit| Hit {
                confidence: worth * hit.confidence,
                ..hit
            }));
        }
        scores.extend(merge(found, f32::max));
    }
    for hit in &mut scores {
        hit.confidence /= best_possible;
    }
    let name = query.to_lowercase();
    for (index, Index { named, .. }) in indexes.iter().enumerate() {
        let named = named
            .get(&name)
            .into_iter()
            .flatten()
            .filter(|document| shown(index, **document));
        scores.extend(named.map(|&document| Hit {
            index,
            document,
            confidence: 1.0,
        }));
    }
    merge(scores, |a, b| a + b)
}

/// The `most` best of `hits`, best first.
pub fn best(mut hits: Vec<Hit>, most: usize) -> Vec<Hit> {
    let order = |a: &Hit, b: &Hit| b.confidence.total_cmp(&a.confidence).then_with(|| by_place(a, b));
    if most < hits.len() {
        hits.select_nth_unstable_by(most, order);
        hits.truncate(most);
    }
    hits.sort_by(order);
    hits
}

/// One hit for each document, with its scores combined. The sort is quick, as `hits` is a few sorted runs.
pub(super) fn merge(mut hits: Vec<Hit>, combine: impl Fn(f32, f32) -> f32) -> Vec<Hit> {
    hits.sort_by(by_place);
    hits.dedup_by(|next, kept| {
        let same = by_place(next, kept).is_eq();
        if same {
            kept.confidence = combine(kept.confidence, next.confidence);
        }
        same
    });
    hits
}

fn by_place(a: &Hit, b: &Hit) -> Ordering {
    (a.index, a.document).cmp(&(b.index, b.document))
}

/// Several indexes, taken as one.
struct Corpus<'a> {
    indexes: &'a [&'a Index],
    shown: &'a dyn Fn(usize, usize) -> bool,
    documents: f32,
    mean_lengths: PerField,
}

impl<'a> Corpus<'a> {
    fn new(indexes: &'a [&'a Index], shown: &'a dyn Fn(usize, usize) -> bool) -> Self {
        let documents = indexes.iter().map(|index| index.documents).sum::<usize>() as f32;
        let mean = |field| {
            indexes
                .iter()
                .filter_map(|index| index.total_lengths.get(field))
                .sum::<f32>()
                / documents
        };
        Self {
            indexes,
            shown,
            documents,
            mean_lengths: std::array::from_fn(mean),
        }
    }

    /// How rare `term` is, and the score of each document that holds it, which is less than that.
    fn score(&self, term: &str) -> (f32, Vec<Hit>) {
        let mut hits = Vec::new();
        for (index, Index { postings, .. }) in self.indexes.iter().enumerate() {
            for fields in postings
                .get(term)
                .into_iter()
                .flat_map(|all| all.chunk_by(|a, b| a.document == b.document))
            {
                if let Some(&Posting { document, .. }) = fields.first().filter(|at| (self.shown)(index, at.document)) {
                    let weight: f32 = fields.iter().filter_map(|posting| self.weigh(posting)).sum();
                    hits.push(Hit {
                        index,
                        document,
                        confidence: weight / (weight + SATURATION),
                    });
                }
            }
        }
        let holders = hits.len() as f32;
        let rarity = (1.0 + (self.documents - holders + 0.5) / (holders + 0.5)).ln();
        for hit in &mut hits {
            hit.confidence *= rarity;
        }
        (rarity, hits)
    }

    fn weigh(
        &self,
        Posting {
            field, count, length, ..
        }: &Posting,
    ) -> Option<f32> {
        let relative_length = length / self.mean_lengths.get(*field)?;
        Some(WEIGHTS.get(*field)? * count / (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * relative_length))
    }
}
