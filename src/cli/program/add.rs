use super::flags::Context;
use crate::cli::output::Answer;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Add {}

impl Add {
    pub fn run(self, _: &Context) -> Result<Answer> {
        Err(Error::new("this command is not built yet"))
    }
}
