//! One server's entry, as written.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect;
use super::expand::{self, Reference};
use super::sandbox::SandboxEntry;
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, Kind};
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::secrets::is_listed;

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
    /// The issuer to trust, where its metadata gives it another name than the server does.
    pub oauth_issuer: Option<String>,
    /// Send each caller's calls with a token that an issuer makes for that caller. It implies `"isolation": "principal"`.
    pub token_exchange: Option<TokenExchangeEntry>,

    /// `principal` gives each caller a child or a connection of its own.
    isolation: Option<Isolation>,
    /// Confine a local server, on Linux. Where that cannot be done, the server is unavailable.
    sandbox_enabled: Option<bool>,
    /// What its sandbox leaves open.
    sandbox: Option<SandboxEntry>,

    /// Speak only this revision of MCP, to a server that has both and can ask its questions in only one.
    pub protocol_version: Option<Era>,
    /// The folders that the server is given when it asks for its roots.
    pub roots: Vec<String>,
    /// Pass the server's questions on to the caller whose call raised them.
    pub elicitation: bool,
    /// Add the tools `resources/list` and `resources/read`. With a policy folder, its servers.json says this instead.
    resources: bool,
    /// Add the tools `prompts/list` and `prompts/get`. With a policy folder, its servers.json says this instead.
    prompts: bool,

    /// The variables, headers, flags and references whose values are masked, whatever their names say.
    pub secrets: Vec<String>,
    /// Those whose values are never masked.
    pub not_secrets: Vec<String>,

    /// How long a call may take. The default is 60000.
    #[serde(deserialize_with = "crate::json::whole")]
    #[schemars(with = "Option<u64>")]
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
    pub warnings: Vec<Error>,
    /// Why the server cannot be used, if the entry asks for what only its own client can give.
    #[serde(skip)]
    pub unusable: Option<Error>,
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

/// OAuth token exchange (RFC 8693).
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TokenExchangeEntry {
    /// The issuer's token endpoint.
    pub token_url: String,
    /// The gateway's own client at that issuer.
    pub client_id: String,
    pub client_secret: String,
    pub audience: Option<String>,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Isolation {
    Principal,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[schemars(inline)]
pub enum Era {
    #[serde(rename = "2025-11-25")]
    Handshake,
    #[serde(rename = "2026-07-28")]
    Stateless,
}

#[derive(Debug, Clone, JsonSchema)]
#[serde(untagged)]
pub enum LifecycleEntry {
    Mode(Mode),
    Timed(Timed),
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(inline)]
pub struct Timed {
    pub mode: Option<Mode>,
    #[serde(deserialize_with = "crate::json::whole")]
    #[schemars(with = "Option<u64>")]
    pub idle_timeout_ms: Option<u64>,
}

impl<'de> Deserialize<'de> for LifecycleEntry {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        let read = if json.kind() == Kind::Object {
            json.to().map(Self::Timed)
        } else {
            json.to().map(Self::Mode)
        };
        let expected = r#"expected "keep-alive", "ephemeral" or {"mode": ..., "idleTimeoutMs": ...}"#;
        read.map_err(|_| serde::de::Error::custom(expected))
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Never stopped for being idle, unless `idleTimeoutMs` is given.
    KeepAlive,
    /// Stopped as soon as it is idle, unless `idleTimeoutMs` is given.
    Ephemeral,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerTransport {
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
            return Ok(Self {
                disabled: true,
                fingerprint: json.digest().to_string(),
                ..Self::default()
            });
        }
        let mut entry = Self::as_written(json)?;
        entry.transport()?;
        entry.check_token_exchange()?;
        entry.warnings.extend(entry.idle_sandbox_keys());
        if entry.timeout_ms() == 0 {
            return Err(Error::new("the timeout is not above zero").help("set `timeoutMs`, or leave it out for 60000"));
        }
        if let Some(name) = entry.secrets.iter().find(|name| is_listed(&entry.not_secrets, name)) {
            return Err(Error::new(format!("`{name}` is in both `secrets` and `notSecrets`")).help("keep it in one"));
        }
        let for_an_editor = entry
            .references()
            .unwrap_or_default()
            .iter()
            .find_map(Reference::needs_an_editor);
        entry.unusable = entry.unusable.or(for_an_editor);
        Ok(entry)
    }

    /// What the entry says, even if it is switched off or could not start.
    pub fn as_written(json: Json<'_>) -> Result<Self> {
        let dialect::Translation {
            keys,
            warnings,
            unusable,
        } = dialect::translate(json)?;
        let entry = JsonBuf::of(&keys).view().to()?;
        Ok(Self {
            fingerprint: json.digest().to_string(),
            warnings,
            unusable,
            ..entry
        })
    }

    pub fn transport(&self) -> Result<ServerTransport> {
        let stated = self.transport_type.as_deref().map(dialect::fold);
        match (stated.as_deref(), &self.command, &self.url) {
            (None | Some("stdio" | "local"), Some(command), None) if !command.is_empty() => Ok(ServerTransport::Stdio),
            (None | Some("http" | "streamablehttp" | "remote"), None, Some(_)) => Ok(ServerTransport::Http),
            (Some("sse"), None, Some(_)) => Ok(ServerTransport::Sse),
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

    fn check_token_exchange(&self) -> Result<()> {
        if self.token_exchange.is_none() {
            return Ok(());
        }
        if self.url.is_none() {
            let error = Error::new("`tokenExchange` is for a remote server");
            return Err(error.help(r#"for a local one, write "isolation": "principal""#));
        }
        if self.oauth
            || self
                .headers
                .keys()
                .any(|name| name.eq_ignore_ascii_case("authorization"))
        {
            let error = Error::new("it has `tokenExchange`, and also `oauth` or an Authorization header");
            return Err(error.help("keep one of them"));
        }
        Ok(())
    }

    /// A warning if the entry speaks of a sandbox, gets none, and does not say that it wants none.
    fn idle_sandbox_keys(&self) -> Option<Error> {
        match (self.sandbox_enabled, &self.sandbox, &self.url) {
            (Some(true), _, Some(_)) => {
                Some(Error::new("a remote server cannot be put in a sandbox").help("remove `sandboxEnabled`"))
            }
            (None, Some(_), _) => Some(
                Error::new("it runs unconfined, since `sandbox` does nothing by itself")
                    .help(r#"add "sandboxEnabled": true"#),
            ),
            _ => None,
        }
    }

    /// The rules of its sandbox, if it runs in one.
    pub fn sandbox(&self) -> Option<&SandboxEntry> {
        let is_enabled = self.sandbox_enabled == Some(true) && self.command.is_some();
        is_enabled.then(|| self.sandbox.as_ref().unwrap_or(SandboxEntry::NO_RULES))
    }

    /// Whether each principal has a child of its own.
    pub fn is_isolated(&self) -> bool {
        self.isolation.is_some() || self.token_exchange.is_some()
    }

    /// They count only with no policy folder.
    pub fn protocol_tools(&self) -> ProtocolTools {
        ProtocolTools {
            resources: self.resources,
            prompts: self.prompts,
        }
    }

    pub fn timeout_ms(&self) -> u64 {
        self.timeout_ms.unwrap_or(60_000)
    }

    /// The texts in which references work, each with its key, but for those of `args`, `env` and `headers`.
    pub fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let texts = [
            ("command", &self.command),
            ("cwd", &self.cwd),
            ("envFile", &self.env_file),
            ("url", &self.url),
            ("oauthScope", &self.oauth_scope),
            ("oauthClientMetadataUrl", &self.oauth_client_metadata_url),
            ("oauthClientId", &self.oauth_client_id),
            ("oauthClientSecret", &self.oauth_client_secret),
            ("oauthIssuer", &self.oauth_issuer),
        ];
        let of_the_exchange = self.token_exchange.iter().flat_map(|exchange| {
            [
                ("tokenUrl", Some(&exchange.token_url)),
                ("clientId", Some(&exchange.client_id)),
                ("clientSecret", Some(&exchange.client_secret)),
                ("audience", exchange.audience.as_ref()),
                ("scope", exchange.scope.as_ref()),
            ]
        });
        let texts = texts
            .map(|(key, text)| (key, text.as_ref()))
            .into_iter()
            .chain(of_the_exchange);
        let of_the_sandbox = self.sandbox().into_iter().flat_map(SandboxEntry::texts);
        texts
            .filter_map(|(key, text)| Some((key, text?.as_str())))
            .chain(of_the_sandbox.map(|text| ("sandbox", text)))
            .chain(self.roots.iter().map(|text| ("roots", text.as_str())))
    }

    /// Every `${NAME}` that the entry needs from the secret provider.
    pub fn references(&self) -> Result<Vec<Reference<'_>>> {
        let mut found = Vec::new();
        for arg in &self.args {
            found.extend(
                expand::references(&arg.0)?
                    .into_iter()
                    .filter(|reference| !self.child_can_fill(reference)),
            );
        }
        let scalars = self
            .env
            .values()
            .chain(self.headers.values())
            .map(|scalar| scalar.0.as_str());
        for text in self.texts().map(|(_, text)| text).chain(scalars) {
            found.extend(expand::references(text)?);
        }
        Ok(found)
    }

    /// Whether `reference`, in `args`, is a plain `${NAME}` of a variable that `env` gives the child. `mcp-remote` fills
    /// those in itself, which keeps a token out of the list of processes.
    pub fn child_can_fill(&self, reference: &Reference<'_>) -> bool {
        self.env.contains_key(reference.written)
    }

    /// The variables that the entry takes from the gateway's environment.
    pub fn variables(&self) -> Vec<&str> {
        let referred = self
            .references()
            .into_iter()
            .flatten()
            .filter(|_| self.unusable.is_none())
            .map(|reference| reference.name);
        referred.chain(self.inherit_env.iter().map(String::as_str)).collect()
    }

    /// Whether this entry can stand for `other`: both reach one server in one way, and no sandbox of `other` is lost.
    pub fn is_same_server(&self, other: &Self) -> bool {
        fn way(entry: &Entry) -> impl PartialEq {
            let Entry {
                command,
                args,
                env,
                env_file,
                inherit_env,
                cwd,
                url,
                headers,
                roots,
                ..
            } = entry;
            (command, args, env, env_file, inherit_env, cwd, url, headers, roots)
        }
        if self.disabled || other.disabled {
            self.fingerprint == other.fingerprint
        } else {
            way(self) == way(other) && (other.sandbox().is_none() || other.sandbox() == self.sandbox())
        }
    }

    /// Whether it starts the TypeScript MetaMCP.
    pub fn starts_the_original(&self) -> bool {
        self.args.iter().any(|arg| is_original(&arg.0))
    }

    /// The gateway's flags, if the entry plainly starts one. One behind a wrapper is recognised by its handshake.
    pub fn gateway_flags(&self) -> Option<&[Scalar]> {
        if let Some(package) = self.args.iter().position(|arg| is_original(&arg.0)) {
            return self.args.get(package + 1..);
        }
        let program = Path::new(self.command.as_deref()?).file_stem()?;
        let has_subcommand = self.args.first().is_some_and(|first| !first.0.starts_with('-'));
        (program.eq_ignore_ascii_case("metamcp") && !has_subcommand).then_some(&self.args)
    }
}

/// Whether `arg` is the package of the TypeScript MetaMCP, or its script in an installed copy.
fn is_original(arg: &str) -> bool {
    let is_package = arg
        .strip_prefix(ORIGINAL)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('@'));
    is_package || arg.replace('\\', "/").ends_with(&format!("{ORIGINAL}/dist/index.js"))
}
