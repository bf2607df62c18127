//! Keyword search: BM25F over names, servers, descriptions and parameters.

use std::collections::{BTreeSet, HashMap};

use rust_stemmers::{Algorithm, Stemmer};

use crate::json::Json;
use crate::tool::Tool;

/// The weights of a [`Document`]'s fields.
const WEIGHTS: [f32; 5] = [3.0, 1.5, 1.0, 0.5, 0.3];
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;

/// A tool or Method: its name, server, description, parameter names and their descriptions.
pub struct Document([String; 5]);

impl Document {
    pub fn new(name: &str, server: &str, description: &str, input_schema: Json<'_>) -> Self {
        let parameters: Vec<_> = input_schema.get("properties").into_iter().flat_map(Json::members).collect();
        let names: Vec<_> = parameters.iter().map(|(name, _)| &**name).collect();
        let descriptions: Vec<_> = parameters.iter().filter_map(|(_, schema)| schema.get_str("description")).collect();
        Self([name.to_owned(), server.to_owned(), description.to_owned(), names.join(" "), descriptions.join(" ")])
    }

    pub fn of_tool(server: &str, tool: &Tool) -> Self {
        Self::new(&tool.name, server, &tool.description(), tool.input_schema())
    }
}

/// The terms of one server's tools. Each server has its own, so a new listing rebuilds only that.
pub struct Index {
    /// Term to the documents that hold it, each with the term's weighted count.
    postings: HashMap<String, Vec<(usize, f32)>>,
    lengths: Vec<f32>,
}

pub struct Hit {
    /// Which of the indexes that were searched, and which document in it.
    pub index: usize,
    pub document: usize,
    /// From 0 to 1: the share of the best score that the query could get.
    pub confidence: f32,
}

impl Index {
    pub fn new(documents: impl Iterator<Item = Document>) -> Self {
        let mut index = Self { postings: HashMap::new(), lengths: Vec::new() };
        for (number, Document(fields)) in documents.enumerate() {
            let mut counts = HashMap::<String, f32>::new();
            for (text, weight) in fields.iter().zip(WEIGHTS) {
                terms(text).into_iter().for_each(|term| *counts.entry(term).or_default() += weight);
            }
            index.lengths.push(counts.values().sum());
            counts.into_iter().for_each(|(term, count)| index.postings.entry(term).or_default().push((number, count)));
        }
        index
    }
}

/// The documents that hold any term of `query`, best first.
pub fn rank(query: &str, indexes: &[&Index]) -> Vec<Hit> {
    let documents = indexes.iter().map(|index| index.lengths.len()).sum::<usize>() as f32;
    let mean_length = indexes.iter().flat_map(|index| &index.lengths).sum::<f32>() / documents;
    let (mut scores, mut best_possible) = (HashMap::<(usize, usize), f32>::new(), 0.0);
    for term in BTreeSet::from_iter(terms(query)) {
        let postings = || {
            indexes.iter().enumerate().filter_map(|(number, index)| Some((number, *index, index.postings.get(&term)?)))
        };
        let holders = postings().map(|(.., holders)| holders.len()).sum::<usize>() as f32;
        let rarity = (1.0 + (documents - holders + 0.5) / (holders + 0.5)).ln();
        best_possible += rarity;
        for (number, index, holders) in postings() {
            for (document, count) in holders {
                let length = index.lengths.get(*document).map_or(1.0, |length| length / mean_length);
                *scores.entry((number, *document)).or_default() +=
                    rarity * count / (count + SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length));
            }
        }
    }
    let mut hits: Vec<_> = scores
        .into_iter()
        .map(|((index, document), score)| Hit { index, document, confidence: score / best_possible })
        .collect();
    hits.sort_by(|a, b| b.confidence.total_cmp(&a.confidence).then((a.index, a.document).cmp(&(b.index, b.document))));
    hits
}

/// The stemmed words of `text`, with identifiers split.
fn terms(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in text.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    let stemmer = Stemmer::create(Algorithm::English);
    spaced.to_lowercase().split_whitespace().map(|word| stemmer.stem(word).into_owned()).collect()
}
