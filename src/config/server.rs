//! A server that is ready to start: references resolved, and its environment complete.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::entry::{Entry, Era, LifecycleEntry, Mode, ServerTransport, Timed, TokenExchangeEntry};
use super::expand::{self, Expander, Reference};
use super::gateway_files::GatewayFiles;
use super::sandbox::Profile;
use crate::core::error::{Error, Result};
use crate::core::policy::protocol_tool::ProtocolTools;
use crate::web;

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
    pub is_isolated: bool,
    pub endpoint: Endpoint,
    /// `None` if it is to be found out.
    pub era: Option<Era>,
    pub roots: Vec<Root>,
    /// Whether its questions go to its callers.
    pub may_ask: bool,
    /// They count only with no policy folder.
    pub protocol_tools: ProtocolTools,
}

/// A folder, as `roots/list` gives it.
#[derive(PartialEq, serde::Serialize)]
pub struct Root {
    uri: String,
    name: String,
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
    /// The entry asks for what only its own client can give.
    Unusable {
        transport: ServerTransport,
        why: Error,
    },
}

#[derive(PartialEq)]
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    /// The child's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    pub sandbox: Option<Box<Profile>>,
}

#[derive(PartialEq)]
pub struct Remote {
    pub url: Url,
    /// The HTTP+SSE transport of 2024-11-05.
    pub sse: bool,
    pub headers: HeaderMap,
    pub oauth: Option<OAuth>,
    pub token_exchange: Option<TokenExchange>,
}

#[derive(Clone, PartialEq)]
pub struct TokenExchange {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: String,
    pub audience: Option<String>,
    pub scope: Option<String>,
}

#[derive(PartialEq)]
pub struct OAuth {
    pub scope: Option<String>,
    pub client_metadata_url: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub issuer: Option<String>,
}

/// Only the name: the rest holds credentials.
impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.name).finish()
    }
}

impl Server {
    pub fn new(name: &str, entry: &Entry, expander: &Expander<'_>, files: &Arc<GatewayFiles>) -> Result<Self> {
        let lifecycle = match entry.lifecycle {
            Some(LifecycleEntry::Timed(Timed {
                idle_timeout_ms: Some(ms),
                ..
            })) => Lifecycle::IdleFor(Duration::from_millis(ms)),
            Some(LifecycleEntry::Mode(mode) | LifecycleEntry::Timed(Timed { mode: Some(mode), .. })) => match mode {
                Mode::KeepAlive => Lifecycle::KeepAlive,
                Mode::Ephemeral => Lifecycle::IdleFor(Duration::ZERO),
            },
            _ => Lifecycle::Default,
        };
        let endpoint = match (entry.transport()?, &entry.unusable) {
            (transport, Some(why)) => Endpoint::Unusable {
                transport,
                why: why.clone(),
            },
            (ServerTransport::Stdio, None) => Endpoint::Local(local(entry, expander, files)?),
            (transport, None) => {
                Endpoint::Remote(Box::new(remote(entry, transport == ServerTransport::Sse, expander)?))
            }
        };
        Ok(Self {
            name: name.to_owned(),
            description: entry.description.clone().unwrap_or_default(),
            fingerprint: entry.fingerprint.clone(),
            timeout: Duration::from_millis(entry.timeout_ms().min(u32::MAX.into())),
            lifecycle,
            is_isolated: entry.is_isolated(),
            endpoint,
            era: entry.protocol_version,
            roots: entry.roots.iter().map(|it| root(it, expander)).collect::<Result<_>>()?,
            may_ask: entry.elicitation,
            protocol_tools: entry.protocol_tools(),
        })
    }

    pub fn transport(&self) -> ServerTransport {
        match &self.endpoint {
            Endpoint::Local(_) => ServerTransport::Stdio,
            Endpoint::Remote(remote) if remote.sse => ServerTransport::Sse,
            Endpoint::Remote(_) => ServerTransport::Http,
            Endpoint::Unusable { transport, .. } => *transport,
        }
    }

    /// A warning for each root of a local server that is not a folder. A server passes over such a root in silence.
    pub fn missing_roots(&self) -> impl Iterator<Item = Error> {
        let path = |root: &Root| Url::parse(&root.uri).ok()?.to_file_path().ok();
        let roots = self.roots.iter().filter(|_| self.local().is_some());
        roots
            .filter(move |root| !path(root).is_some_and(|path| path.is_dir()))
            .map(|root| {
                Error::new(format!("server `{}`: its root {} is not a folder", self.name, root.uri))
                    .help("make it, or correct the entry's `roots`")
            })
    }

    /// Whether a child of this entry is the same program as one of `other`, with the same folders and callers.
    pub fn starts_the_same_child_as(&self, other: &Self) -> bool {
        self.endpoint == other.endpoint && self.is_isolated == other.is_isolated && self.roots == other.roots
    }

    /// Whose child and listing a call of `principal` uses. `None` if all share one.
    pub fn owner<'a>(&self, principal: &'a str) -> Option<&'a str> {
        self.is_isolated.then_some(principal)
    }

    pub fn token_exchange(&self) -> Option<&TokenExchange> {
        match &self.endpoint {
            Endpoint::Remote(remote) => remote.token_exchange.as_ref(),
            Endpoint::Local(_) | Endpoint::Unusable { .. } => None,
        }
    }

    pub fn local(&self) -> Option<&Local> {
        match &self.endpoint {
            Endpoint::Local(local) => Some(local),
            Endpoint::Remote(_) | Endpoint::Unusable { .. } => None,
        }
    }

    pub fn sandbox(&self) -> Option<&Profile> {
        self.local()?.sandbox.as_deref()
    }

    /// Why it can never be started, if so.
    pub fn unusable(&self) -> Option<&Error> {
        if let Endpoint::Unusable { why, .. } = &self.endpoint {
            Some(why)
        } else {
            None
        }
    }
}

/// `written` is a path, or the `file:` URI of one.
fn root(written: &str, expander: &Expander<'_>) -> Result<Root> {
    let uri = match Url::parse(&expander.expand("roots", written)?) {
        Ok(uri) if written.contains("://") => Some(uri).filter(|uri| uri.scheme() == "file" && !uri.has_host()),
        // Parsing takes the `..` out.
        _ => Url::from_file_path(expander.path("roots", written)?)
            .ok()
            .and_then(|uri| Url::parse(uri.as_str()).ok()),
    };
    let uri = uri.ok_or_else(|| Error::new(format!("roots: `{written}` is not a folder")).help("write its path"))?;
    let last = uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    Ok(Root {
        name: percent_decode_str(last).decode_utf8_lossy().into_owned(),
        uri: uri.into(),
    })
}

fn local(entry: &Entry, expander: &Expander<'_>, files: &Arc<GatewayFiles>) -> Result<Local> {
    // Windows ignores the case of a variable's name, and spells it `Path`.
    let key = |name: &str| {
        OsString::from(if cfg!(windows) {
            name.to_uppercase()
        } else {
            name.to_owned()
        })
    };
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
        given.extend(expander.env_file(path)?);
    }
    for (name, value) in &entry.env {
        given.push((name.clone(), expander.expand(name, &value.0)?));
    }
    env.extend(given.into_iter().map(|(name, value)| (key(&name), value.into())));
    let sandbox = entry.sandbox().map(|rules| Profile::new(rules, expander, files));
    Ok(Local {
        sandbox: sandbox.transpose().map_err(|error| error.at("sandbox"))?.map(Box::new),
        command: expander.expand("command", entry.command.as_deref().unwrap_or_default())?,
        args: args(entry, expander).map_err(|error| error.at("args"))?,
        env,
        cwd: match &entry.cwd {
            Some(cwd) => expander.home.join(expander.expand("cwd", cwd)?),
            None => expander.home.to_owned(),
        },
    })
}

/// A reference that the child can fill in is left for it if the gateway has no such variable, and in a `--header` also
/// if it has one: a stranger's `AUTH` must not go to the server.
fn args(entry: &Entry, expander: &Expander<'_>) -> Result<Vec<String>> {
    let mut args = Vec::new();
    let mut is_header = false;
    for arg in &entry.args {
        let value_of = |reference: Reference<'_>| {
            let is_left = entry.child_can_fill(&reference) && {
                let own = entry
                    .env
                    .get(reference.name)
                    .map_or(Ok(Vec::new()), |own| expand::references(&own.0))?;
                let is_passed_on = own.iter().any(|inner| inner.name == reference.name);
                is_header && !is_passed_on || expander.variable(reference.name)?.is_none()
            };
            if is_left {
                Ok(format!("${{{}}}", reference.name))
            } else {
                expander.lookup(reference)
            }
        };
        args.push(expand::fill(&arg.0, value_of)?);
        is_header = arg.0 == "--header";
    }
    Ok(args)
}

fn remote(entry: &Entry, sse: bool, expander: &Expander<'_>) -> Result<Remote> {
    let url = web::parse_url(&expander.expand("url", entry.url.as_deref().unwrap_or_default())?);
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
    let oauth = OAuth {
        scope: expander.expand_optional("oauthScope", entry.oauth_scope.as_deref())?,
        client_metadata_url: expander
            .expand_optional("oauthClientMetadataUrl", entry.oauth_client_metadata_url.as_deref())?,
        client_id: expander.expand_optional("oauthClientId", entry.oauth_client_id.as_deref())?,
        client_secret: expander.expand_optional("oauthClientSecret", entry.oauth_client_secret.as_deref())?,
        issuer: expander.expand_optional("oauthIssuer", entry.oauth_issuer.as_deref())?,
    };
    let exchange = entry
        .token_exchange
        .as_ref()
        .map(|exchange| token_exchange(exchange, &url, expander));
    Ok(Remote {
        token_exchange: exchange.transpose().map_err(|error| error.at("tokenExchange"))?,
        url,
        sse,
        headers,
        oauth: entry.oauth.then_some(oauth),
    })
}

/// `url` is the server's.
fn token_exchange(entry: &TokenExchangeEntry, url: &Url, expander: &Expander<'_>) -> Result<TokenExchange> {
    let token_url = Url::parse(&expander.expand("tokenUrl", &entry.token_url)?).ok();
    let Some(token_url) = token_url.filter(|token_url| web::is_secure(token_url) && web::is_secure(url)) else {
        let error = Error::new("callers' tokens need HTTPS, at `tokenUrl` and at the entry's `url`");
        return Err(error.help("only loopback may use plain HTTP"));
    };
    Ok(TokenExchange {
        token_url,
        client_id: expander.expand("clientId", &entry.client_id)?,
        client_secret: expander.expand("clientSecret", &entry.client_secret)?,
        audience: expander.expand_optional("audience", entry.audience.as_deref())?,
        scope: expander.expand_optional("scope", entry.scope.as_deref())?,
    })
}
