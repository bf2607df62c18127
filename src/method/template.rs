//! JSON with `${input…}` and `${steps…}` references. They are found once, at load, so what they give is never expanded.

use std::collections::HashMap;

use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, Kind};
use crate::refusal::{Code, Delivery, Refusal};

pub enum Template {
    Literal(JsonBuf),
    /// A string that is one reference. It keeps the value's type.
    Value(Reference),
    /// A longer string: text, each piece followed by a reference.
    Text(Vec<(String, Option<Reference>)>),
    Array(Vec<Template>),
    Object(Vec<(JsonBuf, Template)>),
}

pub struct Reference {
    source: String,
    /// The index of a step, or `None` for the input.
    step: Option<usize>,
    path: Vec<String>,
}

/// What references can reach: the input, and the parts of the finished steps' results that are referred to.
pub struct Scope<'a> {
    pub input: Json<'a>,
    /// By the step's index, and then by the path in its result or in its `{"gap": …}`.
    pub steps: HashMap<(usize, &'a [String]), JsonBuf>,
}

/// The parts of a dotted path.
pub fn path(text: &str) -> Result<Vec<String>> {
    let part = |part: &str| match part {
        "" => Err(Error::new(format!("`{text}` has an empty part"))),
        // Harmless here, but manifests are shared with the TypeScript MetaMCP.
        "__proto__" | "prototype" | "constructor" => {
            Err(Error::new(format!("`{text}` must not have the part `{part}`")))
        }
        _ => Ok(part.to_owned()),
    };
    text.split('.').map(part).collect()
}

/// The value at `path` in a step's result, where `json` stands for its first text block read as JSON.
pub fn in_result(result: Json<'_>, path: &[String]) -> Option<JsonBuf> {
    match path.split_first() {
        Some((first, rest)) if first == "json" => {
            let block = result
                .get("content")?
                .items()
                .find(|block| block.get_str("type").as_deref() == Some("text"))?;
            Json::parse(&block.get_str("text")?)
                .ok()?
                .follow(rest)
                .map(Json::to_buf)
        }
        // A server may leave it out when it is false.
        Some((first, [])) if first == "isError" => Some(JsonBuf::of(&crate::tool::is_error(result))),
        _ => result.follow(path).map(Json::to_buf),
    }
}

impl Reference {
    fn new(source: &str, earlier: &[&str]) -> Result<Self> {
        let parts = path(source)?;
        let (step, path) = match parts.as_slice() {
            [root, path @ ..] if root == "input" => (None, path),
            [root, id, path @ ..] if root == "steps" => {
                let unknown = || Error::new(format!("${{{source}}} refers to `{id}`, which is not an earlier step"));
                (
                    Some(earlier.iter().position(|earlier| earlier == id).ok_or_else(unknown)?),
                    path,
                )
            }
            _ => {
                return Err(Error::new(format!(
                    "${{{source}}} must start with `input` or `steps.ID`"
                )));
            }
        };
        Ok(Self {
            source: source.to_owned(),
            step,
            path: path.to_vec(),
        })
    }

    fn value<'a>(&'a self, scope: &'a Scope<'a>) -> Result<Json<'a>, Refusal> {
        let value = match self.step {
            None => scope.input.follow(&self.path),
            Some(index) => scope.steps.get(&(index, self.path.as_slice())).map(JsonBuf::view),
        };
        value.ok_or_else(|| {
            Refusal::new(
                Code::InvalidArguments,
                Delivery::NotACall,
                format!("The reference ${{{}}} has no value.", self.source),
            )
        })
    }
}

impl Template {
    /// `place` is the JSON path of `json` in its manifest.
    /// `earlier` is the ids of the steps that it may refer to, and `place` is what errors call it.
    pub fn new(json: Json<'_>, place: &str, earlier: &[&str]) -> Result<Self> {
        Ok(match (json.kind(), json.as_str()) {
            (Kind::Array, _) => {
                let items = json
                    .items()
                    .enumerate()
                    .map(|(index, item)| Self::new(item, &format!("{place}[{index}]"), earlier));
                Self::Array(items.collect::<Result<_>>()?)
            }
            (Kind::Object, _) => {
                let members = json
                    .members()
                    .map(|(key, value)| Ok((JsonBuf::of(&key), Self::new(value, &format!("{place}.{key}"), earlier)?)));
                Self::Object(members.collect::<Result<_>>()?)
            }
            (_, Some(text)) if text.contains("${") => Self::text(&text, earlier).map_err(|error| error.at(place))?,
            _ => Self::Literal(json.to_buf()),
        })
    }

    fn text(text: &str, earlier: &[&str]) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let (source, after) = after
                .split_once('}')
                .ok_or_else(|| Error::new("a `${` is never closed"))?;
            let reference = Reference::new(source, earlier)?;
            if pieces.is_empty() && before.is_empty() && after.is_empty() {
                return Ok(Self::Value(reference));
            }
            pieces.push((before.to_owned(), Some(reference)));
            rest = after;
        }
        pieces.push((rest.to_owned(), None));
        Ok(Self::Text(pieces))
    }

    /// The whole result of the step at `index`.
    pub fn result_of(index: usize, id: &str) -> Self {
        Self::Value(Reference {
            source: format!("steps.{id}"),
            step: Some(index),
            path: Vec::new(),
        })
    }

    /// The index of the step, and the path in its result, of each reference to a step.
    pub fn needs(&self) -> Vec<(usize, &[String])> {
        let references = match self {
            Self::Literal(_) => Vec::new(),
            Self::Value(reference) => vec![reference],
            Self::Text(pieces) => pieces.iter().filter_map(|(_, reference)| reference.as_ref()).collect(),
            Self::Array(items) => return items.iter().flat_map(Self::needs).collect(),
            Self::Object(members) => return members.iter().flat_map(|(_, value)| value.needs()).collect(),
        };
        references
            .into_iter()
            .filter_map(|reference| Some((reference.step?, reference.path.as_slice())))
            .collect()
    }

    /// Fills in the references. It stops as soon as the text passes `limit` bytes.
    pub fn render(&self, scope: &Scope<'_>, limit: usize) -> Result<JsonBuf, Refusal> {
        let mut out = Bounded {
            text: String::new(),
            limit,
        };
        self.write(scope, &mut out)?;
        Json::parse(&out.text)
            .map(Json::to_buf)
            .map_err(|invalid| Refusal::new(Code::TooLarge, Delivery::NotACall, format!("The value is {invalid}.")))
    }

    fn write(&self, scope: &Scope<'_>, out: &mut Bounded) -> Result<(), Refusal> {
        let separator = |index| if index > 0 { "," } else { "" };
        match self {
            Self::Literal(json) => out.push(json.text()),
            Self::Value(reference) => out.push(reference.value(scope)?.text()),
            Self::Text(pieces) => {
                let mut text = Bounded {
                    text: String::new(),
                    limit: out.limit,
                };
                for (piece, reference) in pieces {
                    text.push(piece)?;
                    if let Some(value) = reference.as_ref().map(|reference| reference.value(scope)).transpose()? {
                        text.push(&value.as_str().unwrap_or_else(|| value.compact().into_text().into()))?;
                    }
                }
                out.push(JsonBuf::of(&text.text).text())
            }
            Self::Array(items) => {
                out.push("[")?;
                for (index, item) in items.iter().enumerate() {
                    out.push(separator(index))?;
                    item.write(scope, out)?;
                }
                out.push("]")
            }
            Self::Object(members) => {
                out.push("{")?;
                for (index, (key, value)) in members.iter().enumerate() {
                    out.push(&[separator(index), key.text(), ":"].concat())?;
                    value.write(scope, out)?;
                }
                out.push("}")
            }
        }
    }
}

struct Bounded {
    text: String,
    limit: usize,
}

impl Bounded {
    fn push(&mut self, text: &str) -> Result<(), Refusal> {
        if self.text.len() + text.len() > self.limit {
            return Err(Refusal::new(
                Code::TooLarge,
                Delivery::NotACall,
                format!("The value is over the limit of {} bytes.", self.limit),
            ));
        }
        self.text.push_str(text);
        Ok(())
    }
}
