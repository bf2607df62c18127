//! What a name, or the look of a value, says about whether it is a credential.

use std::sync::LazyLock;

use regex::Regex;

/// Text that looks like a token, whether or not we know it.
pub static TOKEN_PATTERNS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"\b(gh[pousr]_|github_pat_|glpat-|npm_|hf_|sk-|[sr]k_(live|test)_|xox[a-z]-|AIza)[\w-]{16,}",
        r"\b(AKIA|ASIA)[0-9A-Z]{16}\b",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"\b[Bb]earer +[\w.~+/=-]{16,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(-----END [A-Z ]*PRIVATE KEY-----)?",
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).ok()
});

/// Default passwords and placeholders, in lower case and without separators. They are ordinary words in other files.
const DEFAULTS: &str = "administrator anonymous cassandra changeit changeme clickhouse couchbase database development \
    disabled dummykey elasticsearch influxdb keycloak lmstudio localhost localstack minioadmin mysecretpassword \
    notneeded notrequired opensearch password placeholder postgres postgresql production rabbitmq sqlserver supabase \
    superuser undefined wordpress yourapikey yourapikeyhere yourpassword yourtoken yourtokenhere";

/// Words of MCP and JSON Schema. Masking one would change what a message means.
const PROTOCOL_WORDS: &str = "additionalProperties annotations audience description destructiveHint idempotentHint \
    inputSchema mimeType openWorldHint outputSchema priority properties readOnlyHint required resource_link resultType \
    structuredContent visibility";

/// What stands before `key` in the name of an identifier, as in `JIRA_PROJECT_KEY`.
const IDENTIFIER_KEYS: &str = "board cache column config dedup flag foreign hash idempotency index issue metadata object \
    org organization partition project range repo repository routing row shard sort space team tenant workspace";

/// The last word of a name whose value tells about a credential and is not one, as in `TOKEN_TYPE`.
const ABOUT: &str = "algorithm endpoint expiry field format limit method mode name prefix provider scope ttl type";

/// The last word of a name whose value is there for all to see.
const PUBLIC: &str = "account app bucket cluster collection database db dbname dir directory env environment folder \
    host hostname index login name namespace org organization owner path profile project region repo repository root \
    schema service space table team tenant user username workspace";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Whether the name of a variable, header or flag says that `value` is a credential, and not the path to one.
pub fn is_credential(name: &str, value: &str) -> bool {
    // These also count at the end of a longer word (`PGPASSWORD`, `AUTHTOKEN`). `key` does not (`MONKEY`).
    const ENDINGS: &str = "accesskey apikey authorization cookie credential passphrase passwd password secret token";
    let words = words(name);
    let says_so = words
        .iter()
        .map(|word| word.strip_suffix('s').unwrap_or(word))
        .any(|word| {
            is_among("key pas pat privatekey secretkey", word)
                || ENDINGS.split(' ').any(|ending| word.ends_with(ending))
        });
    let last = words.last().map_or("", String::as_str);
    let is_path =
        || is_among("dir file path", last) || value.contains(['/', '\\']) && std::path::Path::new(value).exists();
    (says_so || is_among("auth bearer jwt pwd", last)) && !is_path()
}

/// Whether `name`, for all that it has a word such as `key`, says that `value` is no secret.
pub fn says_public(name: &str, value: &str) -> bool {
    let words = words(name);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_private = words.iter().any(|word| is_among("password private secret", word));
    match words.as_slice() {
        ["next" | "expo" | "nuxt", "public", ..] => !is_private,
        [.., "public" | "publishable" | "site" | "anon", "key" | "token"] => !is_private,
        [.., "public" | "publishable", "api" | "access", "key" | "token"] => !is_private,
        [.., "token", "url" | "uri" | "endpoint"] => true,
        // `OPENAI_PROJECT_KEY` may well hold a secret, so the value must look like an identifier too.
        [.., before, "key" | "keys"] => !is_private && is_among(IDENTIFIER_KEYS, before) && is_wordlike(value),
        [.., last] => is_among(ABOUT, last) && is_wordlike(value),
        [] => false,
    }
}

/// Whether `name` is that of a user, a database, a folder or the like.
pub fn names_something_public(name: &str) -> bool {
    let words = words(name);
    // PostgreSQL writes `PGUSER` and `PGDATABASE`.
    words
        .last()
        .is_some_and(|last| is_among(PUBLIC, last) || is_among(PUBLIC, last.trim_start_matches("pg")))
}

/// Whether `value` is a webhook's URL, which lets anyone who has it post.
pub fn is_webhook(name: &str, value: &str) -> bool {
    let has_hook = |text: &str| {
        words(text)
            .iter()
            .any(|word| is_among("hook hooks webhook webhooks", word))
    };
    let is_url = value.starts_with("https://") || value.starts_with("http://");
    is_url && (has_hook(name) || has_hook(value) && value.split('/').skip(3).any(looks_generated))
}

/// Whether `value` is a credential by its look alone: a known token's shape, or the value of an `Authorization`.
pub fn is_token(value: &str) -> bool {
    let has_scheme = value.split_once(' ').is_some_and(|(scheme, rest)| {
        scheme.eq_ignore_ascii_case("bearer") && !rest.contains(' ')
            || scheme.eq_ignore_ascii_case("basic") && !rest.contains(' ') && !is_wordlike(rest)
    });
    // Compiling the shapes would slow every start, so it waits for a value that begins as one does.
    let starts = "gh github_pat_ glpat- npm_ hf_ sk- sk_ rk_ xox AIza eyJ -----BEGIN";
    let has_shape = starts.split(' ').any(|start| value.starts_with(start))
        && TOKEN_PATTERNS
            .as_ref()
            .and_then(|patterns| patterns.find(value))
            .is_some_and(|shape| shape.start() == 0);
    has_scheme || has_shape
}

pub fn is_well_known(value: &str) -> bool {
    is_among(DEFAULTS, &value.to_lowercase().replace(['-', '_', ' '], "")) || PROTOCOL_WORDS.contains(value)
}

/// Whether a person could have made up `value` as a name, like `order-service` or `k8s_prod2024`.
pub fn is_wordlike(value: &str) -> bool {
    let is_word = |word: &str| {
        let pairs = || word.chars().zip(word.chars().skip(1));
        let switches = pairs()
            .filter(|(one, next)| one.is_numeric() != next.is_numeric())
            .count();
        let humps = pairs()
            .filter(|(one, next)| one.is_lowercase() && next.is_uppercase())
            .count();
        let digits = word.chars().filter(|c| c.is_numeric()).count();
        word.chars().all(char::is_alphanumeric) && word.len() <= 20 && switches <= 2 && humps <= 2 && digits <= 4
    };
    value.len() <= 48 && value.split(['-', '_', '.', ',', ' ']).all(is_word)
}

/// Whether `segment` of a URL's path is long and no name.
pub fn looks_generated(segment: &str) -> bool {
    segment.len() >= 16 && !is_wordlike(segment)
}

/// The lower-case words of `GITHUB_TOKEN`, `X-Api-Key` or `apiKey`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_of_the_name_marks_a_credential() {
        for name in [
            "GITHUB_TOKEN",
            "X-Api-Key",
            "apiKey",
            "PGPASSWORD",
            "Authorization",
            "API_KEYS",
            "DB_PASS",
            "KEY2",
        ] {
            assert!(is_credential(name, "0123456789"), "{name}");
        }
        for name in [
            "MONKEY",
            "KEYBOARD",
            "TOKENIZER",
            "API_KEY_FILE",
            "TOKEN_PATH",
            "ROOT",
            "AUTH_MODE",
        ] {
            assert!(!is_credential(name, "0123456789"), "{name}");
        }
        assert!(!is_credential(
            "SSH_KEY",
            concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")
        ));
        assert!(is_credential("AWS_SECRET_ACCESS_KEY", "/starts/with+a/slash"));
    }

    #[test]
    fn a_name_says_public_only_of_what_could_be() {
        for (name, value, expected) in [
            ("JIRA_PROJECT_KEY", "order-service", true),
            ("--space-key", "ENGINEERING", true),
            ("LANGFUSE_PUBLIC_KEY", "pk-lf-4f9a1c7e2b8d4f9a1c7e2b8d", true),
            ("NEXT_PUBLIC_MAPBOX_TOKEN", "pk.4f9a1c7e2b8d4f9a1c7e2b8d", true),
            ("OAUTH_TOKEN_URL", "https://login.example.com/token", true),
            ("AWS_SECRET_NAME", "prod-database", true),
            ("OPENAI_PROJECT_KEY", "sk-proj-4f9a1c7e2b8d4f9a1c7e2b8d", false),
            ("PAGERDUTY_ROUTING_KEY", "4f9a1c7e2b8d4f9a1c7e2b8d4f9a1c7e", false),
            ("PUBLIC_REPO_TOKEN", "order-service", false),
            ("NEXT_PUBLIC_SECRET_KEY", "order-service", false),
            ("SECRET_PROJECT_KEY", "order-service", false),
            ("API_KEY", "order-service", false),
        ] {
            assert_eq!(says_public(name, value), expected, "{name}");
        }
    }
}
