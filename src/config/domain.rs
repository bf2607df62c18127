//! The hosts and ports that a sandbox's profile names.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::Serialize;
use url::{Host, Url};

use crate::core::error::{Error, Result};

/// Where a connection is to go. Each host has one spelling here, however it was written.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

/// `host`, `*.host` or `*`, for one port or for all.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(into = "String")]
pub struct Domain {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq)]
enum Hosts {
    One(Host),
    /// The names that end in this one, and not itself.
    Below(String),
    All,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Domains(pub Vec<Domain>);

impl Target {
    /// `host:port`.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = split_port(text)?;
        Some(Self {
            host: parse_host(host)?,
            port: port?,
        })
    }

    pub fn of_url(url: &Url) -> Option<Self> {
        Some(Self {
            host: parse_host(url.host_str()?)?,
            port: url.port_or_known_default()?,
        })
    }

    /// `None` if the host is a name.
    pub fn address(&self) -> Option<SocketAddr> {
        match self.host {
            Host::Ipv4(address) => Some((address, self.port).into()),
            Host::Ipv6(address) => Some((address, self.port).into()),
            Host::Domain(_) => None,
        }
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: host_of(address.ip()),
            port: address.port(),
        }
    }
}

impl Domain {
    pub fn parse(text: &str) -> Result<Self> {
        let parsed = split_port(text.trim()).and_then(|(host, port)| {
            let hosts = match host.strip_prefix("*.").map(parse_host) {
                None if host == "*" => Hosts::All,
                None => Hosts::One(parse_host(host)?),
                Some(Some(Host::Domain(name))) => Hosts::Below(name),
                Some(_) => return None,
            };
            Some(Self { hosts, port })
        });
        parsed.ok_or_else(|| {
            Error::new(format!("`{text}` is not a domain"))
                .help("write host, *.host or *, with or without :port, and with no scheme or path")
        })
    }

    /// Those that it takes to reach `url`.
    pub fn all_for(url: &Url) -> Vec<Self> {
        let Some(target) = Target::of_url(url) else {
            return Vec::new();
        };
        let loopback = (target.host == Host::Domain("localhost")).then_some(Host::Ipv4(Ipv4Addr::LOCALHOST));
        let with_port = |host| Self {
            hosts: Hosts::One(host),
            port: Some(target.port),
        };
        [target.host].into_iter().chain(loopback).map(with_port).collect()
    }

    /// The one target that it stands for, if so.
    pub fn target(&self) -> Option<Target> {
        match &self.hosts {
            Hosts::One(host) => Some(Target {
                host: host.clone(),
                port: self.port?,
            }),
            Hosts::Below(_) | Hosts::All => None,
        }
    }

    fn covers(&self, target: &Target) -> bool {
        let has_its_host = match (&self.hosts, &target.host) {
            (Hosts::All, _) => true,
            (Hosts::One(ours), theirs) => ours == theirs,
            (Hosts::Below(parent), Host::Domain(name)) => {
                name.strip_suffix(parent).is_some_and(|labels| labels.ends_with('.'))
            }
            (Hosts::Below(_), _) => false,
        };
        has_its_host && self.port.is_none_or(|port| port == target.port)
    }
}

impl Domains {
    pub fn cover(&self, target: &Target) -> bool {
        self.0.iter().any(|domain| domain.covers(target))
    }

    /// [`Self::cover`], with no help from a wildcard.
    pub fn name(&self, target: &Target) -> bool {
        let names_it = |domain: &Domain| matches!(domain.hosts, Hosts::One(_)) && domain.covers(target);
        self.0.iter().any(names_it)
    }

    /// Whether one is a loopback address with no port.
    pub fn open_all_of_loopback(&self) -> bool {
        let mut portless = self.0.iter().filter(|domain| domain.port.is_none());
        portless.any(|domain| match domain.hosts {
            Hosts::One(Host::Ipv4(address)) => address.is_loopback(),
            Hosts::One(Host::Ipv6(address)) => address.is_loopback(),
            _ => false,
        })
    }
}

/// `None` if the port is no number.
fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => Some((host, Some(port.parse().ok()?))),
        _ => Some((text, None)),
    }
}

/// It folds letter case, Unicode, a final dot, and the many ways to write an IPv4 address.
fn parse_host(text: &str) -> Option<Host> {
    const LONGEST_NAME: usize = 253;
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
    };
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            (name.len() <= LONGEST_NAME && name.split('.').all(is_label)).then(|| Host::Domain(name.to_owned()))
        }
        Host::Ipv4(address) => Some(Host::Ipv4(address)),
        Host::Ipv6(address) => Some(host_of(address.into())),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl From<Domain> for String {
    fn from(domain: Domain) -> Self {
        let hosts = match domain.hosts {
            Hosts::One(host) => host.to_string(),
            Hosts::Below(name) => format!("*.{name}"),
            Hosts::All => "*".to_owned(),
        };
        match domain.port {
            Some(port) => format!("{hosts}:{port}"),
            None => hosts,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_covers_each_spelling_of_its_hosts_and_no_neighbour() {
        for (domain, target, is_covered) in [
            ("example.com", "EXAMPLE.com.:8443", true),
            ("Example.COM.", "example.com:443", true),
            ("example.com", "www.example.com:443", false),
            ("example.com:443", "example.com:80", false),
            ("*.example.com", "a.b.example.com:443", true),
            ("*.example.com", "example.com:443", false),
            ("*.example.com", "badexample.com:443", false),
            ("*.example.com", "a.example.com.test:443", false),
            ("bücher.example", "xn--bcher-kva.example:443", true),
            ("127.0.0.1", "0x7f.1:80", true),
            ("127.0.0.1", "2130706433:80", true),
            ("127.0.0.1", "[::ffff:127.0.0.1]:80", true),
            ("[::1]", "[0:0::1]:80", true),
            ("[::1]:80", "[::1]:81", false),
            ("*:443", "example.com:443", true),
            ("*:443", "example.com:22", false),
        ] {
            let covers = Domain::parse(domain).unwrap().covers(&Target::parse(target).unwrap());
            assert_eq!(covers, is_covered, "{domain} and {target}");
        }
    }

    #[test]
    fn what_could_never_match_is_no_domain() {
        for text in [
            "",
            "https://a.test",
            "a.test/docs",
            "a.*.test",
            "*a.test",
            "*.1.2.3.4",
            "a.test:",
            "a.test:70000",
            "::1",
            ".a.test",
            "a..test",
            "a b",
            "10.0.0.0/8",
        ] {
            assert!(Domain::parse(text).is_err(), "{text}");
        }
    }
}
