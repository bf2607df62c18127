//! The model for search by meaning.

use super::{Doctor, Level, Report};
use crate::catalog::semantic::local::files::{self, FILES, NAME};

impl Doctor<'_> {
    pub(super) fn model(&self, report: &mut Report<'_>) {
        let Some(folder) = files::fetched() else { return };
        match FILES.iter().try_for_each(|file| file.read(&folder).map(drop)) {
            Ok(()) => report.ok(format!("{NAME} is in {}", folder.display())),
            Err(error) => {
                let message = format!("the model cannot be used: {}", error.message);
                report.add(Level::Warning, message, "run `metamcp model fetch`");
            }
        }
    }
}
