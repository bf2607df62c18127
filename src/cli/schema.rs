//! `metamcp schema`.

use crate::core::error::Result;
use crate::core::output::Answer;
use crate::{config, method};

#[derive(clap::Args)]
pub struct Schema {
    #[arg(value_enum)]
    of: Document,
}

#[derive(Clone, clap::ValueEnum)]
enum Document {
    Config,
    Method,
}

impl Schema {
    pub fn run(self) -> Result<Answer> {
        let schema = match self.of {
            Document::Config => config::schema(),
            Document::Method => method::json_schema(),
        };
        Answer::Yes.saying(&format!("{:#}", schema.as_value()))
    }
}
