//! Replacing credentials in text and JSON.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use aho_corasick::AhoCorasick;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use crate::json::{Json, JsonBuf};
use crate::text::escaped;

const MASK: &str = "[REDACTED]";
/// A shorter value would match ordinary text, and masking that would corrupt results.
const SHORTEST: usize = 8;

/// Text that looks like a token, whether or not we know it.
static TOKEN_SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let shapes = [
        r"\b(gh[pousr]_|github_pat_|glpat-|npm_|hf_|sk-|[sr]k_(live|test)_|xox[a-z]-|AIza)[\w-]{16,}",
        r"\b(AKIA|ASIA)[0-9A-Z]{16}\b",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"\b[Bb]earer +[\w.~+/=-]{16,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(-----END [A-Z ]*PRIVATE KEY-----)?",
    ];
    Regex::new(&format!("(?-u){}", shapes.join("|"))).ok()
});

/// The credentials that this process has seen. Clones share them, and none is ever forgotten: a child that was
/// started before a reload may still echo the old one.
#[derive(Clone, Default)]
pub struct Masker(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    spellings: BTreeSet<String>,
    /// Built on first use after a change.
    matcher: std::sync::OnceLock<Option<AhoCorasick>>,
}

impl Masker {
    /// Masks `credential` from now on, also as it is spelt inside a URL or in JSON text.
    pub fn learn(&self, credential: &str) {
        let credential = credential.trim();
        if credential.chars().count() < SHORTEST {
            return;
        }
        const ESCAPED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        let quoted = JsonBuf::of(&credential).into_text();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(credential).to_owned();
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.spellings.insert(credential.to_owned()) {
            known.spellings.extend([
                in_json.replace('/', "\\/"),
                // Go's encoder escapes what HTML would read, and Python's all but ASCII.
                escaped(&in_json, |c| matches!(c, '&' | '<' | '>')),
                escaped(&in_json, |c| !c.is_ascii()),
                in_json,
                utf8_percent_encode(credential, ESCAPED).to_string(),
            ]);
            known.matcher.take();
        }
    }

    /// Learns the credentials in a value that the config passes on under `name`.
    pub fn learn_from(&self, name: &str, value: &str) {
        if super::is_credential(name, value) {
            self.learn(value);
            // `Bearer abc` and `sid=abc; theme=dark` also leak in parts.
            value
                .split_once(' ')
                .filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic))
                .inspect(|(_, rest)| self.learn(rest));
            if name.eq_ignore_ascii_case("cookie") {
                value.split(';').filter_map(|pair| pair.split_once('=')).for_each(|(_, part)| self.learn(part));
            }
        }
        for secret in value.split("://").skip(1).flat_map(url_secrets) {
            self.learn(secret);
            for spelt in [secret, &secret.replace('+', " ")] {
                self.learn(&percent_decode_str(spelt).decode_utf8_lossy());
            }
        }
    }

    /// Masks known credentials.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).mask(text).map_or(text.into(), Cow::Owned)
    }

    /// Masks known credentials and token-shaped text.
    pub fn text_and_shapes<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.text(text);
        mask_shapes(&text).map_or(text, Cow::Owned)
    }

    pub fn finds(&self, text: &str) -> bool {
        matches!(self.text(text), Cow::Owned(_))
    }

    /// Masks every key, string and number of `json`, and leaves all else byte for byte.
    pub fn json(&self, json: JsonBuf, shapes_too: bool) -> JsonBuf {
        self.masked(json.view(), shapes_too).unwrap_or(json)
    }

    /// [`Self::json`], or `None` if there was nothing to mask.
    pub fn masked(&self, json: Json<'_>, shapes_too: bool) -> Option<JsonBuf> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if known.spellings.is_empty() && !shapes_too {
            return None;
        }
        json.rewrite(|text| {
            let masked = known.mask(text);
            shapes_too.then(|| mask_shapes(masked.as_deref().unwrap_or(text))).flatten().or(masked)
        })
    }
}

impl Known {
    fn mask(&self, text: &str) -> Option<String> {
        if self.spellings.is_empty() {
            return None;
        }
        // With no matcher we cannot tell what is safe to show, so nothing is.
        let Some(matcher) = self.matcher.get_or_init(|| AhoCorasick::new(&self.spellings).ok()) else {
            return Some(MASK.to_owned());
        };
        // Overlapping matches are joined, or the end of one credential would show beside the mask of another.
        let mut spans: Vec<std::ops::Range<usize>> = Vec::new();
        for found in matcher.find_overlapping_iter(text) {
            let mut span = found.range();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
                span.start = span.start.min(earlier.start);
            }
            spans.push(span);
        }
        let starts = [0].into_iter().chain(spans.iter().map(|span| span.end));
        let ends = spans.iter().map(|span| span.start).chain([text.len()]);
        let kept = starts.zip(ends).filter_map(|(start, end)| text.get(start..end));
        (!spans.is_empty()).then(|| kept.collect::<Vec<_>>().join(MASK))
    }
}

/// What may be a password or a secret parameter in the `rest` of a URL, after its `://`.
///
/// URLs follow flags and each other, and drivers take many that no parser does, such as `mongodb://a:1,b:2`. So where a
/// secret could end in several places, each is taken.
fn url_secrets(rest: &str) -> impl Iterator<Item = &str> {
    let authority = rest.split('/').next().unwrap_or_default();
    let passwords = authority.match_indices('@').filter_map(|(at, _)| authority.get(..at)?.split_once(':'));
    let separators: [&[char]; 2] = [&['?', '&', '#'], &['?', '&', '#', ';', ' ']];
    let pairs = separators.into_iter().flat_map(|separators| rest.split(separators).skip(1));
    let parameters = pairs.filter_map(|pair| pair.split_once('='));
    let is_secret =
        |(key, value): &(&str, &str)| super::is_credential(&percent_decode_str(key).decode_utf8_lossy(), value);
    passwords.chain(parameters.filter(is_secret)).map(|(_, secret)| secret)
}

fn mask_shapes(text: &str) -> Option<String> {
    const SHORTEST_SHAPE: usize = 19;
    if text.len() < SHORTEST_SHAPE {
        return None;
    }
    match TOKEN_SHAPES.as_ref().map_or(MASK.to_owned().into(), |shapes| shapes.replace_all(text, MASK)) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_masked_and_nothing_else_changes() {
        let masker = Masker::default();
        masker.learn_from("Authorization", "Bearer abc/def\"ghi");
        masker.learn_from("DB", "--db=postgres://ana:p%40ssword99@db/x");
        masker.learn_from("PIN_SECRET", "12345678");
        let json = r#"{"a":"\u0061bc/def\"ghi","b":"{\"t\":\"abc/def\\\"ghi\"}","c":[12345678,1e400,"\ud83d"],"p@ssword99":"abc%2Fdef%22ghi"}"#;
        let expected = r#"{"a":"[REDACTED]","b":"{\"t\":\"[REDACTED]\"}","c":["[REDACTED]",1e400,"\ud83d"],"[REDACTED]":"[REDACTED]"}"#;
        assert_eq!(masker.masked(Json::parse(json).unwrap(), false).unwrap().text(), expected);
    }

    #[test]
    fn the_secret_of_any_url_is_learnt() {
        for value in [
            "mongodb://u:se+cret%2F1@h1:27017,h2:27017/db",
            "postgresql://u:se+cret%2F1@/db?host=/run/pg",
            "https://u:other@a,https://u:se+cret%2F1@b/",
            "redis://a:1 redis://:se+cret%2F1@b:1",
            "https://x.test/?q=1&api_key=se+cret/1#top",
            "jdbc:sqlserver://h;user=u;password=se+cret/1;ssl=true",
        ] {
            let masker = Masker::default();
            masker.learn_from("DB", value);
            assert_eq!(masker.text("se+cret/1 27017"), "[REDACTED] 27017", "{value}");
        }
    }

    #[test]
    fn a_urls_secret_may_hold_what_separates_other_parts() {
        for (value, secret) in [
            ("postgres://u:two words@h/db", "two words"),
            ("postgres://u:at@sign99@h/db", "at@sign99"),
            ("https://u:password1@h?to=a@b", "password1"),
            ("https://h/?token=abcd;efgh", "abcd;efgh"),
            ("https://h/?token=abcd efgh", "abcd efgh"),
            ("https://h/?api%5Fkey=abcdefgh", "abcdefgh"),
        ] {
            let masker = Masker::default();
            masker.learn_from("DB", value);
            assert_eq!(masker.text(secret), MASK, "{value}");
        }
    }

    #[test]
    fn the_escapes_of_go_and_python_are_masked() {
        let masker = Masker::default();
        masker.learn("pä&ssword😀");
        assert_eq!(masker.text(r"pä\u0026ssword😀 p\u00e4&ssword\ud83d\ude00"), "[REDACTED] [REDACTED]");
    }

    #[test]
    fn overlapping_credentials_leave_no_part() {
        let masker = Masker::default();
        ["aaaabbbb", "bbbbcccc", "-aaaabbbbcccc-"].iter().for_each(|credential| masker.learn(credential));
        assert_eq!(masker.text("x aaaabbbbcccc y -aaaabbbbcccc- z"), "x [REDACTED] y [REDACTED] z");
    }

    #[test]
    fn shapes_are_masked_only_on_request() {
        let (masker, text) = (Masker::default(), "use ghp_0123456789abcdefghij for task-0123456789abcdefgh");
        assert_eq!(masker.text(text), text);
        assert_eq!(masker.text_and_shapes(text), "use [REDACTED] for task-0123456789abcdefgh");
    }
}
