//! A caller's own access token, on its way to an exchange.

use std::time::SystemTime;

/// It is neither `Debug` nor `Display`, and goes only to the `tokenUrl` of an entry's `tokenExchange`.
pub struct CallerToken {
    pub text: String,
    pub expires: SystemTime,
}
