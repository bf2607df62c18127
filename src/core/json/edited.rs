//! JSON files that people edit, which may have comments and trailing commas.

use std::path::Path;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::value::{Json, JsonBuf};
use crate::core::error::{Error, Result};
use crate::core::files;

pub fn read_edited(path: &Path) -> Result<JsonBuf> {
    parse_edited(&files::read_text(path)?).map_err(|error| error.at(path.display()))
}

/// A key that an object holds twice is an error: only the author knows which one was meant.
pub fn parse_edited(text: &str) -> Result<JsonBuf> {
    let malformed = |cause: &dyn std::fmt::Display| Error::new(cause).help("correct the JSON there");
    let plain = blank_extras(text).map_err(|cause| malformed(&format!("not valid JSON: {cause}")))?;
    if plain.trim().is_empty() {
        return Err(Error::new("the file holds no JSON").help("fill it in, or remove it"));
    }
    let json = Json::parse(&plain).map_err(|cause| malformed(&cause))?;
    match json.canonical().duplicate_key {
        Some(key) => Err(Error::new(format!("the key `{key}` appears twice in one object")).help("keep one of them")),
        None => Ok(json.compact()),
    }
}

/// Turns comments and trailing commas into spaces, so that an error's line and column still hold.
fn blank_extras(text: &str) -> Result<String, jsonc_parser::errors::ParseError> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut bytes = text.as_bytes().to_vec();
    let mut comma = None;
    while let Some(token) = scanner.scan()? {
        let span = scanner.token_start()..scanner.token_end();
        let extra = match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => Some(span),
            Token::CloseBrace | Token::CloseBracket => comma.take(),
            _ => {
                comma = (token == Token::Comma).then_some(span);
                None
            }
        };
        let extra = extra.and_then(|span| bytes.get_mut(span)).unwrap_or_default();
        for byte in extra.iter_mut().filter(|byte| **byte != b'\n') {
            *byte = b' ';
        }
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
