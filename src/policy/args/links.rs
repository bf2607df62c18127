//! `Links`: the hosts that free text links to.
//!
//! Whoever shows the text may be a browser, a Markdown renderer or a chat program, and each finds links in its own way. So
//! every host that any of them could find is listed, and `notes.md` counts as one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use url::{Host, Url};

const UNCLEAR: &str =
    "has a link whose host could be read in two ways; write it as https://host/path, with a space after it";

#[derive(Debug, Serialize)]
pub struct Links {
    hosts: BTreeSet<String>,
}

#[expect(clippy::expect_used, reason = "each pattern is a constant")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What follows `://`, a web scheme with any slashes, or the `//` of a link in markup. It reaches as far as a browser's host does.
static AUTHORITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:(?:https?|ftp|wss?):[/\\]*|[a-z0-9]://|(?:[(<=]\s*["']?|\]:)\s*[/\\]{2,})([^\s/?#<>]*)"#)
});
/// A name with a dot in it, and the path that may follow. An address of mail has its local part in front.
static DOTTED: LazyLock<Regex> = LazyLock::new(|| {
    let label = r"[\w\p{So}\p{Cf}\p{No}-]+";
    pattern(&format!(
        r#"([\w.+-]+@)?({label}(?:[.。．｡]{label})+)((?::\d+)?[/?#][^\s<>"'`()\[\]{{}}|]*)?"#
    ))
});
/// What opens a quoted attribute of HTML, or a Markdown target in angle brackets. Those may hold white space.
static TARGET_OPENER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"=\s*["']|[(:]\s*<"#));
/// A character reference or another escape that stands for a part of a link.
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\w(?:\\\.|%2e)\w|\w\\:|:\\/|&(?:colon|sol|bsol|period|commat|tab|newline);|&#(?:x0*([0-9a-f]+)|0*([0-9]+))",
    )
});

/// The error completes a sentence that starts with the argument's name.
pub fn links(text: &str) -> Result<Links, &'static str> {
    if ESCAPED.captures_iter(text).any(|escape| could_hide_a_link(&escape)) {
        return Err("must not write a letter, a dot or a slash as an escape, since that could hide a link");
    }
    let mut hosts = BTreeSet::new();
    for (_, [authority]) in AUTHORITY.captures_iter(text).map(|found| found.extract()) {
        hosts.extend(host_after_scheme(authority)?);
    }
    for opener in TARGET_OPENER.find_iter(text) {
        let closers: &[char] = match opener.as_str().chars().next_back() {
            Some('"') => &['"'],
            Some('\'') => &['\''],
            _ => &['<', '>'],
        };
        let rest = text.get(opener.end()..).unwrap_or_default();
        hosts.extend(host_of_target(rest.split(closers).next().unwrap_or_default())?);
    }
    for found in DOTTED.captures_iter(text) {
        let [local_part, name, path] = [1, 2, 3].map(|group| found.get(group).map(|part| part.as_str()));
        let is_mail = local_part.is_some() && path.is_none();
        let local_part = local_part.and_then(|part| part.strip_suffix('@'));
        let looks_like_a_link = local_part.filter(|part| part.to_lowercase().starts_with("www."));
        hosts.extend(
            name.filter(|_| !is_mail)
                .into_iter()
                .chain(looks_like_a_link)
                .filter_map(bare_host),
        );
    }
    Ok(Links { hosts })
}

/// Quotes, brackets and the like are often written as references, and are no part of a host.
fn could_hide_a_link(escape: &regex::Captures<'_>) -> bool {
    let number = |group, radix| u32::from_str_radix(escape.get(group)?.as_str(), radix).ok();
    let meant = number(1, 16).or_else(|| number(2, 10)).and_then(char::from_u32);
    meant.is_none_or(|meant| !"\"'&<> \u{a0}\u{2013}\u{2014}\u{2018}\u{2019}\u{201c}\u{201d}".contains(meant))
}

/// The host that a browser would go to. `None` if the target is relative, or no URL.
fn host_of_target(target: &str) -> Result<Option<String>, &'static str> {
    const OWN_HOST: &str = "page.invalid";
    let page = Url::parse(&format!("ws://{OWN_HOST}/"));
    let Ok(url) = page.and_then(|page| page.join(target)) else {
        return Ok(None);
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(UNCLEAR);
    }
    let host = url.host_str().filter(|host| *host != OWN_HOST);
    Ok(host.map(|host| host.trim_end_matches('.').to_ascii_lowercase()))
}

/// `None` if there is nothing after the scheme.
fn host_after_scheme(authority: &str) -> Result<Option<String>, &'static str> {
    if authority.contains(['@', '\\', '%']) {
        return Err(UNCLEAR);
    }
    // Punctuation may close a link. If more followed that, a browser would take it for part of the host.
    let authority = authority.split("](").next().unwrap_or_default();
    let authority =
        authority.trim_end_matches(|c: char| !c.is_alphanumeric() && (c != ']' || !authority.starts_with('[')));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port),
        _ => (authority, ""),
    };
    if host.is_empty() {
        return Ok(None);
    }
    let parsed = Host::parse(host.trim_end_matches('.')).map_err(|_| UNCLEAR)?;
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    match parsed {
        Host::Domain(name) if !is_plain(&name) => Err(UNCLEAR),
        _ if !port.chars().all(|c| c.is_ascii_digit()) => Err(UNCLEAR),
        host => Ok(Some(host.to_string())),
    }
}

/// With no scheme, a name must end in a word of two letters or more, or be four numbers. So `e.g.` and `3.14` are no hosts.
fn bare_host(name: &str) -> Option<String> {
    // Markdown puts these around words.
    let name = name.trim_matches(|c: char| !c.is_alphanumeric());
    let is_host = |host: &Host| match host {
        Host::Domain(domain) => domain
            .rsplit_once('.')
            .is_some_and(|(_, last)| last.len() > 1 && last.starts_with(|c: char| c.is_ascii_alphabetic())),
        Host::Ipv4(_) | Host::Ipv6(_) => name.split('.').count() == 4,
    };
    match Host::parse(name) {
        Ok(host) => is_host(&host).then(|| host.to_string()),
        // Another reader may still make a host of it, so it is listed as it stands.
        Err(_) => name.ends_with(char::is_alphabetic).then(|| name.to_lowercase()),
    }
}
