//! `metamcp completions`.

use crate::core::error::{Error, Result};
use crate::core::output::Answer;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut program: clap::Command) -> Result<Answer> {
        // The generator panics if a write fails, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "metamcp", &mut script);
        Answer::Yes.saying(&String::from_utf8(script).map_err(Error::new)?.replace('\t', "    "))
    }
}
