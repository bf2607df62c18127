//! A server that is ready to start: references resolved, and its environment complete.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::entry::{Entry, LifecycleEntry, Mode, Transport};
use super::expand::Expander;
use crate::error::{Error, Result};
use crate::files;
use crate::secrets::{Masker, SecretProvider};

/// All that a child inherits unasked, with the `LC_*` variables: where programs are, home, temp and locale.
const INHERITED: [&str; 20] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "TMP",
    "TEMP",
    "LANG",
    "LANGUAGE",
    // Windows programs do not start without these.
    "PATHEXT",
    "COMSPEC",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "USERPROFILE",
    "HOMEDRIVE",
    "HOMEPATH",
    "APPDATA",
    "LOCALAPPDATA",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROCESSOR_ARCHITECTURE",
];

#[derive(PartialEq)]
pub struct Server {
    pub name: String,
    pub description: String,
    /// The digest of the entry as written. A cached listing is void once it differs.
    pub fingerprint: String,
    pub timeout: Duration,
    pub lifecycle: Lifecycle,
    pub endpoint: Endpoint,
}

/// When an idle child is stopped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// After `--idle-timeout`.
    Default,
    KeepAlive,
    IdleFor(Duration),
}

#[derive(PartialEq)]
pub enum Endpoint {
    Local(Local),
    Remote(Box<Remote>),
}

#[derive(PartialEq)]
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
}

#[derive(PartialEq)]
pub struct Remote {
    pub url: Url,
    /// The HTTP+SSE transport of 2024-11-05.
    pub sse: bool,
    pub headers: HeaderMap,
    pub oauth: Option<OAuth>,
}

#[derive(PartialEq)]
pub struct OAuth {
    pub scope: Option<String>,
    pub client_metadata_url: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

/// Only the name: the rest holds credentials.
impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.name).finish()
    }
}

impl Server {
    /// Resolves `entry`, and teaches `masker` its credentials. Relative paths start at `home`.
    pub fn new(name: &str, entry: &Entry, home: &Path, secrets: &dyn SecretProvider, masker: &Masker) -> Result<Self> {
        let expander = &Expander { home, secrets, masker };
        let lifecycle = match entry.lifecycle {
            Some(LifecycleEntry::Timed { idle_timeout_ms: Some(ms), .. }) => {
                Lifecycle::IdleFor(Duration::from_millis(ms))
            }
            Some(LifecycleEntry::Mode(mode) | LifecycleEntry::Timed { mode: Some(mode), .. }) => match mode {
                Mode::KeepAlive => Lifecycle::KeepAlive,
                Mode::Ephemeral => Lifecycle::IdleFor(Duration::ZERO),
            },
            _ => Lifecycle::Default,
        };
        let endpoint = match entry.transport()? {
            Transport::Stdio => Endpoint::Local(local(entry, expander)?),
            transport => Endpoint::Remote(Box::new(remote(entry, transport == Transport::Sse, expander)?)),
        };
        Ok(Self {
            name: name.to_owned(),
            description: entry.description.clone().unwrap_or_default(),
            fingerprint: entry.fingerprint.clone(),
            timeout: Duration::from_millis(entry.timeout_ms().min(u32::MAX.into())),
            lifecycle,
            endpoint,
        })
    }

    pub fn transport(&self) -> &'static str {
        match &self.endpoint {
            Endpoint::Local(_) => "stdio",
            Endpoint::Remote(remote) if remote.sse => "sse",
            Endpoint::Remote(_) => "http",
        }
    }
}

fn local(entry: &Entry, expander: &Expander<'_>) -> Result<Local> {
    // Windows ignores the case of a variable's name, and spells it `Path`.
    let key = |name: &str| OsString::from(if cfg!(windows) { name.to_uppercase() } else { name.to_owned() });
    let mut env = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let name = key(&name.to_string_lossy());
        if INHERITED.iter().any(|inherited| name == *inherited) || name.as_encoded_bytes().starts_with(b"LC_") {
            env.insert(name, value);
        }
    }
    let mut given = Vec::new();
    for name in &entry.inherit_env {
        given.extend(std::env::var(name).ok().map(|value| (name.clone(), value)));
    }
    if let Some(path) = &entry.env_file {
        given.extend(env_file(&expander.home.join(expander.expand("envFile", path)?))?);
    }
    for (name, value) in &entry.env {
        given.push((name.clone(), expander.expand(name, &value.0)?));
    }
    for (name, value) in given {
        expander.masker.learn_from(&name, &value);
        env.insert(key(&name), value.into());
    }

    let args = entry.args.iter().map(|arg| expander.expand("args", &arg.0)).collect::<Result<Vec<_>>>()?;
    learn_from_flags(&args, expander);
    Ok(Local {
        command: expander.expand("command", entry.command.as_deref().unwrap_or_default())?,
        args,
        env,
        cwd: match &entry.cwd {
            Some(cwd) => expander.home.join(expander.expand("cwd", cwd)?),
            None => expander.home.to_owned(),
        },
    })
}

/// Learns the credentials in `--api-key VALUE`, `--api-key=VALUE`, `API_KEY=VALUE` and `Authorization: VALUE`.
fn learn_from_flags(args: &[String], expander: &Expander<'_>) {
    let flags =
        args.iter().zip(args.iter().skip(1)).filter(|(flag, value)| flag.starts_with("--") && !value.starts_with('-'));
    let joined = args.iter().filter_map(|arg| arg.split_once(['=', ':']));
    for (name, value) in flags.map(|(flag, value)| (flag.as_str(), value.as_str())).chain(joined) {
        if name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            expander.masker.learn_from(name, value.trim());
        }
    }
}

fn env_file(path: &Path) -> Result<Vec<(String, String)>> {
    // The parser's own error quotes the line, which may hold a credential.
    let malformed = |index: usize| {
        Error::new(format!("{}: setting {} is malformed", path.display(), index + 1))
            .help("write NAME=value, and quote a value that has spaces")
    };
    let text = files::read_text(path)?;
    dotenvy::from_read_iter(text.as_bytes())
        .enumerate()
        .map(|(index, pair)| pair.map_err(|_| malformed(index)))
        .collect()
}

fn remote(entry: &Entry, sse: bool, expander: &Expander<'_>) -> Result<Remote> {
    let url = Url::parse(&expander.expand("url", entry.url.as_deref().unwrap_or_default())?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::new("`url` is not an HTTP address").help("write https://host/path"))?;
    let mut headers = HeaderMap::new();
    for (name, value) in &entry.headers {
        let value = HeaderValue::try_from(expander.expand(name, &value.0)?.trim());
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
            return Err(Error::new(format!("`{name}` is not a valid header"))
                .help("remove line breaks, and spaces in its name"));
        };
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(Error::new)?;
    }
    let optional =
        |name, value: &Option<String>| value.as_deref().map(|value| expander.expand(name, value)).transpose();
    let oauth = OAuth {
        scope: optional("oauthScope", &entry.oauth_scope)?,
        client_metadata_url: optional("oauthClientMetadataUrl", &entry.oauth_client_metadata_url)?,
        client_id: optional("oauthClientId", &entry.oauth_client_id)?,
        client_secret: optional("oauthClientSecret", &entry.oauth_client_secret)?,
    };
    Ok(Remote { url, sse, headers, oauth: entry.oauth.then_some(oauth) })
}
