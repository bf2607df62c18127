//! `metamcp policy check`.

use serde_json::json;

use super::shared::FolderArgument;
use crate::cli::flags::Context;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::output::Answer;
use crate::core::text::count;
use crate::json::json_line;
use crate::policy::Policy;
use crate::review::{self, Inventory, pins};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    folder_argument: FolderArgument,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let places = self.folder_argument.places(context)?;
        let folder = places.policies.present();
        // A folder that cannot be read has not been found invalid.
        folder.map(files::list).transpose()?;
        let (policies, errors, mut warnings) = match Policy::check(folder) {
            Ok((policy, mut warnings)) => {
                let inventory = Inventory::read(&places)?;
                let ours = review::warnings(&policy, &inventory)
                    .into_iter()
                    .chain(pins::stale(&policy.folder, &inventory));
                warnings.extend(ours.map(Error::new));
                (policy.own_rules().len(), Vec::new(), warnings)
            }
            Err(errors) => (0, errors, Vec::new()),
        };
        let path = places.policies.path.display();
        if folder.is_none() {
            let warning = Error::new(format!("there is no {path}, so the built-in default is in force"));
            warnings.push(warning.help("`metamcp policy init` writes a stricter starter"));
        }
        let ok = errors.is_empty() && (warnings.is_empty() || !self.strict);
        if context.flags.json {
            let rows = |list: &[Error]| {
                Vec::from_iter(list.iter().map(|one| json!({"message": one.message, "help": one.help})))
            };
            let report = json!({"ok": ok, "policies": policies, "errors": rows(&errors), "warnings": rows(&warnings)});
            return Answer::of(ok).saying(&json_line(&report));
        }
        let labelled = errors
            .iter()
            .map(|one| ("error", one))
            .chain(warnings.iter().map(|one| ("warning", one)));
        let mut lines = Vec::new();
        for (label, Error { message, help, .. }) in labelled {
            lines.push(format!("{label}: {message}"));
            lines.extend(help.iter().map(|help| format!("help: {help}")));
        }
        lines.push(match errors.len() {
            0 => format!(
                "Valid: {policies} {}, {}.",
                if policies == 1 { "policy" } else { "policies" },
                count(warnings.len(), "warning")
            ),
            errors => format!("Invalid: {} in {path}.", count(errors, "error")),
        });
        Answer::of(ok).saying(&lines.join("\n"))
    }
}
