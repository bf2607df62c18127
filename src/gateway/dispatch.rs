//! Taking a call of one of the three tools, and choosing the thread that works on it.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use tokio::sync::SemaphorePermit;

use super::Gateway;
use super::caller::Caller;
use super::reply::Reply;
use super::shares::Share;
use crate::core::json::JsonBuf;
use crate::core::record::GatewayTool;
use crate::limits::{CALLS_IN_FLIGHT, LARGE_BYTES};
use crate::otlp::SpanKind;
use crate::refusal::{Code, Refusal};
use crate::workers::Pool;

impl Gateway {
    /// Answers a call of `tool`. `arguments` is a refusal if they could not be read, so that even that is recorded.
    pub async fn answer(
        self: &Arc<Self>,
        tool: GatewayTool,
        arguments: Result<JsonBuf, Refusal>,
        caller: &Caller,
    ) -> Reply {
        let _in_flight = self.in_flight.token();
        let started = Instant::now();
        let span = self.begin_span(caller);
        let caller = span.as_ref().map_or(caller, |span| &span.caller);
        let reply = match (self.admit(caller), arguments) {
            (Ok(_places), Ok(arguments)) => self.schedule(tool, arguments, caller).await,
            (Ok(_places), Err(refusal)) => self.refuse(caller.attempt(tool), refusal).await,
            (Err(refusal), _) => self.refuse(caller.attempt(tool), refusal).await,
        };
        if let Some(span) = span {
            span.end(SpanKind::Server, tool, &reply);
        }
        self.counters
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .count(tool, &reply, started.elapsed());
        reply
    }

    /// A place among the caller's calls in flight, and one among everybody's.
    fn admit<'a>(&'a self, caller: &'a Caller) -> Result<(Share<'a>, SemaphorePermit<'a>), Refusal> {
        let share = self.shares.take(caller.principal())?;
        Ok((share, self.call_permits.try_acquire().map_err(|_| too_many_calls())?))
    }

    /// An ordinary call runs on this thread. Anything else can take long, and must not hold those up.
    async fn schedule(self: &Arc<Self>, tool: GatewayTool, arguments: JsonBuf, caller: &Caller) -> Reply {
        let is_large = arguments.text().len() >= LARGE_BYTES;
        if tool == GatewayTool::Call && !is_large {
            return self.call(arguments, caller).await;
        }
        let pool = if is_large { Pool::Bulk } else { Pool::General };
        let gateway = self.clone();
        let caller = caller.clone();
        let work = async move {
            match tool {
                GatewayTool::Discover => gateway.discover(arguments.view(), &caller).await,
                GatewayTool::Call => gateway.call(arguments, &caller).await,
                GatewayTool::Run => gateway.run(arguments.view(), &caller).await,
            }
        };
        Box::pin(pool.run(work)).await
    }
}

fn too_many_calls() -> Refusal {
    let cause = format!("The limit of {CALLS_IN_FLIGHT} calls in flight is reached; try again when some have ended.");
    Refusal::not_sent(Code::TooLarge, cause)
}
