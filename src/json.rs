//! What the gateway does with JSON text beyond what the verifier needs.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::core::json::Json;

/// For serde's `deserialize_with`: a whole number as people and models write it, such as `5000`, `5000.0` or `"5000"`.
pub fn whole<'de, D: serde::Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let value = Json::deserialize(deserializer)?;
    let number = value.as_number().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    let whole = number.map(|number| (number as u64).to_string());
    // The value is not quoted, since in a config it may be a credential.
    let fault = if whole.is_some() { "the number is out of range" } else { "expected a whole number" };
    serde_json::from_str(whole.as_deref().unwrap_or(value.text())).map_err(|_| serde::de::Error::custom(fault))
}
