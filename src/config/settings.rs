//! Every value that an entry would give its server, gathered so that the credentials among them can be masked.
//!
//! An entry that is switched off, or cannot start, still has credentials that another server may read from a file. So
//! nothing here fails: what cannot be resolved is left out.

use super::entry::Entry;
use super::expand::{self, Expander, Reference};
use crate::secrets::{EntrySettings, Setting, is_credential, is_listed};

pub fn of_entry(server: &str, entry: &Entry, expander: &Expander<'_>) -> EntrySettings {
    let is_secret = |name: &str, value: &str| is_credential(name, value) || is_listed(&entry.secrets, name);
    // A plain word of the description is public. A passphrase that was pasted into it is still a secret.
    let words = entry.description.iter().flat_map(|text| text.split_whitespace());
    let words = words.filter(|word| {
        word.trim_matches(|c: char| c.is_ascii_punctuation())
            .chars()
            .all(char::is_alphabetic)
    });
    EntrySettings {
        server: server.to_owned(),
        settings: gather(entry, expander, &|_, _| false),
        open_settings: gather(entry, expander, &is_secret),
        labels: entry.toolsets.iter().cloned().chain(words.map(str::to_owned)).collect(),
        secrets: entry.secrets.clone(),
        not_secrets: entry.not_secrets.clone(),
    }
}

/// The names in the entry's `secrets` and `notSecrets` that none of its settings has. A typo there would go unseen.
pub fn unknown_names<'a>(entry: &'a Entry, given: &EntrySettings) -> Vec<&'a String> {
    let known = given
        .settings
        .iter()
        .map(|setting| &setting.name)
        .chain(&entry.inherit_env);
    let known: Vec<_> = known.cloned().collect();
    entry
        .secrets
        .iter()
        .chain(&entry.not_secrets)
        .filter(|name| !is_listed(&known, name))
        .collect()
}

/// A reference whose name and value are `left_out` gives nothing.
fn gather(entry: &Entry, expander: &Expander<'_>, left_out: &dyn Fn(&str, &str) -> bool) -> Vec<Setting> {
    let mut referred = Vec::new();
    let mut expanded = |text: &str, own_variables: &[Setting]| {
        let value_of = |reference: Reference<'_>| {
            let own = own_variables.iter().rfind(|variable| variable.name == reference.name);
            let value = expander
                .lookup(reference)
                .ok()
                .or_else(|| Some(own?.value.clone()))
                .unwrap_or_default();
            referred.push(setting(reference.name, &value));
            Ok(if left_out(reference.name, &value) {
                String::new()
            } else {
                value
            })
        };
        expand::fill(text, value_of).unwrap_or_else(|_| text.to_owned())
    };

    let inherited = entry
        .inherit_env
        .iter()
        .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let from_file = entry
        .env_file
        .iter()
        .flat_map(|path| expander.env_file(path).unwrap_or_default());
    let mut settings: Vec<_> = inherited
        .chain(from_file)
        .map(|(name, value)| Setting { name, value })
        .collect();
    settings.extend(
        entry
            .env
            .iter()
            .map(|(name, value)| setting(name, &expanded(&value.0, &[]))),
    );
    let args: Vec<_> = entry.args.iter().map(|arg| expanded(&arg.0, &settings)).collect();
    settings.extend(in_flags(&args));
    settings.extend(args.iter().map(|arg| setting("", arg)));
    settings.extend(
        entry
            .headers
            .iter()
            .map(|(name, value)| setting(name, &expanded(&value.0, &[]))),
    );
    settings.extend(entry.texts().map(|(key, text)| setting(key, &expanded(text, &[]))));
    settings.extend(referred);
    settings
}

fn setting(name: &str, value: &str) -> Setting {
    Setting {
        name: name.to_owned(),
        value: value.to_owned(),
    }
}

/// The settings in `--api-key VALUE`, `--api-key=VALUE`, `API_KEY=VALUE` and `Authorization: VALUE`.
fn in_flags(args: &[String]) -> impl Iterator<Item = Setting> {
    let pairs = args
        .iter()
        .zip(args.iter().skip(1))
        .map(|(flag, value)| (flag.as_str(), value.as_str()));
    let apart = pairs.filter(|(flag, value)| flag.starts_with("--") && !value.starts_with('-'));
    // What follows a URL's scheme is no value of that name.
    let joined = args
        .iter()
        .filter_map(|arg| arg.split_once(['=', ':']))
        .filter(|(_, value)| !value.starts_with("//"));
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    apart
        .chain(joined)
        .filter(move |(name, _)| is_name(name))
        .map(|(name, value)| setting(name, value.trim()))
}
