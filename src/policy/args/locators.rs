//! `Path`, `Paths` and `Url` arguments, in one spelling each. Errors complete a sentence that starts with the argument's name.

use std::borrow::Cow;
use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde::Serialize;

pub fn path(text: &str) -> Result<String, &'static str> {
    let text = if cfg!(windows) {
        text.replace('\\', "/")
    } else {
        text.to_owned()
    };
    if text.contains('\\') {
        return Err("must not hold `\\`; separate folders with `/`");
    }
    if text.contains('\0') {
        return Err("must not hold a NUL character");
    }
    if text.starts_with("//") {
        return Err("must not start with two separators");
    }
    // Windows drops the spaces at the end of a segment.
    if text
        .split('/')
        .any(|segment| segment == ".." || cfg!(windows) && segment.trim_end() == "..")
    {
        return Err("must not have a `..` segment; give the path directly");
    }
    let segments: Vec<_> = text
        .split('/')
        .filter(|segment| !matches!(*segment, "" | "."))
        .collect();
    let root = if text.starts_with('/') { "/" } else { "" };
    Ok(match (segments.is_empty(), text.ends_with('/')) {
        (true, _) if root.is_empty() && !text.is_empty() => ".".to_owned(),
        (false, true) => format!("{root}{}/", segments.join("/")),
        _ => format!("{root}{}", segments.join("/")),
    })
}

/// A path that a server will resolve against `base`, if that is known. Servers expand `~` and URIs each in their own way.
pub fn resolved_path(text: &str, base: Option<&str>) -> Result<String, &'static str> {
    let start = text.trim_start();
    let is_scheme = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c))
    };
    if start.starts_with('~') || !is_absolute(start) && start.split_once(':').is_some_and(|(word, _)| is_scheme(word)) {
        return Err("must not start with `~` or a URI scheme; give the path directly");
    }
    let normal = path(text)?;
    match base {
        Some(base) if !is_absolute(&normal) => path(&format!("{}/{normal}", base.trim_end_matches('/'))),
        _ => Ok(normal),
    }
}

pub fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || std::path::Path::new(path).is_absolute()
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Paths {
    names: BTreeSet<String>,
    root: String,
}

/// The last segment of a path is taken for a file's name, unless a `/` follows it.
pub fn paths(texts: &[Cow<'_, str>], base: Option<&str>) -> Result<Paths, &'static str> {
    let all = texts
        .iter()
        .map(|text| resolved_path(text, base))
        .collect::<Result<Vec<_>, _>>()?;
    let is_relative = all.iter().any(|path| !is_absolute(path));
    if is_relative && all.iter().any(|path| is_absolute(path)) {
        return Err("must not mix absolute and relative paths");
    }
    let folders_of = |path| str::split_inclusive(path, '/').filter(|part: &&str| part.ends_with('/'));
    let mut shared: Vec<_> = all.first().into_iter().flat_map(|path| folders_of(path)).collect();
    for path in &all {
        let length = shared
            .iter()
            .zip(folders_of(path))
            .take_while(|(ours, its)| *ours == its)
            .count();
        shared.truncate(length);
    }
    let segments = all.iter().flat_map(|path| path.split('/'));
    Ok(Paths {
        names: segments
            .filter(|name| !matches!(*name, "" | "."))
            .map(str::to_owned)
            .collect(),
        root: match shared.concat() {
            root if !root.is_empty() => root,
            _ if is_relative => "./".to_owned(),
            _ => "/".to_owned(),
        },
    })
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Url {
    host: String,
    path: String,
    port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    scheme: String,
}

/// URL parsers disagree on malformed input, and the child's may not be ours. So all that ours would repair is refused.
pub fn url(text: &str) -> Result<Url, &'static str> {
    const ABSOLUTE: &str = "must be a URL of the form scheme://host/path";
    if text.contains(char::is_control) || text.trim() != text {
        return Err("must not hold control characters, or spaces at its ends");
    }
    let (scheme, rest) = text.split_once("://").ok_or(ABSOLUTE)?;
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
    if decoded(authority).contains('@') {
        return Err("must not hold a user name or password");
    }
    if text.contains('\\') || decoded(rest).contains('\\') {
        return Err("must not hold `\\`");
    }
    // Java servers drop what follows `;` in a segment.
    if decoded(path)
        .split('/')
        .any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
    {
        return Err("must not have a `.` or `..` segment");
    }
    let parsed = url::Url::parse(text)
        .ok()
        .filter(|parsed| parsed.scheme().eq_ignore_ascii_case(scheme));
    let parsed = parsed
        .filter(|_| !authority.is_empty() && !authority.contains('%'))
        .ok_or(ABSOLUTE)?;
    let host = parsed.host_str().ok_or(ABSOLUTE)?;
    let host = host.strip_suffix('.').unwrap_or(host).to_lowercase();
    if host.split('.').any(str::is_empty) {
        return Err("must not have an empty label in its host");
    }
    if parsed
        .path()
        .split('%')
        .skip(1)
        .any(|part| escaped_byte(part).is_none())
    {
        return Err("must have two hex digits after each `%` in its path");
    }
    Ok(Url {
        host,
        path: unescape_plain(parsed.path()),
        query: parsed.query().map(unescape_plain),
        port: parsed
            .port_or_known_default()
            .ok_or("must give a port, since its scheme has no default")?,
        scheme: parsed.scheme().to_owned(),
    })
}

/// Undoes the escapes that RFC 3986 says mean nothing, so that `/%61dmin` is `/admin`, and `%2f` is `%2F`.
fn unescape_plain(text: &str) -> String {
    let mut parts = text.split('%');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        out += &match escaped_byte(part) {
            Some((byte, rest)) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                format!("{}{rest}", char::from(byte))
            }
            Some((byte, rest)) => format!("%{byte:02X}{rest}"),
            None => format!("%{part}"),
        };
    }
    out
}

/// The byte that the text after a `%` stands for, and the rest of that text.
fn escaped_byte(after_percent: &str) -> Option<(u8, &str)> {
    let (digits, rest) = after_percent.split_at_checked(2)?;
    Some((*hex::decode(digits).ok()?.first()?, rest))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn joined(random: &mut Rng, parts: &[&str], most: usize) -> String {
        (0..random.usize(..=most))
            .map(|_| *random.choice(parts).unwrap())
            .collect()
    }

    #[cfg(unix)]
    #[test]
    fn a_path_that_is_accepted_names_the_same_file_and_has_one_spelling() {
        use std::path::{Component, Path};
        fn steps(text: &str) -> Vec<Component<'_>> {
            Path::new(text)
                .components()
                .filter(|step| *step != Component::CurDir)
                .collect()
        }
        let mut random = Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let given = joined(&mut random, &["/", "/", ".", "..", "a", "é", " ", "\\"], 8);
            let Ok(seen) = path(&given) else { continue };
            assert_eq!(steps(&seen), steps(&given), "{given:?}");
            assert!(!steps(&seen).contains(&Component::ParentDir), "{given:?}");
            assert!(!seen.contains("//") && !seen.contains("/./"), "{given:?}");
            assert_eq!(path(&seen).as_ref(), Ok(&seen), "{given:?}");
            accepted += 1;
        }
        assert!(accepted > 5_000, "{accepted}");
    }

    #[test]
    fn a_url_that_is_accepted_names_the_same_place_and_has_one_spelling() {
        let mut random = Rng::with_seed(2);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let host = joined(
                &mut random,
                &["a", "B", "x.test", ".", "@", ":81", ":443", "%61", "\\"],
                3,
            );
            let rest = joined(
                &mut random,
                &["/", "/", "a", ".", "%2e", "%2f", "%61", "%", ";", "?", "#", "@", " "],
                6,
            );
            let given = format!("https://{host}/{rest}");
            let Ok(seen) = url(&given) else { continue };
            let plain = url::Url::parse(&given).unwrap();
            assert_eq!(plain.host_str().unwrap().trim_end_matches('.'), seen.host, "{given}");
            assert_eq!(plain.port_or_known_default(), Some(seen.port), "{given}");
            let decoded = percent_decode_str(&seen.path).decode_utf8_lossy();
            assert_eq!(percent_decode_str(plain.path()).decode_utf8_lossy(), decoded, "{given}");
            assert!(!decoded.split('/').any(|segment| segment == ".."), "{given}");
            let again = format!("{}://{}:{}{}", seen.scheme, seen.host, seen.port, seen.path);
            assert_eq!(url(&again), Ok(Url { query: None, ..seen }), "{given}");
            accepted += 1;
        }
        assert!(accepted > 1_000, "{accepted}");
    }
}
