//! Printing, and the exit status: 0 for yes, 1 for no, 2 if the job could not be done.

use std::io::{self, Write};
use std::process::ExitCode;

use super::error::{Error, ExitStatus, Result};
use super::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Yes,
    No,
}

impl Answer {
    pub fn of(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }

    /// Prints `text` and gives this answer. A no stays a no when nobody reads it.
    pub fn saying(self, text: &str) -> Result<Self> {
        match say(text) {
            Err(error) if self == Self::Yes => Err(error),
            _ => Ok(self),
        }
    }
}

/// Prints lines on stdout. Nothing in them can act on a terminal.
pub fn say(lines: &str) -> Result<()> {
    writeln!(io::stdout().lock(), "{}", text::printable_lines(lines))
        .map_err(|cause| Error::new(format!("cannot write the output: {cause}")))
}

/// Prints a remark on stderr.
pub fn remark(lines: &str) {
    let _ = writeln!(io::stderr().lock(), "{}", text::printable_lines(lines));
}

/// Runs a program's `job` and gives its exit status. `mask` is applied to an error before it is shown.
pub fn conclude(job: impl FnOnce() -> Result<Answer> + Send, mask: impl Fn(&str) -> String) -> ExitCode {
    let ended = std::thread::scope(|scope| {
        let worker = std::thread::Builder::new()
            .stack_size(crate::core::limits::STACK_BYTES)
            .spawn_scoped(scope, job)
            .map_err(Error::new)?;
        worker
            .join()
            .unwrap_or_else(|_| Err(Error::new("an internal fault ended the program").help("please report it")))
    });
    match ended {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(ExitStatus::No as u8),
        Err(error) => {
            let help = error.help.map(|help| format!("\nhelp: {help}")).unwrap_or_default();
            remark(&mask(&format!("error: {}{help}", error.message)));
            ExitCode::from(error.exit_status as u8)
        }
    }
}
