//! What is kept of a held call for its approver to read: one line of arguments, and one with the tool's definition.
//!
//! It lies outside the chain, so it is believed only as far as it gives the digests in the held record.

use super::content::{Kept, SaltedArguments};
use super::store::Store;
use crate::core::approval::requests::HeldRequest;
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::json::{Json, JsonBuf};
use crate::core::record::Decision;
use crate::policy::Arguments;
use crate::secrets::Masker;
use crate::tool::Tool;

pub struct KeptCall {
    pub args: Arguments,
    /// `None` for the run of a Method.
    pub tool: Option<Tool>,
}

impl KeptCall {
    pub(super) fn text(args: &Arguments, definition: Option<&JsonBuf>) -> String {
        let definition = definition.map_or(Json::NULL, JsonBuf::view);
        format!("{}\n{}\n", args.json().compact().text(), definition.compact().text())
    }

    /// `None` if nothing is kept for `request`.
    pub fn read(store: &dyn Store, request: &HeldRequest) -> Result<Option<Self>> {
        let Some(text) = store.held_arguments().read(&request.hash)? else {
            return Ok(None);
        };
        let salted = Kept::arguments_of(store, &request.decision)?;
        if request.decision.salted && salted.is_none() {
            return Ok(None);
        }
        match Self::parse(&text) {
            Some(kept) if kept.is_of(store, request)? => Ok(Some(kept)),
            _ => Err(Self::mismatch(request)),
        }
    }

    pub fn mismatch(request: &HeldRequest) -> Error {
        let id = request.id;
        Error::new(format!(
            "the arguments or the tool that are kept for request {id} are not those in its record"
        ))
        .help("find out what changed them; sending the call again restores them")
        .exit_with(ExitStatus::No)
    }

    fn parse(text: &str) -> Option<Self> {
        let (args, definition) = text.split_once('\n')?;
        Some(Self {
            args: Arguments::new(Json::parse(args).ok()?.to_buf()).ok()?,
            tool: Tool::new(Json::parse(definition).ok()?),
        })
    }

    fn is_of(&self, store: &dyn Store, request: &HeldRequest) -> Result<bool> {
        let held = &request.decision;
        let mut own = Decision {
            args_exact: Some(self.args.exact_digest()),
            args_digest: Some(self.args.digest().clone()),
            ..held.clone()
        };
        if held.salted {
            // No call that holds a known credential is held, so a masker that knows none masks it as the gateway did.
            SaltedArguments::new(store, &self.args, &Masker::default())?.salt_as(request, &mut own);
        }
        Ok(held.args_exact == own.args_exact
            && held.args_digest == own.args_digest
            && held.tool_digest.as_ref() == self.tool.as_ref().map(|tool| &tool.digest))
    }
}
