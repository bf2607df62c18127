//! Turning text into the model's tokens, as BERT does.
//!
//! The library's steps are called one by one. Its `Tokenizer::encode` panics on a short text of many word pieces, and does
//! not take each Chinese character as a word.

use rten_text::normalizers::{self, BertOptions, Normalizer};
use rten_text::pre_tokenizers::{self, PreTokenizer};

use crate::catalog::terms;
use crate::core::error::{Error, Result};

/// The model was trained on texts of up to this length.
const TOKENS: usize = 256;
/// The ids of `[CLS]` and `[SEP]`, between which a text stands.
const START: u32 = 101;
const END: u32 = 102;

pub struct Tokenizer(rten_text::Tokenizer);

impl Tokenizer {
    pub fn new(json: &[u8]) -> Result<Self> {
        let tokenizer = rten_text::Tokenizer::from_json(&String::from_utf8_lossy(json));
        tokenizer.map(Self).map_err(Error::new)
    }

    pub fn tokens(&self, text: &str) -> Result<Vec<i32>> {
        let normalizer = normalizers::Bert::new(BertOptions {
            lowercase: true,
            strip_accents: true,
        });
        let (text, _) = normalizer.normalize(&with_ideographs_apart(text)).map_err(Error::new)?;
        let mut tokens = vec![START];
        for word in pre_tokenizers::Bert::new().pre_tokenize(&text).map_err(Error::new)? {
            tokens.extend(self.0.model().encode(word).map_err(Error::new)?);
        }
        tokens.truncate(TOKENS - 1);
        tokens.push(END);
        Ok(tokens.into_iter().map(u32::cast_signed).collect())
    }
}

fn with_ideographs_apart(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        if terms::is_ideograph(character) {
            spaced.extend([' ', character, ' ']);
        } else {
            spaced.push(character);
        }
    }
    spaced
}
