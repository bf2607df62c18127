//! `Emails`: the recipients in a list of addresses.
//!
//! Mail libraries disagree on comments, groups, routes, quoted local parts and encoded words, and each has been used to hide a
//! recipient. So only the forms that all of them read alike are taken.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Emails {
    addresses: BTreeSet<String>,
    domains: BTreeSet<String>,
}

/// One address, bare or after a display name, and the comma or the end that follows it. A name has no `@`, so a reader that
/// splits at every comma finds no other recipient in it.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static MAILBOX: LazyLock<Regex> = LazyLock::new(|| {
    let atom = r"[A-Za-z0-9#$&'*+/=?^_{}~-]+";
    let label = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?";
    let address = format!(r"({atom}(?:\.{atom})*@{label}(?:\.{label})*)");
    let name = r#""[^"@<>\\\p{Cc}]*" *|[^"@<>\\\p{Cc},;:()\[\]]*"#;
    Regex::new(&format!(r"\A *(?:{address}|(?:{name})<{address}>) *(?:, *|\z)")).expect("the pattern is valid")
});

/// The error completes a sentence that starts with the argument's name.
pub fn emails(texts: &[Cow<'_, str>]) -> Result<Emails, &'static str> {
    let mut found = Emails::default();
    for text in texts {
        if text.contains("=?") {
            return Err("must not hold an encoded word, which starts with `=?`");
        }
        let mut rest = text.trim_matches(' ');
        while !rest.is_empty() {
            let (mailbox, [address]) = MAILBOX.captures(rest).map(|found| found.extract()).ok_or(
                "must be plain ASCII addresses, such as `ana@example.com` or `Ana <ana@example.com>`, with commas between them",
            )?;
            let address = address.to_ascii_lowercase();
            found
                .domains
                .extend(address.split_once('@').map(|(_, domain)| domain.to_owned()));
            found.addresses.insert(address);
            rest = rest.get(mailbox.len()..).unwrap_or_default();
        }
    }
    Ok(found)
}
