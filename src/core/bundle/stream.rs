//! Reading a JSON file of any size, one bounded value at a time.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::error::{BundleError, FormError};
use crate::core::error::Error;
use crate::core::files::BOM;
use crate::core::json::Json;
use crate::core::limits::{KIB, LEDGER_LINE_BYTES, MIB};

type Result<T> = std::result::Result<T, BundleError>;

/// A record at the ledger's limit, with room to have been indented and escaped by another tool.
pub const VALUE_BYTES: usize = 2 * LEDGER_LINE_BYTES;

pub struct Stream {
    path: PathBuf,
    reader: BufReader<File>,
    value: Vec<u8>,
    pub size: u64,
    pub offset: u64,
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| BundleError::Unreadable(Error::io("read", path, &cause)))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        let mut stream = Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(256 * KIB, file),
            value: Vec::new(),
            size,
            offset: 0,
        };
        if stream.buffer()?.starts_with(BOM.as_bytes()) {
            stream.consume(BOM.len());
        }
        Ok(stream)
    }

    fn buffer(&mut self) -> Result<&[u8]> {
        self.reader
            .fill_buf()
            .map_err(|cause| BundleError::Unreadable(Error::io("read", &self.path, &cause)))
    }

    fn consume(&mut self, bytes: usize) {
        self.reader.consume(bytes);
        self.offset += bytes as u64;
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.buffer()?.first() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.consume(1),
                byte => return Ok(byte.copied()),
            }
        }
    }

    pub fn expect(&mut self, wanted: u8) -> Result<()> {
        match self.peek()? {
            Some(byte) if byte == wanted => self.consume(1),
            Some(_) => {
                return Err(FormError::Unexpected {
                    wanted: wanted.into(),
                    offset: self.offset,
                }
                .into());
            }
            None => return Err(FormError::CutShort.into()),
        }
        Ok(())
    }

    /// Whether the array or object that `close` ends has another element. If so, the stream stands before it.
    pub fn has_more(&mut self, close: u8, is_first: bool) -> Result<bool> {
        if self.peek()? == Some(close) {
            self.consume(1);
            return Ok(false);
        }
        if !is_first {
            self.expect(b',')?;
        }
        Ok(true)
    }

    pub fn expect_end(&mut self) -> Result<()> {
        match self.peek()? {
            Some(_) => Err(FormError::TrailingText { offset: self.offset }.into()),
            None => Ok(()),
        }
    }

    /// The next value, validated.
    pub fn value(&mut self) -> Result<Json<'_>> {
        self.peek()?;
        let offset = self.offset;
        let mut value = std::mem::take(&mut self.value);
        value.clear();
        let mut extent = Extent::default();
        loop {
            let buffer = self.buffer()?;
            if buffer.is_empty() {
                return Err(FormError::CutShort.into());
            }
            let end = extent.end_in(buffer);
            let taken = end.unwrap_or(buffer.len());
            value.extend_from_slice(buffer.get(..taken).unwrap_or_default());
            self.consume(taken);
            if value.len() > VALUE_BYTES {
                return Err(FormError::TooLarge {
                    offset,
                    limit_mib: VALUE_BYTES / MIB,
                }
                .into());
            }
            if end.is_some() {
                break;
            }
        }
        self.value = value;
        let text = str::from_utf8(&self.value).map_err(|_| FormError::NotUtf8 { offset })?;
        Ok(Json::parse(text).map_err(|cause| FormError::NotJson { offset, cause })?)
    }
}

/// Finds where a value ends, across buffers. It only counts brackets; [`Json::parse`] judges the rest.
#[derive(Default)]
struct Extent {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Extent {
    fn end_in(&mut self, buffer: &[u8]) -> Option<usize> {
        for (at, byte) in buffer.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = *byte == b'\\',
                b',' | b':' | b'}' | b']' if self.depth == 0 => return Some(at),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
