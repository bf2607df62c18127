//! `metamcp schema`.

use crate::cli::output::Answer;
use crate::error::Result;
use crate::{config, method};

#[derive(clap::Args)]
pub struct Schema {
    #[arg(value_enum)]
    of: Subject,
}

#[derive(Clone, clap::ValueEnum)]
enum Subject {
    Config,
    Method,
}

impl Schema {
    pub fn run(self) -> Result<Answer> {
        let schema = match self.of {
            Subject::Config => config::schema(),
            Subject::Method => method::json_schema(),
        };
        Answer::Yes.saying(&format!("{:#}", schema.as_value()))
    }
}
