//! Finding known values in text, whatever mix of percent, form and JSON escapes spells them.
//!
//! Encoders differ in which characters they escape, and one may run over the output of another. The spellings of a value
//! therefore cannot be listed. The text is read in every way that its escapes allow instead.

use std::ops::Range;

use aho_corasick::AhoCorasick;

/// How many escapes may be undone to reach one character. A quote in JSON in JSON in JSON takes seven.
const LAYERS: usize = 10;
/// Only so much of each value's end is indexed. The index is made anew for every exchanged token, and those are long.
const INDEXED_BYTES: usize = 32;

/// The values to look for.
pub struct Finder {
    /// In sorted order, so that those with a common prefix stand together.
    values: Vec<String>,
    endings: AhoCorasick,
    /// For each byte, whether a spelling of some value can start with it.
    starts: [bool; 256],
    /// Whether some value has a space, which a form writes as `+`.
    has_space: bool,
    /// The length of the shortest value.
    shortest: usize,
}

/// One occurrence of a value.
pub struct Found<'a> {
    pub value: &'a str,
    pub span: Range<usize>,
}

/// A reading of the text up to `at`, which gives the first `length` bytes of each of `candidates`.
#[derive(Clone, Copy)]
struct Reading<'a> {
    candidates: &'a [String],
    length: usize,
    at: usize,
}

/// What one byte of text, or one escape, stands for.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Byte(u8),
    /// Beyond ASCII, from a `\u` escape.
    Character(char),
    /// Half of a character, from a `\u` escape.
    Surrogate(u16),
}

impl Finder {
    /// `None` if the values are too many to index.
    pub fn new(values: impl IntoIterator<Item = String>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.retain(|value| !value.is_empty());
        values.sort();
        let has_space = values.iter().any(|value| value.contains(' '));
        let starts = std::array::from_fn(|byte| {
            let is_it = |first: u8| usize::from(first) == byte;
            b"%\\+"
                .iter()
                .copied()
                .chain(values.iter().filter_map(|value| value.bytes().next()))
                .any(is_it)
        });
        let endings = values
            .iter()
            .filter_map(|value| value.as_bytes().rchunks(INDEXED_BYTES).next());
        Some(Self {
            endings: AhoCorasick::new(endings).ok()?,
            shortest: values.iter().map(String::len).min().unwrap_or_default(),
            values,
            starts,
            has_space,
        })
    }

    /// Whether some value may occur in `text`. If not, it occurs in no part of it either.
    pub fn may_occur_in(&self, text: &str) -> bool {
        self.has_escapes(text.as_bytes()) || self.endings.is_match(text)
    }

    fn has_escapes(&self, bytes: &[u8]) -> bool {
        memchr::memchr2(b'%', b'\\', bytes).is_some() || self.has_space && bytes.contains(&b'+')
    }

    /// Gives every occurrence to `each`, overlapping ones too, in no fixed order.
    pub fn find<'a>(&'a self, text: &str, mut each: impl FnMut(Found<'a>)) {
        let bytes = text.as_bytes();
        // No escape is shorter than what it stands for.
        if bytes.len() < self.shortest {
            return;
        }
        if !self.has_escapes(bytes) {
            for found in self.endings.find_overlapping_iter(text) {
                let end = found.end();
                if let Some(value) = self.values.get(found.pattern().as_usize())
                    && text.get(..end).is_some_and(|text| text.ends_with(value))
                {
                    each(Found {
                        value,
                        span: end - value.len()..end,
                    });
                }
            }
            return;
        }
        let mut open = Vec::new();
        for (start, byte) in bytes.iter().enumerate() {
            if self.starts.get(usize::from(*byte)) == Some(&true) {
                open.push(Reading {
                    candidates: &self.values,
                    length: 0,
                    at: start,
                });
                follow(bytes, &mut open, |value, end| {
                    each(Found {
                        value,
                        span: start..end,
                    })
                });
            }
        }
    }
}

/// Follows the `open` readings until none fits any value, and gives `whole` each value that is read to its end.
fn follow<'a>(text: &[u8], open: &mut Vec<Reading<'a>>, mut whole: impl FnMut(&'a str, usize)) {
    // The reading that is furthest behind goes first, so readings that meet again are followed only once.
    while let Some(hindmost) = (0..open.len()).min_by_key(|index| open.get(*index).map(|reading| reading.at)) {
        let reading = open.swap_remove(hindmost);
        for (unit, end) in units(text, reading.at).map(|unit| paired(text, unit).unwrap_or(unit)) {
            let Some(next) = reading.after(unit, end) else { continue };
            if let Some(value) = next.candidates.first().filter(|value| value.len() == next.length) {
                whole(value, end);
            }
            if !open.iter().any(|other| other.is(&next)) {
                open.push(next);
            }
        }
    }
}

impl Reading<'_> {
    fn is(&self, other: &Self) -> bool {
        (self.at, self.length) == (other.at, other.length) && std::ptr::eq(self.candidates, other.candidates)
    }

    /// This reading with `unit` added, if some candidate goes on that way.
    fn after(self, unit: Unit, at: usize) -> Option<Self> {
        let narrowed = match unit {
            Unit::Byte(byte) => self.narrowed(byte),
            Unit::Character(character) => character
                .encode_utf8(&mut [0; 4])
                .bytes()
                .try_fold(self, Self::narrowed),
            Unit::Surrogate(_) => None,
        };
        Some(Self { at, ..narrowed? })
    }

    fn narrowed(self, byte: u8) -> Option<Self> {
        let next = |value: &String| value.as_bytes().get(self.length).copied();
        let first = self.candidates.partition_point(|value| next(value) < Some(byte));
        let rest = self.candidates.get(first..)?;
        let candidates = rest.get(..rest.partition_point(|value| next(value) == Some(byte)))?;
        (!candidates.is_empty()).then_some(Self {
            candidates,
            length: self.length + 1,
            at: self.at,
        })
    }
}

/// All that the text at `at` can stand for, each with its end. `%2540` can be `%`, then `%` again, or `@`.
fn units(text: &[u8], at: usize) -> impl Iterator<Item = (Unit, usize)> {
    let first = text.get(at).map(|byte| (Unit::Byte(*byte), at + 1));
    let unescaped = |&(unit, end): &(Unit, usize)| match unit {
        Unit::Byte(b'%') => Some((Unit::Byte(hex_byte(text, end)?), end + 2)),
        Unit::Byte(b'\\') => after_backslash(text, end),
        Unit::Byte(b'+') => Some((Unit::Byte(b' '), end)),
        _ => None,
    };
    std::iter::successors(first, unescaped).take(LAYERS + 1)
}

/// The rest of a JSON escape, which may have been percent-encoded in its turn.
fn after_backslash(text: &[u8], at: usize) -> Option<(Unit, usize)> {
    let (letter, end) = percent_decoded(text, at)?;
    let byte = match letter {
        b'"' | b'\'' | b'\\' | b'/' => letter,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'u' => return code_point(text, end),
        _ => return None,
    };
    Some((Unit::Byte(byte), end))
}

/// The four digits of a `\u` escape.
fn code_point(text: &[u8], at: usize) -> Option<(Unit, usize)> {
    let code = u16::from_be_bytes([hex_byte(text, at)?, hex_byte(text, at + 2)?]);
    let ascii = u8::try_from(code).ok().filter(u8::is_ascii).map(Unit::Byte);
    let unit = ascii
        .or(char::from_u32(code.into()).map(Unit::Character))
        .unwrap_or(Unit::Surrogate(code));
    Some((unit, at + 4))
}

/// The character that `unit` makes with the one after it, if they are a pair of surrogates.
fn paired(text: &[u8], (unit, end): (Unit, usize)) -> Option<(Unit, usize)> {
    let Unit::Surrogate(high) = unit else { return None };
    let (Unit::Surrogate(low), end) = units(text, end).last()? else {
        return None;
    };
    Some((Unit::Character(char::decode_utf16([high, low]).next()?.ok()?), end))
}

/// The byte at `at` with every layer of percent-encoding undone, and where it ends.
fn percent_decoded(text: &[u8], at: usize) -> Option<(u8, usize)> {
    let first = (*text.get(at)?, at + 1);
    let decoded = |&(byte, end): &(u8, usize)| Some((hex_byte(text, end).filter(|_| byte == b'%')?, end + 2));
    std::iter::successors(Some(first), decoded).take(LAYERS).last()
}

fn hex_byte(text: &[u8], at: usize) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    u8::try_from(digit(at)? * 16 + digit(at + 1)?).ok()
}
