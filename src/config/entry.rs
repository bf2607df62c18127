//! One server's entry, in any of the dialects that clients write.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::{Json, Kind};

/// A child server: local with `command`, or remote with `url`.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// The program to start. It is never split at spaces.
    pub command: Option<String>,
    pub args: Vec<Scalar>,
    /// Variables for the child, which otherwise gets only PATH and the home, temp and locale variables.
    pub env: BTreeMap<String, Scalar>,
    /// A file of `NAME=value` lines to add to `env`.
    pub env_file: Option<String>,
    /// Variables to pass on from the gateway's own environment, if they are set.
    pub inherit_env: Vec<String>,
    pub cwd: Option<String>,

    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    /// `http` (the default with `url`), `sse` or `stdio`.
    pub transport_type: Option<String>,
    #[schemars(skip)]
    transport: Option<String>,
    #[schemars(skip)]
    r#type: Option<String>,
    pub headers: BTreeMap<String, Scalar>,
    /// Use the token that `metamcp login` stores.
    pub oauth: bool,
    pub oauth_scope: Option<String>,
    pub oauth_client_metadata_url: Option<String>,
    /// A client that was registered with the authorization server beforehand.
    pub oauth_client_id: Option<String>,
    pub oauth_client_secret: Option<String>,

    /// How long a call may take. The default is 60000.
    timeout_ms: Option<u64>,
    #[schemars(skip)]
    timeout: Option<f64>,
    pub description: Option<String>,
    /// The server exists only when `--toolsets` is absent or names one of these.
    pub toolsets: Vec<String>,
    disabled: bool,
    #[schemars(skip)]
    enabled: Option<bool>,
    pub lifecycle: Option<LifecycleEntry>,

    /// The digest of the entry as written.
    #[serde(skip)]
    pub fingerprint: String,
    #[serde(flatten)]
    #[schemars(skip)]
    other: BTreeMap<String, Value>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
pub enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected "keep-alive", "ephemeral" or {"mode": ..., "idleTimeoutMs": ...}"#)]
pub enum LifecycleEntry {
    Mode(Mode),
    #[serde(rename_all = "camelCase")]
    Timed {
        mode: Option<Mode>,
        idle_timeout_ms: Option<u64>,
    },
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Never stopped for being idle, unless `idleTimeoutMs` is given.
    KeepAlive,
    /// Stopped as soon as it is idle, unless `idleTimeoutMs` is given.
    Ephemeral,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
    Sse,
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
        }
    }
}

impl Entry {
    pub fn parse(json: Json<'_>) -> Result<Self> {
        if json.kind() != Kind::Object {
            return Err(Error::new("the entry is not an object").help(r#"write {"command": "..."} or {"url": "..."}"#));
        }
        let set = crate::json::JsonBuf::object(json.members().filter(|(_, value)| value.present().is_some()));
        let entry = Self { fingerprint: json.digest(), ..set.view().to().map_err(without_value)? };
        if entry.is_disabled() {
            return Ok(entry);
        }
        entry.transport()?;
        if entry.other.contains_key("headersHelper") {
            let help = "put the header under `headers`, with its value as a ${NAME} reference";
            return Err(
                Error::new("`headersHelper` cannot be honoured, and the server would get no credentials").help(help)
            );
        }
        if entry.timeout_ms() == 0 {
            return Err(Error::new("the timeout is not above zero").help("set `timeoutMs`, or leave it out for 60000"));
        }
        Ok(entry)
    }

    pub fn is_disabled(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    pub fn transport(&self) -> Result<Transport> {
        let stated = [&self.transport_type, &self.transport, &self.r#type].into_iter().flatten().next();
        let stated = stated.map(|name| name.to_lowercase().replace(['-', '_'], ""));
        match (stated.as_deref(), &self.command, &self.url) {
            (None | Some("stdio" | "local"), Some(command), None) if !command.is_empty() => Ok(Transport::Stdio),
            (None | Some("http" | "streamablehttp"), None, Some(_)) => Ok(Transport::Http),
            (Some("sse"), None, Some(_)) => Ok(Transport::Sse),
            (_, Some(_), Some(_)) => Err(Error::new("it has both `command` and `url`").help("keep one of them")),
            (Some(name), ..) if self.command.is_some() || self.url.is_some() => {
                Err(Error::new(format!("the transport `{name}` does not fit the entry"))
                    .help("use `stdio` with `command`, and `http` or `sse` with `url`"))
            }
            _ => Err(Error::new("it has neither `command` nor `url`").help("add one of them")),
        }
    }

    pub fn timeout_ms(&self) -> u64 {
        let other_clients =
            self.timeout.map(|timeout| if timeout < 1000.0 { timeout * 1000.0 } else { timeout } as u64);
        self.timeout_ms.or(other_clients).unwrap_or(60_000)
    }

    /// What the entry asks for that we read in our own way, or not at all.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let (None, Some(timeout @ ..1000.0)) = (self.timeout_ms, self.timeout) {
            warnings.push(format!("`timeout` {timeout} is read as seconds; write `timeoutMs` to be exact"));
        }
        for (key, _) in self.other.iter().filter(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty())) {
            match key.as_str() {
                "autoApprove" | "alwaysAllow" | "trust" => {
                    warnings.push(format!("`{key}` permits nothing here; policy decides"))
                }
                "tools" | "includeTools" | "excludeTools" | "disabledTools" | "enabled_tools" | "disabled_tools" => {
                    warnings.push(format!("the `{key}` filter is not carried over; write it as a policy"));
                }
                _ => {}
            }
        }
        warnings
    }

    /// Whether the entry plainly starts a metamcp gateway. One behind a wrapper is recognised by its handshake.
    pub fn starts_metamcp(&self) -> bool {
        let program = self.command.as_deref().and_then(|command| Path::new(command).file_stem());
        let has_subcommand = self.args.first().is_some_and(|first| !first.to_string().starts_with('-'));
        let runs_the_original = self.args.iter().any(|arg| arg.to_string().starts_with("@mentu/metamcp"));
        runs_the_original || program.is_some_and(|stem| stem.eq_ignore_ascii_case("metamcp")) && !has_subcommand
    }
}

/// serde quotes a string of the wrong type, and in a config that string may be a credential.
fn without_value(error: Error) -> Error {
    let parts = error.message.split_once(" \"").zip(error.message.rsplit_once("\", expected"));
    match parts {
        Some(((before, _), (_, after))) if before.ends_with("string") => {
            Error::new(format!("{before}, expected{after}"))
        }
        _ => error,
    }
}
