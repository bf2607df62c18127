//! Getting a child the answers to its questions. The time that a person takes does not count against the call's.

use std::pin::pin;

use futures_util::future::maybe_done;
use tokio::time::Instant;

use crate::children::form::{Form, FormAnswer};
use crate::children::link::{CallOptions, Fault, Link};
use crate::children::offer::{INVALID_REQUEST, Offer, Wanted};
use crate::children::questions::{CallQuestions, Question};
use crate::core::json::{Json, JsonBuf};
use crate::limits::QUESTIONS_PER_CALL;
use crate::wire;

const CANNOT_ASK: &str = "the caller's client cannot show its user a question";

/// Up to 2025-11-25: waits for the `answer` to a call, and meanwhile replies to the `questions` that the call is given.
pub async fn while_replying(
    answer: impl Future<Output = Result<JsonBuf, Fault>>,
    mut questions: CallQuestions<'_>,
    link: &dyn Link,
    options: &CallOptions<'_>,
) -> Result<Result<JsonBuf, Fault>, Fault> {
    let mut options = options.clone();
    let mut answer = pin!(maybe_done(answer));
    let ended = loop {
        let next = async {
            tokio::select! {
                biased;
                Some(question) = questions.queue.recv() => Some(question),
                () = &mut answer => None,
            }
        };
        let question = match options.bound(next).await {
            Ok(Some(question)) => question,
            Ok(None) => break Ok(()),
            Err(fault) => break Err(fault),
        };
        let asked_at = Instant::now();
        let is_moot = async {
            // A question that may be another call's is still wanted when this one has its result.
            (&mut answer).await;
            let has_failed = matches!(answer.as_mut().output_mut(), Some(Err(Fault::Lost(_))));
            if !question.is_this_calls && !has_failed {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = question.withdrawn.cancelled() => {}
            () = is_moot => reply(link, &question, Some(FormAnswer::Cancel)),
            said = ask(&question.form, &options) => reply(link, &question, said),
        }
        options.deadline += asked_at.elapsed();
    };
    questions.queue.close();
    while let Ok(question) = questions.queue.try_recv() {
        reply(link, &question, Some(FormAnswer::Cancel));
    }
    match answer.take_output() {
        Some(answer) => Ok(answer),
        None => Err(ended.err().unwrap_or(Fault::Cancelled)),
    }
}

fn reply(link: &dyn Link, question: &Question, answer: Option<FormAnswer>) {
    let id = question.id.view();
    link.notify(match answer {
        Some(answer) => wire::response(id, question.form.result(&answer).text()),
        None => wire::error_response(id, INVALID_REQUEST, CANNOT_ASK),
    });
}

/// From 2026-07-28: the `inputResponses` to a result's `requests`. `questions` counts those of the whole call.
pub async fn responses_to(
    requests: Json<'_>,
    offer: &Offer,
    questions: &mut usize,
    options: &mut CallOptions<'_>,
) -> Result<JsonBuf, Fault> {
    // Nobody is asked for what could not complete the call.
    let mut wanted = Vec::new();
    for (key, request) in requests.members() {
        *questions += 1;
        if *questions > QUESTIONS_PER_CALL {
            let why = format!("the limit of {QUESTIONS_PER_CALL} questions for one call is reached");
            return Err(Fault::wants_input(why));
        }
        match offer.read(&request.get_str("method").unwrap_or_default(), request.get("params")) {
            Wanted::Result(result) => wanted.push((key, Ok(result))),
            Wanted::Question(form, _) => wanted.push((key, Err(form))),
            Wanted::Refused(_, why) => return Err(Fault::wants_input(why)),
        }
    }
    let mut responses = Vec::new();
    for (key, result_or_form) in wanted {
        let response = match result_or_form {
            Ok(result) => result.to_buf(),
            Err(form) => {
                let asked_at = Instant::now();
                let answer = ask(&form, options).await;
                options.deadline += asked_at.elapsed();
                form.result(&answer.ok_or_else(|| Fault::wants_input(CANNOT_ASK))?)
            }
        };
        responses.push((key, response));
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
