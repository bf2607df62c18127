//! Where credentials come from, and how they are kept out of everything that leaves the gateway.

mod mask;

pub use self::mask::Masker;

/// Resolves `${NAME}` in the config. The default is the process's environment.
///
/// ```no_run
/// struct Vault;
///
/// impl metamcp::SecretProvider for Vault {
///     fn get(&self, name: &str) -> std::io::Result<Option<String>> {
///         match name.strip_prefix("VAULT_") {
///             Some(entry) => std::fs::read_to_string(format!("/run/secrets/{entry}")).map(Some),
///             None => Ok(std::env::var(name).ok()),
///         }
///     }
/// }
///
/// fn main() -> std::process::ExitCode {
///     metamcp::main_with(Vault)
/// }
/// ```
pub trait SecretProvider: Send + Sync + 'static {
    /// The value of `name`, or `None` if there is none. An error stops start-up, even if the reference has a default.
    fn get(&self, name: &str) -> std::io::Result<Option<String>>;
}

pub struct Environment;

impl SecretProvider for Environment {
    fn get(&self, name: &str) -> std::io::Result<Option<String>> {
        let not_text = |_| std::io::Error::other("its value is not UTF-8");
        std::env::var_os(name).map(|value| value.into_string().map_err(not_text)).transpose()
    }
}

/// The variables that hold the gateway's own secrets.
pub const OWN_SECRETS: [&str; 3] =
    ["METAMCP_HTTP_BEARER_TOKEN", "METAMCP_VOYAGE_API_KEY", "METAMCP_EMBEDDINGS_API_KEY"];

/// Whether the name of a variable, header or flag says that `value` is a credential, and not the path to one.
pub fn is_credential(name: &str, value: &str) -> bool {
    // These also count at the end of a longer word (`PGPASSWORD`, `AUTHTOKEN`). `key` does not (`MONKEY`).
    const ENDINGS: [&str; 10] = [
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "authorization",
        "cookie",
        "credential",
        "apikey",
        "accesskey",
    ];
    let words = words(name);
    let says_so = words.iter().map(|word| word.strip_suffix('s').unwrap_or(word)).any(|word| {
        matches!(word, "key" | "pat" | "pas" | "secretkey" | "privatekey")
            || ENDINGS.iter().any(|ending| word.ends_with(ending))
    });
    let names_a_path = words.last().is_some_and(|word| matches!(word.as_str(), "file" | "path" | "dir"));
    says_so && !names_a_path && !(value.contains(['/', '\\']) && std::path::Path::new(value).exists())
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
    use super::is_credential;

    #[test]
    fn a_word_of_the_name_marks_a_credential() {
        for name in
            ["GITHUB_TOKEN", "X-Api-Key", "apiKey", "PGPASSWORD", "Authorization", "API_KEYS", "DB_PASS", "KEY2"]
        {
            assert!(is_credential(name, "0123456789"), "{name}");
        }
        for name in ["MONKEY", "KEYBOARD", "TOKENIZER", "API_KEY_FILE", "TOKEN_PATH", "ROOT"] {
            assert!(!is_credential(name, "0123456789"), "{name}");
        }
        assert!(!is_credential("SSH_KEY", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")));
        assert!(is_credential("AWS_SECRET_ACCESS_KEY", "/starts/with+a/slash"));
    }
}
