//! Which of the config's values are masked. It names them, and shows none.

use std::collections::{BTreeMap, BTreeSet};

use super::{Doctor, Level, Report};
use crate::config::{Config, Expander};
use crate::core::text::quoted;
use crate::secrets::Masking;

impl Doctor<'_> {
    pub(super) fn masking(&self, config: &Config, expander: &Expander<'_>, report: &mut Report<'_>) {
        let (credentials, warnings) = config.credentials(expander);
        self.masker.learn_all(&credentials);
        for warning in &warnings {
            report.warn(warning);
        }

        // A setting may hold several credentials, and is listed by the one that is masked most widely.
        let mut widest = BTreeMap::new();
        for credential in &credentials {
            let name = if credential.name.is_empty() {
                "args"
            } else {
                &credential.name
            };
            let masking = widest.entry((&credential.server, name)).or_insert(credential.masking);
            *masking = credential.masking.min(*masking);
        }
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for ((server, name), masking) in widest {
            groups.entry((server, masking)).or_default().insert(name);
        }
        for ((server, masking), names) in groups {
            let how = match masking {
                Masking::Everywhere => "masked",
                Masking::InContext => "masked only where it stands as a credential, since it is a common word",
                Masking::TooShort => "left in the clear, since it is too short to tell from other text",
                Masking::Public => continue,
            };
            let message = format!("`{server}`: {how}: {}", quoted(names));
            match masking {
                Masking::Everywhere => report.ok(message),
                _ => report.add(
                    Level::Note,
                    message,
                    "choose a long, random value, or name it in the entry's `secrets`",
                ),
            }
        }
    }
}
