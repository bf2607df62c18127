//! One line of a ledger file, as a gateway writes it or as an editor may have saved it.

use crate::core::files::BOM;
use crate::core::json::{Invalid, Json};
use crate::core::limits::{LEDGER_LINE_BYTES, MIB};

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("the line is over the limit of {} MiB", LEDGER_LINE_BYTES / MIB)]
    TooLong,
    #[error("the line is not UTF-8 text")]
    NotUtf8,
    #[error("a line ends in CR alone, not in LF or CRLF")]
    LoneCarriageReturn,
    #[error(transparent)]
    NotJson(Invalid),
}

pub fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM.as_bytes()).unwrap_or(line).trim_ascii()
}

/// Whether `line` could be the start of one that a gateway writes. Those never hold a CR.
pub fn may_be_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && line.len() <= LEDGER_LINE_BYTES && !trim(line).contains(&b'\r')
}

pub fn parse(line: &[u8]) -> Result<Json<'_>, LineError> {
    let line = trim(line);
    if line.len() > LEDGER_LINE_BYTES {
        return Err(LineError::TooLong);
    }
    let text = str::from_utf8(line).map_err(|_| LineError::NotUtf8)?;
    match Json::parse(text) {
        Ok(json) => Ok(json),
        Err(_) if text.contains('\r') => Err(LineError::LoneCarriageReturn),
        Err(invalid) => Err(LineError::NotJson(invalid)),
    }
}
