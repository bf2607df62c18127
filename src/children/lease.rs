//! A call's hold on a running child.

use std::sync::Arc;

use tokio::time::Instant;

use super::child::Claim;
use super::connection::Connection;
use super::link::{CallOptions, Fault};
use super::refusals::unavailable;
use crate::config::Server;
use crate::core::json::JsonBuf;
use crate::ledger::Recorded;
use crate::refusal::{Code, Delivery, Refusal};
use crate::tool::{self, Listing};

/// A running child, which is not stopped for being idle while this exists.
pub struct Lease {
    pub(super) claim: Claim,
    pub(super) connection: Arc<Connection>,
    pub(super) has_several_callers: bool,
}

impl Lease {
    /// The entry that the child was started from.
    pub fn server(&self) -> &Arc<Server> {
        &self.connection.session.server
    }

    /// The child's tools as it defines them now. With `since`, from a listing that was asked for no earlier.
    pub async fn tools(&self, since: Option<Instant>, options: &CallOptions<'_>) -> Result<Arc<Listing>, Refusal> {
        let fault = match self.connection.tools(since, options).await {
            Ok(listing) => return Ok(listing),
            Err(fault) => fault,
        };
        self.claim.report_fault(&fault, options);
        if self.connection.session.is_remote() && matches!(fault, Fault::Refused(_)) {
            // It may have been replaced by a server of the other era, which only a new start finds out.
            self.claim.retire();
        }
        let server = &self.server().name;
        Err(match fault {
            Fault::TooLarge(limit) => {
                Refusal::not_sent(Code::TooLarge, format!("The tool list of `{server}` is {limit}."))
            }
            fault => unavailable(
                server,
                format!("did not list its tools: {}", self.connection.describe(&fault)),
            ),
        })
    }

    /// Sends the call. Once the child may have read it, no failure makes it be sent again.
    pub async fn send(
        &self,
        recorded: Recorded,
        listing: &Listing,
        options: &CallOptions<'_>,
    ) -> Result<JsonBuf, Refusal> {
        let sent_at = Instant::now();
        let refused = || self.claim.refused_since(sent_at, self.has_several_callers);
        let answer = self.connection.call(recorded, listing, options).await;
        if self.connection.session.is_blocked() {
            self.claim.retire();
        }
        match answer {
            Ok(result) => {
                self.claim.succeeded();
                match refused() {
                    Some(refused) if tool::is_error(result.view()) => Ok(with_notice(&result, &refused)),
                    _ => Ok(result),
                }
            }
            Err(fault) => {
                self.claim.report_fault(&fault, options);
                let mut refusal = self.refusal_for(&fault);
                if self.claim.needs_a_new_sandbox() {
                    refusal.cause += "\nA path that its sandbox hides or shows changed during the call.";
                }
                refusal.cause.extend(refused().map(|refused| format!("\n{refused}")));
                Err(refusal)
            }
        }
    }

    fn refusal_for(&self, fault: &Fault) -> Refusal {
        let server = &self.server().name;
        let why = self.connection.describe(fault);
        let (code, cause) = match fault {
            Fault::NotSent(_) | Fault::Expired | Fault::Unauthorized(_) => {
                return unavailable(server, format!("did not take the call: {why}"));
            }
            Fault::Refused(_) => (
                Code::ChildError,
                format!("The call was sent, and `{server}` gave no result: {why}"),
            ),
            Fault::TooLarge(_) => (
                Code::TooLarge,
                format!("The call ran, but the reply of `{server}` is {why}. Ask for less at a time."),
            ),
            Fault::Lost(_) | Fault::Deferred | Fault::TimedOut(_) | Fault::Cancelled => (
                Code::OutcomeUnknown,
                format!(
                    "The call was sent to `{server}` and may have taken effect, so check before you repeat it. \
                     No usable answer came: {why}"
                ),
            ),
        };
        Refusal::new(code, Delivery::Sent, cause)
    }
}

/// `result`, with one more block of text.
fn with_notice(result: &JsonBuf, notice: &str) -> JsonBuf {
    let content = tool::content_with_text(result.view().get("content"), &format!("metamcp: {notice}"));
    result.view().with("content", Some(content.view()))
}
