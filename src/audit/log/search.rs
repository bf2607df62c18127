//! Searching the arguments that are known of an attempt.

use std::sync::Arc;

use crate::audit::row::Row;
use crate::core::error::Result;
use crate::core::json::{Json, JsonBuf};
use crate::ledger::{Kept, Store};

pub struct Search {
    /// In lower case, since letter case is ignored.
    text: String,
    /// Where content is kept.
    store: Arc<dyn Store>,
    /// How many attempts did not match, and had arguments that are not known.
    pub partly_unknown: u64,
}

impl Search {
    pub fn new(text: &str, store: Arc<dyn Store>) -> Self {
        Self {
            text: text.to_lowercase(),
            store,
            partly_unknown: 0,
        }
    }

    /// Whether the text is in a name or a value that policy read, that `--record-args` recorded, or that is kept.
    pub fn finds(&mut self, row: &Row) -> Result<bool> {
        let Some(decision) = &row.decision else {
            return Ok(false);
        };
        let kept = Kept::arguments_of(&*self.store, decision)?.map(|args| args.json);
        let whole = kept.as_deref().or(decision.args.as_deref());
        let policy_read = row.policy_args.as_ref().map(JsonBuf::text);
        let is_found = whole.into_iter().chain(policy_read).any(|json| self.is_in(json));

        let read_by_policy = row.policy_args.iter().flat_map(|args| args.view().pairs()).count();
        let has_others = decision
            .arg_names
            .as_ref()
            .is_some_and(|names| names.len() > read_by_policy);
        self.partly_unknown += u64::from(!is_found && whole.is_none() && has_others);
        Ok(is_found)
    }

    /// Recorded arguments may have been cut, and are then searched as they stand.
    fn is_in(&self, json: &str) -> bool {
        let holds_it = |text: &str| text.to_lowercase().contains(&self.text);
        Json::parse(json).map_or_else(|_| holds_it(json), |json| json.scalars().any(|text| holds_it(&text)))
    }
}
