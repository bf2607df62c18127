//! Getting a child the answers to its questions. The time that a person takes does not count against the call's.

use std::pin::pin;

use futures_util::future::maybe_done;
use tokio::time::Instant;

use crate::children::form::{Form, FormAnswer};
use crate::children::link::{CallOptions, Fault, Link};
use crate::children::offer::{INVALID_REQUEST, Offer, Wanted};
use crate::children::questions::{Question, Turn, Turns, Unasked};
use crate::core::json::{Json, JsonBuf};
use crate::limits::QUESTIONS_PER_CALL;
use crate::wire;

/// Up to 2025-11-25: waits for the `answer` to a call, and meanwhile takes the `turns` that the call is given.
pub async fn while_replying(
    answer: impl Future<Output = Result<JsonBuf, Fault>>,
    mut turns: Turns<'_>,
    link: &dyn Link,
    options: &CallOptions<'_>,
) -> Result<Result<JsonBuf, Fault>, Fault> {
    let mut options = options.clone();
    let mut answer = pin!(maybe_done(answer));
    let cut_short = loop {
        let next = async {
            tokio::select! {
                biased;
                Some(turn) = turns.queue.recv() => Some(turn),
                () = &mut answer => None,
            }
        };
        let turn = match options.bound(next).await {
            Ok(Some(turn)) => turn,
            Ok(None) => break None,
            Err(fault) => break Some(fault),
        };
        let began = Instant::now();
        match turn {
            Turn::Wait(closed) => tokio::select! {
                () = closed.cancelled() => {}
                () = options.cancel.cancelled() => {}
                () = &mut answer => {}
            },
            Turn::Ask(question) => {
                // After a reply, the question stays open if it may be another call's.
                let has_no_reply = async {
                    (&mut answer).await;
                    if matches!(answer.as_mut().output_mut(), Some(Ok(_) | Err(Fault::Refused(_)))) {
                        std::future::pending::<()>().await;
                    }
                };
                let said = tokio::select! {
                    biased;
                    () = question.closed.token().cancelled() => Some(FormAnswer::Cancel),
                    () = has_no_reply => Some(FormAnswer::Cancel),
                    said = ask(&question.form, &options) => said,
                };
                reply(link, &question, said);
            }
        }
        options.deadline += began.elapsed();
    };
    turns.queue.close();
    while let Ok(turn) = turns.queue.try_recv() {
        if let Turn::Ask(question) = turn {
            reply(link, &question, Some(FormAnswer::Cancel));
        }
    }
    answer.take_output().ok_or(cut_short.unwrap_or(Fault::Cancelled))
}

fn reply(link: &dyn Link, question: &Question, answer: Option<FormAnswer>) {
    if question.withdrawn.is_cancelled() {
        return;
    }
    let id = question.id.view();
    link.notify(match answer {
        Some(answer) => wire::response(id, question.form.result(&answer).text()),
        None => wire::error_response(id, INVALID_REQUEST, &Unasked::NoForms.to_string()),
    });
}

/// From 2026-07-28: the `inputResponses` to a result's `requests`. `questions` counts those of the whole call.
pub async fn responses_to(
    requests: Json<'_>,
    offer: &Offer,
    questions: &mut usize,
    options: &mut CallOptions<'_>,
) -> Result<JsonBuf, Fault> {
    // All are read first, so that nobody is asked for what could not complete the call.
    let mut responses = Vec::new();
    let mut forms = Vec::new();
    for (key, request) in requests.members() {
        *questions += 1;
        if *questions > QUESTIONS_PER_CALL {
            return Err(Fault::wants_input(Unasked::TooMany));
        }
        match offer.read(&request.get_str("method").unwrap_or_default(), request.get("params")) {
            Wanted::Result(result) => responses.push((key, result.to_buf())),
            Wanted::Question(form, _) => forms.push((key, form)),
            Wanted::Refused(_, why) => return Err(Fault::wants_input(why)),
        }
    }
    for (key, form) in forms {
        let asked_at = Instant::now();
        let answer = ask(&form, options).await;
        options.deadline += asked_at.elapsed();
        let answer = answer.ok_or_else(|| Fault::wants_input(Unasked::NoForms))?;
        responses.push((key, form.result(&answer)));
    }
    Ok(JsonBuf::object(
        responses.iter().map(|(key, response)| (key, response.view())),
    ))
}

/// `None` if the user cannot be asked.
async fn ask(form: &Form, options: &CallOptions<'_>) -> Option<FormAnswer> {
    let asked = async { (options.asker?.ask)(form.clone()).await };
    let answer = options.cancel.run_until_cancelled(asked).await;
    answer.unwrap_or(Some(FormAnswer::Cancel))
}
