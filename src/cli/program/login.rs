use super::flags::Context;
use crate::cli::output::Answer;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Login {}

impl Login {
    pub fn run(self, _: &Context) -> Result<Answer> {
        Err(Error::new("this command is not built yet"))
    }
}

#[derive(clap::Args)]
pub struct Logout {}

impl Logout {
    pub fn run(self, _: &Context) -> Result<Answer> {
        Err(Error::new("this command is not built yet"))
    }
}
