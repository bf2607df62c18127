//! Where credentials come from, and how they are kept out of everything that leaves the gateway.

mod credentials;
mod definitions;
mod escapes;
mod mask;
mod recognise;
mod token;

pub use self::credentials::{Credential, EntrySettings, Masking, Setting, credentials, is_listed};
pub use self::mask::{Masker, holds_mask};
pub use self::recognise::is_credential;
pub use self::token::CallerToken;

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
        std::env::var_os(name)
            .map(|value| value.into_string().map_err(not_text))
            .transpose()
    }
}

/// The variables that hold the gateway's own secrets.
pub const OWN_SECRETS: [&str; 4] = [
    "METAMCP_APPROVAL_WEBHOOK",
    "METAMCP_HTTP_BEARER_TOKEN",
    "METAMCP_VOYAGE_API_KEY",
    "METAMCP_EMBEDDINGS_API_KEY",
];

/// Keeps the user's other processes, children among them, from reading this one's memory and environment through `/proc`
/// or a debugger. It also turns off core dumps. Only Linux has this, and root is not bound by it.
pub fn hide_this_process() {
    #[cfg(target_os = "linux")]
    if let Err(cause) = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable) {
        tracing::warn!("children may be able to read the gateway's environment: {cause}");
    }
}
