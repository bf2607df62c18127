//! Replacing credentials in text and JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::credentials::{Context, Credential, Masking, SHORTEST};
use super::escapes::{Finder, Found};
use super::recognise::{TOKEN_PATTERNS, is_wordlike};
use crate::core::json::{Json, JsonBuf};
use crate::core::text::MASK;

/// Past so many tokens that are masked for a time, the one that ends first is forgotten.
const TEMPORARY_TOKENS: usize = 10_000;

/// The credentials that this process has seen. Clones share them. One that leaves the config is not forgotten, since a
/// child that was started before the reload may still echo it.
#[derive(Clone, Default)]
pub struct Masker(Arc<RwLock<Arc<KnownSecrets>>>);

/// It is replaced as a whole, so that masking a large result holds no lock.
#[derive(Default)]
pub(super) struct KnownSecrets {
    places: BTreeMap<String, Places>,
    /// Built on first use.
    finder: OnceLock<Option<Finder>>,
}

/// Where one value is masked. A value that is masked nowhere is kept, since an older pin may have its mask.
#[derive(Clone, Default, PartialEq)]
struct Places {
    everywhere: bool,
    contexts: BTreeSet<Context>,
    /// When it may be forgotten, if ever.
    until: Option<Instant>,
}

impl Masker {
    pub(super) fn known(&self) -> Arc<KnownSecrets> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn change(&self, edit: impl FnOnce(&mut BTreeMap<String, Places>)) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let mut places = known.places.clone();
        edit(&mut places);
        if places != known.places {
            *known = Arc::new(KnownSecrets {
                places,
                finder: OnceLock::new(),
            });
        }
    }

    /// Masks `token` everywhere from now on.
    pub fn learn(&self, token: &str) {
        let token = token.trim();
        let is_known = || self.known().places.get(token).is_some_and(|places| places.everywhere);
        if token.chars().count() >= SHORTEST && !is_known() {
            self.change(|places| places.entry(token.to_owned()).or_default().everywhere = true);
        }
    }

    /// Masks `token` everywhere for at least `life`. It is for tokens that keep coming, which must not pile up.
    pub fn learn_for(&self, token: &str, life: Duration) {
        if token.len() < SHORTEST {
            return;
        }
        let now = Instant::now();
        self.change(|places| {
            let ends = Vec::from_iter(places.values().filter_map(|places| places.until));
            let first_end = ends.iter().min().filter(|_| ends.len() >= TEMPORARY_TOKENS);
            let forgotten_to = first_end.map_or(now, |end| now.max(*end));
            places.retain(|_, places| places.until.is_none_or(|until| until > forgotten_to));
            let known = places.entry(token.to_owned()).or_insert_with(|| Places {
                until: Some(now),
                ..Places::default()
            });
            known.everywhere = true;
            known.until = known.until.map(|until| until.max(now + life));
        });
    }

    /// Masks `credentials` from now on, and nothing less than before.
    pub fn learn_all(&self, credentials: &[Credential]) {
        self.change(|places| add(places, credentials));
    }

    /// Masks the `credentials` of a reloaded config just as it says, also where that is less than before.
    pub fn relearn(&self, credentials: &[Credential]) {
        self.change(|places| {
            for credential in credentials {
                places.remove(&credential.value);
            }
            add(places, credentials);
        });
    }

    /// Masks known credentials.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.known().mask(text, |_| true).map_or(text.into(), Cow::Owned)
    }

    /// Masks known credentials and token-shaped text.
    pub fn text_and_patterns<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = self.text(text);
        mask_patterns(&text).map_or(text, Cow::Owned)
    }

    /// Masks text for a caller, who gets token shapes masked only on request.
    pub fn message<'a>(&self, text: &'a str, redact_patterns: bool) -> Cow<'a, str> {
        if redact_patterns {
            self.text_and_patterns(text)
        } else {
            self.text(text)
        }
    }

    /// A tool's name, which stays whole when a word of it happens to be a password. Only a token in it is masked.
    pub fn name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.known()
            .mask(name, |value| !is_wordlike(value))
            .map_or(name.into(), Cow::Owned)
    }

    /// Masks every key, string and number of `json`, and leaves all else byte for byte.
    pub fn json(&self, json: JsonBuf, redact_patterns: bool) -> JsonBuf {
        self.masked(json.view(), redact_patterns).unwrap_or(json)
    }

    /// [`Self::json`], or `None` if there was nothing to mask.
    pub fn masked(&self, json: Json<'_>, redact_patterns: bool) -> Option<JsonBuf> {
        self.known().mask_json(json, redact_patterns, |_| true)
    }
}

fn add(places: &mut BTreeMap<String, Places>, credentials: &[Credential]) {
    for credential in credentials {
        let value = credential.value.clone();
        match credential.masking {
            Masking::Everywhere => places.entry(value).or_default().everywhere = true,
            Masking::InContext => {
                places
                    .entry(value)
                    .or_default()
                    .contexts
                    .insert(credential.context.clone());
            }
            Masking::Public if value.len() >= SHORTEST => {
                places.entry(value).or_default();
            }
            Masking::Public | Masking::TooShort => {}
        }
    }
}

impl KnownSecrets {
    /// Gives `each` every occurrence in `text`. `None` if there is no telling.
    fn find<'a>(&'a self, text: &str, each: impl FnMut(Found<'a>)) -> Option<()> {
        if !self.places.is_empty() {
            self.finder()?.find(text, each);
        }
        Some(())
    }

    fn finder(&self) -> Option<&Finder> {
        self.finder
            .get_or_init(|| Finder::new(self.places.keys().cloned()))
            .as_ref()
    }

    /// One pass over the text clears most JSON, at less cost than a search in each of its strings.
    fn may_occur_in(&self, json: Json<'_>) -> bool {
        !self.places.is_empty() && self.finder().is_none_or(|finder| finder.may_occur_in(json.text()))
    }

    /// The values that occur in `json`, whether or not they would be masked there.
    pub fn values_in(&self, json: Json<'_>) -> BTreeSet<&str> {
        let mut values = BTreeSet::new();
        for text in json.scalars().take_while(|_| !self.places.is_empty()) {
            self.find(&text, |found| _ = values.insert(found.value));
        }
        values
    }

    /// `text` with a mask for each occurrence that is `chosen`; `None` if none is.
    pub fn replace(&self, text: &str, chosen: impl Fn(&Found<'_>) -> bool) -> Option<String> {
        let mut spans = Vec::new();
        let searched = self.find(text, |found| spans.extend(chosen(&found).then_some(found.span)));
        // With no finder we cannot tell what is safe to show, so nothing is.
        if searched.is_none() {
            return Some(MASK.to_owned());
        }
        (!spans.is_empty()).then(|| with_masks(text, spans))
    }

    /// Masks those values in `text` that are `wanted`, in the places where each is masked.
    fn mask(&self, text: &str, wanted: impl Fn(&str) -> bool) -> Option<String> {
        self.replace(text, |Found { value, span }| {
            let before = text.get(..span.start).unwrap_or_default();
            let after = text.get(span.end..).unwrap_or_default();
            let is_here = |places: &Places| {
                places.everywhere || places.contexts.iter().any(|context| context.surrounds(before, after))
            };
            self.places.get(*value).is_some_and(is_here) && wanted(value)
        })
    }

    pub fn mask_json(&self, json: Json<'_>, redact_patterns: bool, wanted: impl Fn(&str) -> bool) -> Option<JsonBuf> {
        if !redact_patterns && !self.may_occur_in(json) {
            return None;
        }
        json.rewrite(|text, previous| {
            // In JSON, the name that gives a value its context is the key before it.
            let follows_its_name = self.places.get(text).is_some_and(|places| {
                places
                    .contexts
                    .iter()
                    .any(|context| matches!(context, Context::After(name) if name == previous))
            });
            if follows_its_name {
                return Some(MASK.to_owned());
            }
            let masked = self.mask(text, &wanted);
            if !redact_patterns {
                return masked;
            }
            mask_patterns(masked.as_deref().unwrap_or(text)).or(masked)
        })
    }
}

/// Overlapping `spans` share one mask, or the end of one credential would show beside the mask of another.
fn with_masks(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let mut masked = String::with_capacity(text.len());
    let mut covered = 0;
    for span in spans {
        if let Some(kept) = text.get(covered..span.start) {
            masked.extend([kept, MASK]);
        }
        covered = covered.max(span.end);
    }
    masked + text.get(covered..).unwrap_or_default()
}

fn mask_patterns(text: &str) -> Option<String> {
    const SHORTEST_PATTERN: usize = 19;
    if text.len() < SHORTEST_PATTERN {
        return None;
    }
    match TOKEN_PATTERNS
        .as_ref()
        .map_or(MASK.to_owned().into(), |patterns| patterns.replace_all(text, MASK))
    {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    }
}

/// Whether some string of `json` holds a mask, as it is or with its brackets escaped.
pub fn holds_mask(json: Json<'_>) -> bool {
    static FINDER: LazyLock<Option<Finder>> = LazyLock::new(|| Finder::new([MASK.to_owned()]));
    let word = MASK.trim_matches(['[', ']']);
    json.text().contains(word)
        && json.scalars().filter(|text| text.contains(word)).any(|text| {
            let mut holds = FINDER.is_none();
            if let Some(finder) = &*FINDER {
                finder.find(&text, |_| holds = true);
            }
            holds
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::{EntrySettings, Setting, credentials};

    impl Masker {
        fn learn_from(&self, name: &str, value: &str) {
            let settings = vec![Setting {
                name: name.to_owned(),
                value: value.to_owned(),
            }];
            self.learn_all(&credentials(
                &[EntrySettings {
                    settings,
                    ..EntrySettings::default()
                }],
                "",
            ));
        }
    }

    #[test]
    fn every_spelling_is_masked_and_nothing_else_changes() {
        let masker = Masker::default();
        masker.learn_from("Authorization", "Bearer abc/def\"ghi");
        masker.learn_from("DB", "--db=postgres://ana:p%40ssword99@db/x");
        masker.learn_from("PIN_SECRET", "12345678");
        let json = r#"{"a":"\u0061bc/def\"ghi","b":"{\"t\":\"abc/def\\\"ghi\"}","c":[12345678,1e400,"\ud83d"],"p@ssword99":"abc%2Fdef%22ghi"}"#;
        let expected = r#"{"a":"[REDACTED]","b":"{\"t\":\"[REDACTED]\"}","c":["[REDACTED]",1e400,"\ud83d"],"[REDACTED]":"[REDACTED]"}"#;
        assert_eq!(
            masker.masked(Json::parse(json).unwrap(), false).unwrap().text(),
            expected
        );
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
        assert_eq!(
            masker.text(r"pä\u0026ssword😀 p\u00e4&ssword\ud83d\ude00"),
            "[REDACTED] [REDACTED]"
        );
    }

    #[test]
    fn overlapping_credentials_leave_no_part() {
        let masker = Masker::default();
        for credential in ["aaaabbbb", "bbbbcccc", "-aaaabbbbcccc-"].iter() {
            masker.learn(credential);
        }
        assert_eq!(
            masker.text("x aaaabbbbcccc y -aaaabbbbcccc- z"),
            "x [REDACTED] y [REDACTED] z"
        );
    }

    #[test]
    fn a_token_is_forgotten_after_its_time_and_told_from_one_with_the_same_end() {
        let masker = Masker::default();
        let token = |name: &str| format!("{name}.{}", "é".repeat(40));
        masker.learn(&token("kept"));
        masker.learn_for(&token("kept"), Duration::ZERO);
        masker.learn_for(&token("old"), Duration::ZERO);
        assert_eq!(masker.text(&token("old")), MASK);
        masker.learn_for(&token("new"), Duration::from_secs(3600));
        let masked = ["kept", "old", "new"].map(|name| masker.text(&token(name)).into_owned());
        assert_eq!(masked, [MASK, &token("old"), MASK]);
    }

    #[test]
    fn shapes_are_masked_only_on_request() {
        let masker = Masker::default();
        let text = "use ghp_0123456789abcdefghij for task-0123456789abcdefgh";
        assert_eq!(masker.text(text), text);
        assert_eq!(
            masker.text_and_patterns(text),
            "use [REDACTED] for task-0123456789abcdefgh"
        );
    }
}
