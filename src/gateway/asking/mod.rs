//! Holding a call while a person is asked.
//!
//! Nothing here lets a call through. It only gathers answers, with which the call then goes down the one path again, and is
//! decided under the policy and the tool's definition of that moment.

mod refusals;
mod stop;
mod wait;

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::timeout;

use self::refusals::{erased, keeps_changing, last_refusal, pending, used_by_another};
pub(super) use self::stop::Stop;
use self::wait::Wait;
use super::Gateway;
use super::caller::Caller;
use super::confirm::{self, Confirmer, Question};
use super::denial;
use super::reply::{Body, Reply};
use crate::children::Form;
use crate::core::approval::requests::HeldRequest;
use crate::core::digest::Digest;
use crate::core::json::Json;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::ledger::{Attempt, DecisionRef, Ending, NotRecorded, Standing, Transaction};
use crate::limits::CONFIRMATION_WAIT;
use crate::policy::{Answers, Arguments, Hold, Resumption};
use crate::refusal::Refusal;

/// A call is decided again after each answer. Only a tool that changes at every look could use these up.
const MAX_ROUNDS: usize = 200;

/// What one call has been told by people, and the request that it waits on.
pub(super) struct Asking<'a> {
    gateway: &'a Gateway,
    attempt: Attempt<'a>,
    caller: &'a Caller,
    joined: Option<Box<Joined>>,
    /// The hash of the held record that the caller's user has confirmed.
    confirmed: Option<Digest>,
    pub wait: Wait<'a>,
    rounds: usize,
}

struct Joined {
    /// The request, with the answers that the call has been, or is about to be, decided on.
    request: Arc<HeldRequest>,
    standing: watch::Receiver<Standing>,
    needs_an_approver: bool,
}

impl<'a> Asking<'a> {
    pub fn new(gateway: &'a Gateway, attempt: Attempt<'a>, caller: &'a Caller) -> Self {
        Self {
            gateway,
            attempt,
            caller,
            joined: None,
            confirmed: None,
            wait: Wait::new(gateway, caller, attempt.args),
            rounds: 0,
        }
    }

    pub fn answers(&self) -> Answers<'_> {
        match &self.joined {
            Some(joined) => Answers::Recorded {
                request: &joined.request,
                confirmed: self.confirmed.as_ref() == Some(&joined.request.hash),
            },
            None => Answers::None,
        }
    }

    /// Gives the caller's reply, or says that the call is to be decided again.
    pub async fn after(&mut self, stop: Stop) -> ControlFlow<Reply> {
        self.rounds += 1;
        if self.is_erased() {
            drop(stop);
            return self.refuse(erased()).await;
        }
        match stop {
            Stop::Refused(refused) => {
                let (refused, transaction) = *refused;
                Break(self.gateway.refuse_in(transaction, self.attempt, refused).await)
            }
            stop if self.rounds > MAX_ROUNDS => {
                drop(stop);
                self.refuse(keeps_changing()).await
            }
            Stop::Held(hold, transaction) => self.hold(&hold, *transaction).await,
            Stop::RefusedByApprover(resumption, policy) => self.end_with_no(&resumption, Some(policy)).await,
            Stop::NotRecorded(cause) => self.not_recorded(cause).await,
        }
    }

    async fn hold(&mut self, hold: &Hold, transaction: Transaction) -> ControlFlow<Reply> {
        if self
            .joined
            .as_ref()
            .is_some_and(|joined| joined.standing.borrow().ending.is_some())
        {
            drop(transaction);
            return self.leave_if_ended().await;
        }
        let refusal = denial::held(hold);
        let args = self.attempt.args.map_or(Json::EMPTY_OBJECT, Arguments::json);
        let message = match hold
            .needs
            .confirmation
            .then(|| confirm::message(hold, args))
            .transpose()
        {
            Ok(message) => message,
            Err(too_large) => {
                return Break(
                    self.gateway
                        .refuse_in(transaction, self.attempt, too_large.into())
                        .await,
                );
            }
        };
        let held = match self
            .gateway
            .ledger
            .record_hold(transaction, self.attempt, hold, &refusal)
            .await
        {
            Ok(held) => held,
            Err(cause) => return self.not_recorded(cause).await,
        };
        let needs_an_approver = !hold.needs.approvers.is_empty();
        let mut standing = held.standing;
        let request = standing.borrow_and_update().request.clone();
        if held.is_new && needs_an_approver {
            self.announce(request.id);
        }

        let seen_before = self
            .joined
            .as_ref()
            .filter(|joined| joined.request.hash == request.hash);
        let has_new_answers = request.answers.len() > seen_before.map_or(0, |joined| joined.request.answers.len());
        self.joined = Some(Box::new(Joined {
            request: request.clone(),
            standing,
            needs_an_approver,
        }));
        let pending = pending(refusal, &request);
        match message {
            _ if has_new_answers => Continue(()),
            Some(message) if self.confirmed.as_ref() != Some(&request.hash) => {
                self.confirm(message, &request, pending, held.decision).await
            }
            _ => self.wait_for_an_answer(pending, held.decision).await,
        }
    }

    fn announce(&self, id: u64) {
        tracing::info!("request {id} waits for an approver");
        let Some(webhook) = &self.gateway.settings.webhook else {
            return;
        };
        let target = match (self.attempt.server, self.attempt.child_tool) {
            (Some(server), Some(tool)) => format!("{server}/{tool}"),
            _ => self.attempt.method.unwrap_or_default().to_owned(),
        };
        webhook.announce(id, self.attempt.principal, &target);
    }

    async fn confirm(
        &mut self,
        message: String,
        request: &HeldRequest,
        pending: Refusal,
        decision: DecisionRef,
    ) -> ControlFlow<Reply> {
        let form = Form::without_fields(message);
        let state = request.hash.to_string();
        let is_accepted = match &self.caller.confirmer {
            Confirmer::ByRetry(Some(answer)) if answer.state == state || !answer.is_accepted => answer.is_accepted,
            Confirmer::ByRetry(_) | Confirmer::Unable => {
                return Break(Reply::new(
                    Body::Question(Question { form, state }, pending),
                    Some(decision),
                ));
            }
            Confirmer::DuringTheCall(ask) => {
                let asked = self
                    .caller
                    .cancel
                    .run_until_cancelled(timeout(CONFIRMATION_WAIT, ask(form)));
                let asked = self.wait.aside(asked).await;
                let was_asked = asked.is_some();
                match asked.flatten().and_then(Result::ok).flatten() {
                    Some(answer) => answer.is_accepted(),
                    None if was_asked && !self.needs_an_approver() => false,
                    // An approver's yes must outlast a client that has gone.
                    None => return Break(self.gateway.refusal_reply(pending, Some(decision))),
                }
            }
        };
        if is_accepted {
            self.confirmed = Some(request.hash.clone());
            return Continue(());
        }
        let resumption = Resumption {
            request_id: request.id,
            answers_seen: request.answers.len(),
            confirmed: false,
            answer: None,
        };
        let refusal = denial::refused_by(None);
        match self
            .gateway
            .ledger
            .record_no(self.attempt, &refusal, &resumption, None)
            .await
        {
            Ok(decision) => Break(self.gateway.refusal_reply(refusal, Some(decision))),
            Err(NotRecorded::Outdated) => self.refuse(refusal).await,
            Err(cause) => self.not_recorded(cause).await,
        }
    }

    async fn wait_for_an_answer(&mut self, pending: Refusal, decision: DecisionRef) -> ControlFlow<Reply> {
        let Some(standing) = self.joined.as_ref().map(|joined| joined.standing.clone()) else {
            return Continue(());
        };
        if !self.wait.for_a_change(standing, decision.position.seq).await {
            return Break(self.gateway.refusal_reply(pending, Some(decision)));
        }
        if let Some(joined) = &mut self.joined {
            joined.request = joined.standing.borrow_and_update().request.clone();
        }
        self.leave_if_ended().await
    }

    /// If another call has ended the request, this one gets its reply, or else starts over.
    async fn leave_if_ended(&mut self) -> ControlFlow<Reply> {
        let Some(Standing {
            request,
            ending: Some(ending),
        }) = self.joined.as_ref().map(|joined| joined.standing.borrow().clone())
        else {
            return Continue(());
        };
        match ending {
            Ending::Erased => self.refuse(erased()).await,
            Ending::Refused => self.refuse(denial::refused_by(last_refusal(&request).as_ref())).await,
            // Asking the approver once more for what has just run could get it run twice.
            Ending::Used(seq) if self.needs_an_approver() => self.refuse(used_by_another(&request, seq)).await,
            Ending::Used(_) | Ending::Void => {
                self.joined = None;
                Continue(())
            }
        }
    }

    async fn end_with_no(
        &mut self,
        resumption: &Resumption,
        policy: Option<Arc<PolicySnapshot>>,
    ) -> ControlFlow<Reply> {
        let refusal = denial::refused_by(resumption.answer.as_ref());
        match self
            .gateway
            .ledger
            .record_no(self.attempt, &refusal, resumption, policy)
            .await
        {
            Ok(decision) => Break(self.gateway.refusal_reply(refusal, Some(decision))),
            Err(cause) => self.not_recorded(cause).await,
        }
    }

    async fn not_recorded(&mut self, cause: NotRecorded) -> ControlFlow<Reply> {
        match cause {
            NotRecorded::Unavailable(refusal) => Break(self.gateway.refusal_reply(refusal, None)),
            NotRecorded::Refused(refusal) => self.refuse(refusal).await,
            NotRecorded::TurnEnded => Continue(()),
            NotRecorded::Outdated => {
                self.leave_if_ended().await?;
                self.joined = None;
                Continue(())
            }
        }
    }

    fn needs_an_approver(&self) -> bool {
        self.joined.as_ref().is_some_and(|joined| joined.needs_an_approver)
    }

    fn is_erased(&self) -> bool {
        let ending = self.joined.as_ref().and_then(|joined| joined.standing.borrow().ending);
        matches!(ending, Some(Ending::Erased))
    }

    /// Arguments that have been erased are not kept again with the refusal.
    async fn refuse(&self, refusal: Refusal) -> ControlFlow<Reply> {
        let attempt = Attempt {
            args: self.attempt.args.filter(|_| !self.is_erased()),
            ..self.attempt
        };
        Break(self.gateway.refuse(attempt, refusal).await)
    }
}
