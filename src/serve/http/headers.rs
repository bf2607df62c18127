//! Reading a request's headers.

use http::HeaderMap;
use http::header::AsHeaderName;

/// A header's text, if it came. One that came twice, or is not ASCII, reads as empty, which no check accepts: a proxy
/// in front may have read it differently.
pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    let first = values.next()?.to_str().ok();
    Some(first.filter(|_| values.next().is_none()).unwrap_or_default())
}
