//! The unchained ledger of the TypeScript MetaMCP 1.0.

use crate::core::json::Json;

pub fn is_original(line: Json<'_>) -> bool {
    matches!(
        line.pick(["timestamp", "tool", "success", "seq", "hash", "prev"]),
        [Some(_), Some(_), Some(_), None, None, None]
    )
}
