//! Other clients' words for what an entry says, turned into ours. What cannot be carried over is never dropped in
//! silence.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf, Kind};
use crate::secrets::is_credential;

const OURS: [&str; 31] = [
    "command",
    "args",
    "env",
    "envFile",
    "inheritEnv",
    "cwd",
    "url",
    "transportType",
    "headers",
    "oauth",
    "oauthScope",
    "oauthClientMetadataUrl",
    "oauthClientId",
    "oauthClientSecret",
    "oauthIssuer",
    "tokenExchange",
    "isolation",
    "sandboxEnabled",
    "sandbox",
    "protocolVersion",
    "roots",
    "resources",
    "prompts",
    "elicitation",
    "secrets",
    "notSecrets",
    "timeoutMs",
    "description",
    "toolsets",
    "disabled",
    "lifecycle",
];

pub fn is_disabled(entry: Json<'_>) -> bool {
    let [disabled, enabled] = entry.pick(["disabled", "enabled"]).map(|flag| flag?.as_bool());
    disabled == Some(true) || enabled == Some(false)
}

/// `word` without its letter case and separators.
pub fn fold(word: &str) -> String {
    word.to_lowercase().replace(['-', '_'], "")
}

pub fn translate(entry: Json<'_>) -> Result<Translation> {
    let mut ours = Translation::default();
    // Our own keys come last, so that they win.
    let (own, foreign): (Vec<_>, Vec<_>) = entry.members().partition(|(key, _)| OURS.contains(&&**key));
    for (key, value) in foreign
        .into_iter()
        .chain(own)
        .filter(|(_, value)| value.present().is_some())
    {
        ours.take(&key, value, entry).map_err(|error| error.at(key))?;
    }
    Ok(ours)
}

#[derive(Default)]
pub struct Translation {
    /// The entry, with our keys only.
    pub keys: BTreeMap<String, JsonBuf>,
    /// One for each thing that is read in our own way, or not at all.
    pub warnings: Vec<Error>,
    /// Why the server would not work as its entry means it to.
    pub unusable: Option<Error>,
}

impl Translation {
    fn take(&mut self, key: &str, value: Json<'_>, entry: Json<'_>) -> Result<()> {
        match key {
            "url" | "serverUrl" | "httpUrl" => match self.keys.insert("url".to_owned(), value.to_buf()) {
                Some(other) if other.text() != value.text() => {
                    return Err(Error::new("the entry has two addresses").help("keep one of them"));
                }
                _ => {}
            },
            "type" | "transport" => self.set("transportType", value.to::<String>()?),
            "enabled" => self.set("disabled", !value.to::<bool>()?),
            "environment" => self.set("env", value),
            "env_vars" => self.set("inheritEnv", value.to::<Vec<String>>()?),
            // Zed's older form.
            "command" if value.get("path").is_some() => {
                for (key, value) in value.members().filter(|(_, value)| value.present().is_some()) {
                    self.set(if key == "path" { "command" } else { &key }, value);
                }
            }

            "timeout" | "tool_timeout_sec" if entry.get("timeoutMs").is_none() => {
                let number = value.as_number().ok_or_else(|| Error::new("it is not a number"))?;
                let is_ambiguous = key == "timeout" && number < 1000.0;
                if is_ambiguous {
                    self.warnings.push(
                        Error::new(format!("`timeout` {number} is read as seconds"))
                            .help("write `timeoutMs` to be exact"),
                    );
                }
                self.set(
                    "timeoutMs",
                    if is_ambiguous || key != "timeout" {
                        number * 1000.0
                    } else {
                        number
                    } as u64,
                );
            }

            "headers" | "http_headers" => {
                for (name, value) in &value.to::<BTreeMap<String, Json<'_>>>()? {
                    self.header(name, value);
                }
            }
            "env_http_headers" => {
                for (name, variable) in value.to::<BTreeMap<String, String>>()? {
                    self.header(&name, format!("${{{variable}}}"));
                }
            }
            "bearer_token_env_var" => self.header("Authorization", format!("Bearer ${{{}}}", value.to::<String>()?)),
            "oauth" | "auth" if value.kind() == Kind::Object => self.oauth(key, value)?,
            "headersHelper" | "authProviderType" if value.as_str().as_deref() != Some("dynamic_discovery") => {
                let help = "put the header under `headers`, with its value as a ${NAME} reference";
                let error = Error::new("it cannot be honoured, and the server would get no credentials");
                self.unusable = Some(error.at(key).help(help));
            }
            // Docker's catalog gives this key to a list of objects, which is not ours.
            "secrets" if value.kind() == Kind::Object || value.items().any(|item| item.kind() == Kind::Object) => {
                self.unread(key);
            }

            "sandbox" if value.as_bool() == Some(false) => {}
            "sandbox" if value.kind() != Kind::Object => {
                let help = r#"write "sandboxEnabled": true, and give the rules as an object"#;
                return Err(Error::new("it is not an object").help(help));
            }

            // Other programs give these keys other shapes, such as a container's limits under `resources`.
            "protocolVersion" if !matches!(value.as_str().as_deref(), Some("2025-11-25" | "2026-07-28")) => {
                self.misshapen(key, "2025-11-25 or 2026-07-28");
            }
            "roots" if value.to::<Vec<String>>().is_err() => self.misshapen(key, "a list of folders"),
            "resources" | "prompts" | "elicitation" if value.as_bool().is_none() => {
                self.misshapen(key, "true or false")
            }

            _ if OURS.contains(&key) => self.set(key, value),
            // These ask for nothing. An empty list of the tools to allow asks for a lot.
            "tools" if value.text() == r#"["*"]"# => {}
            _ if matches!(value.text(), "[]" | "false")
                && !matches!(key, "tools" | "includeTools" | "enabled_tools") => {}
            "autoApprove" | "alwaysAllow" | "trust" => {
                self.warnings
                    .push(Error::new(format!("`{key}` permits nothing here")).help("policy decides"));
            }
            "tools" | "includeTools" | "excludeTools" | "disabledTools" | "enabled_tools" | "disabled_tools" => {
                self.warnings
                    .push(Error::new(format!("the `{key}` filter is not carried over")).help("write it as a policy"));
            }
            _ if let Some(meant) = OURS.iter().find(|ours| fold(ours) == fold(key)) => {
                return Err(Error::new("there is no such key").help(format!("write `{meant}`")));
            }
            // To go on without it would let callers share what is meant to be each one's own, or leave a server unconfined.
            _ if let Some(meant) = ["isolation", "tokenExchange", "sandboxEnabled", "sandbox"]
                .iter()
                .find(|ours| strsim::osa_distance(ours, key) == 1) =>
            {
                return Err(Error::new("there is no such key").help(format!("write `{meant}`")));
            }
            _ if matches!(key, "auth" | "requestInit") || is_credential(key, "") => self.unread(key),
            _ if let Some(meant) = OURS.iter().find(|ours| strsim::osa_distance(ours, key) == 1) => {
                self.warnings
                    .push(Error::new(format!("`{key}` is not read")).help(format!("write `{meant}` if that is meant")));
            }
            _ => {}
        }
        Ok(())
    }

    /// The OAuth settings of Claude Code, Cursor and Gemini CLI.
    fn oauth(&mut self, key: &str, settings: Json<'_>) -> Result<()> {
        self.set("oauth", !is_disabled(settings));
        for (name, value) in settings.members() {
            match fold(&name).as_str() {
                "enabled" => {}
                "clientid" => self.set("oauthClientId", value),
                "clientsecret" => self.set("oauthClientSecret", value),
                "scopes" if value.kind() == Kind::Array => self.set("oauthScope", value.to::<Vec<String>>()?.join(" ")),
                "scopes" | "scope" => self.set("oauthScope", value),
                _ => self.unread(&format!("{key}.{name}")),
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: impl Serialize) {
        self.keys.insert(key.to_owned(), JsonBuf::of(&value));
    }

    fn header(&mut self, name: &str, value: impl Serialize) {
        let headers = self.keys.get("headers").map_or(Json::EMPTY_OBJECT, JsonBuf::view);
        self.set("headers", headers.with(name, Some(JsonBuf::of(&value).view())));
    }

    fn misshapen(&mut self, key: &str, shape: &str) {
        let warning = Error::new(format!("`{key}` is not read")).help(format!("write {shape}"));
        self.warnings.push(warning);
    }

    fn unread(&mut self, key: &str) {
        self.warnings.push(
            Error::new(format!("`{key}` is not read")).help("give credentials in `env` or `headers`, or set `oauth`"),
        );
    }
}
