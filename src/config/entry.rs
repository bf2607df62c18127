//! One server's entry, as written.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect;
use super::expand::{self, Reference};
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

    pub url: Option<String>,
    /// `http` (the default with `url`), `sse` or `stdio`.
    pub transport_type: Option<String>,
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
    /// What the server is for. A search matches it even before the server has been listed.
    pub description: Option<String>,
    /// The server exists only when `--toolsets` is absent or names one of these.
    pub toolsets: Vec<String>,
    pub disabled: bool,
    pub lifecycle: Option<LifecycleEntry>,

    /// The digest of the entry as written.
    #[serde(skip)]
    pub fingerprint: String,
    /// What the entry asks for that we read in our own way, or not at all.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// A string, or a number or boolean as it is written: `3.10` stays `3.10`.
#[derive(Debug, Clone, PartialEq, JsonSchema)]
#[schemars(inline)]
pub struct Scalar(#[schemars(with = "serde_json::Value", extend("type" = ["string", "number", "boolean"]))] pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        match json.kind() {
            Kind::Object | Kind::Array | Kind::Null => {
                Err(serde::de::Error::custom("expected a string, a number or a boolean"))
            }
            _ => Ok(Self(json.as_str().unwrap_or(json.text().into()).into_owned())),
        }
    }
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

/// The package of the TypeScript MetaMCP.
const ORIGINAL: &str = "@mentu/metamcp";

impl Entry {
    pub fn parse(json: Json<'_>) -> Result<Self> {
        if json.kind() != Kind::Object {
            return Err(Error::new("the entry is not an object").help(r#"write {"command": "..."} or {"url": "..."}"#));
        }
        if dialect::is_disabled(json) {
            return Ok(Self { disabled: true, fingerprint: json.digest(), ..Self::default() });
        }
        let (ours, warnings) = dialect::translate(json).map_err(without_value)?;
        let entry = Self { fingerprint: json.digest(), warnings, ..ours.view().to().map_err(without_value)? };
        entry.transport()?;
        if entry.timeout_ms() == 0 {
            return Err(Error::new("the timeout is not above zero").help("set `timeoutMs`, or leave it out for 60000"));
        }
        Ok(entry)
    }

    pub fn transport(&self) -> Result<Transport> {
        let stated = self.transport_type.as_deref().map(dialect::fold);
        match (stated.as_deref(), &self.command, &self.url) {
            (None | Some("stdio" | "local"), Some(command), None) if !command.is_empty() => Ok(Transport::Stdio),
            (None | Some("http" | "streamablehttp" | "remote"), None, Some(_)) => Ok(Transport::Http),
            (Some("sse"), None, Some(_)) => Ok(Transport::Sse),
            (_, Some(_), Some(_)) => Err(Error::new("it has both `command` and `url`").help("keep one of them")),
            (_, Some(command), _) if command.is_empty() => Err(Error::new("`command` is empty").help("name a program")),
            (_, None, None) => Err(Error::new("it has neither `command` nor `url`").help("add one of them")),
            _ => {
                let name = self.transport_type.as_deref().unwrap_or_default();
                Err(Error::new(format!("the transport `{name}` does not fit the entry"))
                    .help("use `stdio` with `command`, and `http` or `sse` with `url`"))
            }
        }
    }

    pub fn timeout_ms(&self) -> u64 {
        self.timeout_ms.unwrap_or(60_000)
    }

    /// Every `${NAME}` that the secret provider is asked for.
    pub fn references(&self) -> Result<Vec<Reference<'_>>> {
        let texts = [&self.command, &self.cwd, &self.env_file, &self.url, &self.oauth_scope]
            .into_iter()
            .chain([&self.oauth_client_metadata_url, &self.oauth_client_id, &self.oauth_client_secret])
            .flatten();
        let scalars = self.args.iter().chain(self.env.values()).chain(self.headers.values());
        expand::references(texts.chain(scalars.map(|scalar| &scalar.0)).map(String::as_str))
    }

    /// The variables that the entry takes from the gateway's environment.
    pub fn variables(&self) -> Vec<&str> {
        let referred = self.references().into_iter().flatten().map(|reference| reference.name);
        referred.chain(self.inherit_env.iter().map(String::as_str)).collect()
    }

    /// Whether both entries reach one server in one way, whatever else they say.
    pub fn is_same_server(&self, other: &Self) -> bool {
        fn way(entry: &Entry) -> impl PartialEq {
            let Entry { command, args, env, env_file, inherit_env, cwd, url, headers, .. } = entry;
            (command, args, env, env_file, inherit_env, cwd, url, headers)
        }
        if self.disabled || other.disabled { self.fingerprint == other.fingerprint } else { way(self) == way(other) }
    }

    /// The gateway's flags, if the entry plainly starts one. One behind a wrapper is recognised by its handshake.
    pub fn gateway_flags(&self) -> Option<&[Scalar]> {
        let is_original = |arg: &Scalar| matches!(arg.0.strip_prefix(ORIGINAL), Some(rest) if rest.is_empty() || rest.starts_with('@'));
        if let Some(package) = self.args.iter().position(is_original) {
            return self.args.get(package + 1..);
        }
        let program = Path::new(self.command.as_deref()?).file_stem()?;
        let has_subcommand = self.args.first().is_some_and(|first| !first.0.starts_with('-'));
        (program.eq_ignore_ascii_case("metamcp") && !has_subcommand).then_some(&self.args)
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
