//! What `--ledger` names: a file, or a PostgreSQL database by its URL.
//!
//! The URL may hold a password. So no message quotes it, and a [`Database`] is displayed without that.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host, SslMode, TargetSessionAttrs};

use crate::core::error::{Error, Result};
use crate::web::root_cause;

pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";
const EXAMPLE: &str = "write it as in postgres://user:password@host:5432/database";
const DEFAULT_PORT: u16 = 5432;

#[derive(Debug, Clone)]
pub enum LedgerPlace {
    File(PathBuf),
    Database(Arc<Database>),
}

#[derive(Debug)]
pub struct Database {
    pub config: Config,
    /// The same for each of its hosts alone, in the order in which they are tried.
    pub hosts: Vec<Config>,
    pub tls: TlsFiles,
    pub has_password_in_url: bool,
}

/// The files that libpq's `sslrootcert`, `sslcert` and `sslkey` name.
#[derive(Debug, Default)]
pub struct TlsFiles {
    /// With none, the system's roots are used.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl LedgerPlace {
    pub fn new(given: &Path) -> Result<Self> {
        let url = given.to_str().and_then(|text| text.trim().split_once("://"));
        match url.map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            Some((scheme, rest)) if scheme == "postgres" || scheme == "postgresql" => {
                let database = Database::parse(rest).map_err(|error| error.at("the ledger's URL"))?;
                Ok(Self::Database(Arc::new(database)))
            }
            // One letter is a drive on Windows.
            Some((scheme, _)) if scheme.len() > 1 && !scheme.contains(['/', '\\']) => {
                Err(Error::new("the ledger's URL does not start with postgres://").help(EXAMPLE))
            }
            _ => std::path::absolute(given)
                .map(Self::File)
                .map_err(|cause| Error::io("find", given, &cause)),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Database(_) => None,
        }
    }
}

impl Database {
    /// `url` is what follows the scheme.
    fn parse(url: &str) -> Result<Self> {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        // Otherwise a part of the password would be taken for the host, and be shown.
        if address.matches('@').count() > 1 || query.contains('@') {
            let error = Error::new("it is not clear where its password ends");
            return Err(error.help("in a name or a password, write @ as %40 and ? as %3F"));
        }
        let mut tls = TlsFiles::default();
        let mut mode = None;
        let mut others = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => mode = Some(value.to_lowercase()),
                "sslrootcert" => tls.roots = (value != "system").then(|| value.into()),
                "sslcert" => tls.certificate = Some(value.into()),
                "sslkey" => tls.key = Some(value.into()),
                _ => others.push(parameter),
            }
        }
        let parse = |address: &str| {
            let parsed = format!("postgres://{address}?{}", others.join("&")).parse::<Config>();
            parsed.map_err(|error| Error::new(root_cause(&error)).help(EXAMPLE))
        };
        let mut config = parse(address)?;
        if config.get_hosts().is_empty() {
            return Err(Error::new("it names no host").help(EXAMPLE));
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(Error::new("it has only one of `sslcert` and `sslkey`").help("give both"));
        }
        let has_password_in_url = config.get_password().is_some();
        let password = std::env::var(PASSWORD_VARIABLE).ok().filter(|_| !has_password_in_url);
        let mode = ssl_mode(mode.as_deref(), &config, &tls)?;
        let wants_the_primary =
            config.get_hosts().len() > 1 && config.get_target_session_attrs() == TargetSessionAttrs::Any;

        let hosts = for_each_host(address).into_iter().map(|address| parse(&address));
        let mut hosts = hosts.collect::<Result<Vec<_>>>()?;
        for config in hosts.iter_mut().chain([&mut config]) {
            config.ssl_mode(mode);
            if wants_the_primary {
                config.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
            if config.get_application_name().is_none() {
                config.application_name("metamcp");
            }
            if let Some(password) = &password {
                config.password(password);
            }
        }
        Ok(Self {
            config,
            hosts,
            tls,
            has_password_in_url,
        })
    }

    /// Its hosts and its name.
    pub fn address(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(place, host)| {
            let port = ports.get(place).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.to_string_lossy().replace('/', "%2F")),
            }
        });
        let name = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("{}/{name}", Vec::from_iter(hosts).join(","))
    }
}

/// `user@a/name` and `user@b/name`, for `user@a,b/name`.
fn for_each_host(address: &str) -> Vec<String> {
    let (user, rest) = address.split_at(address.find('@').map_or(0, |at| at + 1));
    let (hosts, name) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Vec::from_iter(hosts.split(',').map(|host| [user, host, name].concat()))
}

/// TLS always checks the certificate and the host's name, and never falls back to plain text.
fn ssl_mode(stated: Option<&str>, config: &Config, tls: &TlsFiles) -> Result<SslMode> {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    let stays_here = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    let names_a_file = tls.roots.is_some() || tls.certificate.is_some();
    match stated {
        Some("disable") => Ok(SslMode::Disable),
        None | Some("allow" | "prefer") if stays_here && !names_a_file => Ok(SslMode::Disable),
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
        Some(_) => Err(Error::new("its `sslmode` is not known").help("write verify-full or disable")),
    }
}

impl Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.config.get_user().map(|user| format!("{user}@"));
        write!(f, "postgres://{}{}", user.unwrap_or_default(), self.address())
    }
}

impl Display for LedgerPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Database(database) => database.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_tls_unless_the_url_says_so() {
        for (url, expected) in [
            ("localhost/db", SslMode::Disable),
            ("[::1],127.0.0.1/db?sslmode=prefer", SslMode::Disable),
            ("db.example.com/db?sslmode=disable", SslMode::Disable),
            ("db.example.com/db", SslMode::Require),
            ("db.example.com/db?sslmode=prefer", SslMode::Require),
            ("localhost,db.example.com/db", SslMode::Require),
            ("localhost/db?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/db?sslrootcert=ca.pem", SslMode::Require),
            ("localhost/db?sslmode=VERIFY-FULL", SslMode::Require),
        ] {
            assert_eq!(Database::parse(url).unwrap().config.get_ssl_mode(), expected, "{url}");
        }
    }
}
