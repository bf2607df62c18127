//! Finding the credentials among a config's settings, and choosing where each is masked.
//!
//! Masking a common word would damage every file that has it. So a value that is a well-known default, or that the
//! config also gives in the open, is masked only where it stands as a credential.

use percent_encoding::percent_decode_str;

use super::recognise::{self, is_credential};

/// A shorter value would match ordinary text.
pub const SHORTEST: usize = 8;
/// The same, for a value that an entry's `secrets` names.
const SHORTEST_DECLARED: usize = 4;

/// A value that a server is given, under the name of its variable, header, flag or reference.
#[derive(Clone)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

/// All that one entry gives its server.
#[derive(Default)]
pub struct EntrySettings {
    pub server: String,
    pub settings: Vec<Setting>,
    /// The same, without what a reference such as `${API_TOKEN}` put in. Only these can show a value to be public.
    pub open_settings: Vec<Setting>,
    /// Its toolsets, and the words of its description.
    pub labels: Vec<String>,
    /// The names in its `secrets` and `notSecrets`.
    pub secrets: Vec<String>,
    pub not_secrets: Vec<String>,
}

#[derive(Clone)]
pub struct Credential {
    pub server: String,
    /// The setting that holds it.
    pub name: String,
    pub value: String,
    pub context: Context,
    pub masking: Masking,
}

/// Only where it is from, since the rest is the credential.
impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Credential")
            .field(&self.server)
            .field(&self.name)
            .finish()
    }
}

/// What shows that a value stands as a credential.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Context {
    /// It is between `:` and `@`.
    UrlPassword,
    /// It follows this name.
    After(String),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Masking {
    Everywhere,
    InContext,
    TooShort,
    /// Its name, or its entry's `notSecrets`, says that it is no secret.
    Public,
}

/// The credentials of `entries`. `folder` is the project's, whose path is no secret.
pub fn credentials(entries: &[EntrySettings], folder: &str) -> Vec<Credential> {
    let mut public = vec![folder];
    for entry in entries {
        public.extend(entry.labels.iter().map(String::as_str));
        public.extend(
            entry
                .open_settings
                .iter()
                .flat_map(|setting| entry.public_parts(setting)),
        );
    }
    let is_common = |value: &str| {
        recognise::is_well_known(value)
            || entries.iter().any(|entry| entry.server.contains(value))
            || recognise::is_wordlike(value) && public.iter().any(|text| has_word(text, value))
    };
    let mut found = Vec::new();
    for entry in entries {
        for setting in &entry.settings {
            let is_declared = is_listed(&entry.secrets, &setting.name);
            for (context, value) in secret_parts(setting, is_declared) {
                let length = value.chars().count();
                let masking = if is_declared && length >= SHORTEST_DECLARED {
                    Masking::Everywhere
                } else if entry.clears(&context, &value) {
                    Masking::Public
                } else if length < SHORTEST {
                    Masking::TooShort
                } else if is_common(&value) {
                    Masking::InContext
                } else {
                    Masking::Everywhere
                };
                found.push(Credential {
                    server: entry.server.clone(),
                    name: setting.name.clone(),
                    value,
                    context,
                    masking,
                });
            }
        }
    }
    found
}

/// Whether `names` has `name`, in any letter case, and with or without a flag's dashes.
pub fn is_listed(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| {
        listed
            .trim_start_matches('-')
            .eq_ignore_ascii_case(name.trim_start_matches('-'))
    })
}

impl EntrySettings {
    /// Whether `value` is said to be no secret. A reference and the variable that it fills hold the same value, so what
    /// `notSecrets` says of either goes for both.
    fn clears(&self, context: &Context, value: &str) -> bool {
        let is_cleared =
            |setting: &Setting| is_listed(&self.not_secrets, &setting.name) && setting.value.contains(value);
        self.settings.iter().any(is_cleared)
            || matches!(context, Context::After(name) if recognise::says_public(name, value))
    }

    /// The parts of `setting` that nobody takes for a secret: a URL's user, host and database, a folder, a package.
    fn public_parts<'a>(&self, Setting { name, value }: &'a Setting) -> Vec<&'a str> {
        if is_listed(&self.secrets, name) || recognise::is_webhook(name, value) {
            return Vec::new();
        }
        let Some((scheme, rest)) = value.split_once("://") else {
            let is_path = value.starts_with(['/', '.', '~', '@']) || std::path::Path::new(value).is_absolute();
            let is_path = is_path && !value.contains('=');
            let is_public = if is_credential(name, value) {
                recognise::says_public(name, value)
            } else {
                is_path || name == "command" || recognise::names_something_public(name)
            };
            return Vec::from_iter(is_public.then_some(value.as_str()));
        };
        let (user_info, location) = rest.rsplit_once('@').unwrap_or(("", rest));
        // A user with no password is often a token.
        let user = user_info.split_once(':').map(|(user, _)| user);
        let scheme = scheme.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '+').next();
        let host_and_database = location
            .split(['?', '#', ';', ' '])
            .take(1)
            .flat_map(|path| path.split('/').take(2));
        scheme.into_iter().chain(user).chain(host_and_database).collect()
    }
}

/// Whether `word` stands in `text` with no letter or digit next to it.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        let before = text.get(..start).and_then(|before| before.chars().next_back());
        let after = text.get(start + word.len()..).and_then(|after| after.chars().next());
        !before.into_iter().chain(after).any(char::is_alphanumeric)
    })
}

/// What may be secret in `setting`, each part with the context that shows it.
fn secret_parts(Setting { name, value }: &Setting, is_declared: bool) -> Vec<(Context, String)> {
    let value = value.trim();
    let after = |name: &str, part: &str| (Context::After(name.to_owned()), part.trim().to_owned());
    let mut parts = Vec::new();
    if is_declared || is_credential(name, value) || recognise::is_token(value) {
        parts.push(after(name, value));
        // `Bearer abc` and `sid=abc; theme=dark` also leak in parts.
        let with_scheme = value
            .split_once(' ')
            .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
        parts.extend(with_scheme.map(|(scheme, rest)| after(scheme, rest)));
        if name.eq_ignore_ascii_case("cookie") {
            parts.extend(
                value
                    .split(';')
                    .filter_map(|pair| pair.split_once('='))
                    .map(|(key, part)| after(key.trim(), part)),
            );
        }
    }
    let is_webhook = recognise::is_webhook(name, value);
    if is_webhook || is_declared && value.contains("://") {
        let segments = value
            .split(['/', '?', '#'])
            .skip(3)
            .filter(|segment| recognise::looks_generated(segment));
        parts.extend(segments.chain([value]).map(|secret| after(name, secret)));
    }
    for (context, secret) in value.split("://").skip(1).flat_map(url_secrets) {
        for spelt in [secret, &secret.replace('+', " ")] {
            parts.push((
                context.clone(),
                percent_decode_str(spelt).decode_utf8_lossy().trim().to_owned(),
            ));
        }
        parts.push((context, secret.trim().to_owned()));
    }
    // `Server=db;Password=abc`, and `host=db password=abc`.
    for separator in [';', ' ']
        .into_iter()
        .filter(|separator| value.contains(*separator) && !value.contains("://"))
    {
        let pairs = value.split(separator).filter_map(|pair| pair.trim().split_once('='));
        let secrets = pairs.filter(|(key, part)| !key.contains('=') && is_credential(key, part));
        parts.extend(secrets.map(|(key, part)| after(key, part.trim_matches(['\'', '"']))));
    }
    parts.retain(|(_, part)| !part.is_empty());
    parts
}

/// What may be a password or a secret parameter in the `rest` of a URL, after its `://`.
///
/// URLs follow flags and each other, and drivers take many that no parser does, such as `mongodb://a:1,b:2`. So where a
/// secret could end in several places, each is taken.
fn url_secrets(rest: &str) -> Vec<(Context, &str)> {
    let authority = rest.split('/').next().unwrap_or_default();
    let mut secrets = Vec::new();
    for user_info in authority.match_indices('@').filter_map(|(at, _)| authority.get(..at)) {
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        secrets.push((Context::UrlPassword, password));
        // GitHub's tokens and Sentry's keys stand in the user's place.
        if password.is_empty() && !user.contains('@') && recognise::looks_generated(user) || recognise::is_token(user) {
            secrets.push((Context::After("//".to_owned()), user));
        }
    }
    let separators: [&[char]; 2] = [&['?', '&', '#'], &['?', '&', '#', ';', ' ']];
    let pairs = separators
        .into_iter()
        .flat_map(|separators| rest.split(separators).skip(1));
    for (key, value) in pairs.filter_map(|pair| pair.split_once('=')) {
        let key = percent_decode_str(key).decode_utf8_lossy();
        if is_credential(&key, value) || key == "sig" {
            secrets.push((Context::After(key.into_owned()), value));
        }
    }
    secrets
}

impl Context {
    /// Whether a value that stands between `before` and `after` has this context.
    pub fn surrounds(&self, before: &str, after: &str) -> bool {
        let ends_with = |text: &str, end: &str| crate::core::files::strip_suffix(text, end).is_some();
        match self {
            Self::UrlPassword => {
                (before.ends_with(':') || ends_with(before, "%3A"))
                    && (after.starts_with('@') || after.starts_with("%40"))
            }
            Self::After(name) => {
                let is_punctuation = |c| matches!(c, '=' | ':' | ' ' | '"' | '\'' | '\\');
                let lead = crate::core::files::strip_suffix(before, "%3D")
                    .unwrap_or(before)
                    .trim_end_matches(is_punctuation);
                lead.len() < before.len() && ends_with(lead, name) && !after.starts_with(char::is_alphanumeric)
            }
        }
    }
}
