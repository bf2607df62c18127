//! `metamcp policy schema`.

use super::{Context, Which};
use crate::cli::output::Answer;
use crate::error::{Error, Result};
use crate::policy::Folder;

#[derive(clap::Args)]
pub struct Schema {
    #[command(flatten)]
    which: Which,
}

impl Schema {
    /// The policies are not compiled: an editor needs the schema most while they are wrong.
    pub fn run(self, context: &Context) -> Result<Answer> {
        let schema = Folder::read(self.which.places(context)?.policies.present())?.schema_document()?;
        Answer::Yes.saying(&match context.flags.json {
            true => schema.to_json_string().map_err(Error::new)?,
            false => schema.to_cedarschema().map_err(Error::new)?,
        })
    }
}
