//! Turning text into the terms that keyword search compares.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

/// A longer word is cut, and not stemmed: the stemmer takes quadratic time on some.
const LONGEST_WORD: usize = 64;

/// Words that say nothing about a tool. Those that name an action (`up`, `down`, `out`, `off`) are not among them.
static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about all also am an and any are as at be been being both but by can could did do does each either etc for from \
     had has have he her his how i if in into is it its just like may me might must my need of on onto or our please \
     shall she should so some such than that the their them then there these they this those to us use used using via \
     want was we were what when where whether which while who whose why will with would you your"
        .split(' ')
        .collect()
});

/// The everyday verbs and nouns of software, which each author picks among as they please.
static SYNONYMS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    [
        "get fetch retrieve obtain",
        "search find lookup query",
        "create make generate new",
        "delete remove",
        "update edit modify change",
        "write save",
        "run execute",
        "list show",
        "folder directory",
        "image picture photo",
        "repo repository",
        "db database",
    ]
    .map(terms)
    .into()
});

/// The stemmed words of `text`. Chinese, Japanese and Korean, which spaces do not split, give pairs of characters.
pub fn terms(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut terms = Vec::new();
    for word in words(text)
        .to_lowercase()
        .split(' ')
        .filter(|word| !word.is_empty() && !STOP_WORDS.contains(word))
    {
        if word.starts_with(is_cjk) && word.chars().nth(1).is_some() {
            terms.extend(
                word.chars()
                    .zip(word.chars().skip(1))
                    .map(|(first, second)| format!("{first}{second}")),
            );
        } else if word.len() > LONGEST_WORD {
            terms.push(crate::core::text::cut(word, LONGEST_WORD).into_owned());
        } else {
            terms.push(stemmer.stem(word).into_owned());
        }
    }
    terms
}

/// The other terms that mean what `term` does.
pub fn synonyms(term: &String) -> impl Iterator<Item = &'static String> {
    SYNONYMS
        .iter()
        .filter(move |group| group.contains(term))
        .flatten()
        .filter(move |other| *other != term)
}

/// `text` with a space for each sign, and between the words of `readFile`, `HTTPServer` and `读取file`.
pub fn words(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(c) = rest.next() {
        let last = spaced.chars().next_back().unwrap_or(' ');
        // Two small letters, so that `URLs` stays whole.
        let starts_word = || rest.clone().take(2).filter(|next| next.is_lowercase()).count() == 2;
        let is_hump = c.is_uppercase() && (last.is_lowercase() || starts_word());
        if last != ' ' && (!c.is_alphanumeric() || is_hump || is_cjk(c) != is_cjk(last)) {
            spaced.push(' ');
        }
        if c.is_alphanumeric() {
            spaced.push(c);
        }
    }
    spaced
}

fn is_cjk(c: char) -> bool {
    is_ideograph(c) || matches!(c, '\u{3040}'..='\u{33ff}' | '\u{ac00}'..='\u{d7a3}')
}

/// Whether `c` is a Chinese character.
pub fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::terms;

    #[test]
    fn identifiers_are_split_and_stemmed() {
        for name in [
            "listOpenFiles",
            "list_open_files",
            "LIST-OPEN-FILE",
            "Listing the opened files.",
        ] {
            assert_eq!(terms(name), ["list", "open", "file"], "{name}");
        }
        assert_eq!(terms("getHTTPHeaders URLs"), ["get", "http", "header", "url"]);
    }

    #[test]
    fn text_without_spaces_gives_pairs() {
        assert_eq!(
            terms("查询车票，读PDF文件"),
            ["查询", "询车", "车票", "读", "pdf", "文件"]
        );
    }
}
