//! `metamcp policy schema`.

use super::shared::FolderArgument;
use crate::cli::flags::Context;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::policy::Folder;

#[derive(clap::Args)]
pub struct Schema {
    #[command(flatten)]
    folder_argument: FolderArgument,
}

impl Schema {
    /// The policies are not compiled: an editor needs the schema most while they are wrong.
    pub fn run(self, context: &Context) -> Result<Answer> {
        let schema = Folder::read(self.folder_argument.places(context)?.policies.present())?.schema_document()?;
        Answer::Yes.saying(&if context.flags.json {
            schema.to_json_string().map_err(Error::new)?
        } else {
            schema.to_cedarschema().map_err(Error::new)?
        })
    }
}
