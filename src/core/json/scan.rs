//! Finding where values start and end in JSON text. On invalid text these give nonsense, but never panic or loop.

use std::ops::Range;

/// The offset of the first `"` or `\`. Most strings are too short to repay a call of `memchr`, so their start is looked
/// at here, eight bytes at a time.
#[inline]
pub fn special(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    const NEAR: usize = 80;
    let (near, far) = bytes.split_at(bytes.len().min(NEAR));
    let (words, rest) = near.as_chunks();
    for (index, word) in words.iter().enumerate() {
        // The lowest high bit that this sets is that of the first byte which equals `wanted`.
        let equal = |wanted: u8| {
            let others = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
            others.wrapping_sub(ONES) & !others & (ONES << 7)
        };
        if let found @ 1.. = equal(b'"') | equal(b'\\') {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    match far {
        [] => rest
            .iter()
            .position(|byte| matches!(byte, b'"' | b'\\'))
            .map(|at| words.len() * 8 + at),
        _ => memchr::memchr2(b'"', b'\\', far).map(|at| NEAR + at),
    }
}

/// The text of the string that opens at `start`, unless it holds an escape.
#[inline]
pub fn plain_string(text: &str, start: usize) -> Option<&str> {
    let rest = text.get(start + 1..)?;
    let (plain, after) = rest.split_at_checked(special(rest.as_bytes())?)?;
    after.starts_with('"').then_some(plain)
}

/// The offset just past the string that opens at `start`.
#[inline]
pub fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = bytes.get(at..).and_then(special) {
        at += found;
        if bytes.get(at) == Some(&b'"') {
            return at + 1;
        }
        at += 2;
    }
    bytes.len()
}

/// [`string_end`], unless the string has an escape that the canonical form might write otherwise.
#[inline]
pub fn canonical_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += special(bytes.get(at..)?)?;
        match bytes.get(at..)? {
            [b'"', ..] => return Some(at + 1),
            [_, b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at += 2,
            _ => return None,
        }
    }
}

/// The offset just past the number or word that starts at `start`.
pub fn word_end(bytes: &[u8], start: usize) -> usize {
    let rest = bytes.iter().skip(start + 1);
    start
        + 1
        + rest
            .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-'))
            .count()
}

/// The offset of the next value or closing bracket, from `at`.
#[inline]
pub fn skip_separators(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t' | b',' | b':')) {
        at += 1;
    }
    at
}

fn container_end(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The values in `text`, which starts just inside an array or object. Keys count as values.
#[inline]
pub fn values(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = skip_separators(bytes, at);
        at = match bytes.get(start)? {
            b'}' | b']' => return None,
            b'"' => string_end(bytes, start),
            b'{' | b'[' => container_end(bytes, start),
            _ => word_end(bytes, start),
        };
        text.get(start..at)
    })
}

/// Where each string, key and number lies, at any depth.
pub fn scalars(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at
            + bytes
                .get(at..)?
                .iter()
                .position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        at = if bytes.get(start) == Some(&b'"') {
            string_end(bytes, start)
        } else {
            word_end(bytes, start)
        };
        Some(start..at)
    })
}

pub fn deeper_than(bytes: &[u8], limit: usize) -> bool {
    if memchr::memchr2_iter(b'{', b'[', bytes).nth(limit).is_none() {
        return false;
    }
    let mut depth = 0_usize;
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    false
}

/// Decodes a string that `serde_json` will only give as WTF-8, in which a lone surrogate is three invalid bytes.
pub fn decode_lossy(literal: &str) -> Option<String> {
    struct Wtf8;

    impl serde::de::Visitor<'_> for Wtf8 {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            let mark = |invalid: &[u8]| if invalid == [0xED] { "\u{fffd}" } else { "" };
            Ok(bytes
                .utf8_chunks()
                .flat_map(|chunk| [chunk.valid(), mark(chunk.invalid())])
                .collect())
        }
    }

    literal.strip_prefix('"')?;
    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(literal), Wtf8).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn special_finds_what_a_plain_search_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<_> = (0..random.usize(..200)).map(|_| random.u8(..)).collect();
            assert_eq!(
                super::special(&bytes),
                bytes.iter().position(|byte| b"\"\\".contains(byte)),
                "{bytes:?}"
            );
        }
    }
}
