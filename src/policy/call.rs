//! A call that someone wants to make.

use std::sync::Arc;

use super::args::ArgumentError;
use crate::core::digest::Digest;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::policy::entities::MethodFacts;

#[derive(Debug)]
pub struct Call {
    pub server: String,
    pub tool: String,
    pub args: Arguments,
    /// The Method that it is a step of.
    pub step_of: Option<Arc<MethodFacts>>,
}

/// A JSON object that every reader understands alike.
#[derive(Debug)]
pub struct Arguments {
    json: JsonBuf,
    digest: Digest,
    /// For `policy replay`: the arguments that are given as a record shows them. The ledger refuses a decision on such.
    pub already_parsed: Vec<String>,
}

impl Arguments {
    pub fn new(json: JsonBuf) -> Result<Self, ArgumentError> {
        if json.view().kind() != Kind::Object {
            return Err(ArgumentError::NotAnObject);
        }
        let canonical = json.view().canonical();
        match canonical.duplicate_key {
            Some(key) => Err(ArgumentError::DuplicateKey(key)),
            None => Ok(Self {
                digest: canonical.digest(),
                json,
                already_parsed: Vec::new(),
            }),
        }
    }

    pub fn json(&self) -> Json<'_> {
        self.json.view()
    }

    /// A digest that no other arguments have, even if they differ only past a double's precision.
    pub fn exact_digest(&self) -> Digest {
        Digest::of(&[self.json().exact_form().text()])
    }

    pub fn digest(&self) -> &Digest {
        &self.digest
    }
}
