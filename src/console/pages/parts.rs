//! What several pages have.

use http::StatusCode;
use maud::{Markup, html};
use time::UtcDateTime;

use crate::audit::html::Text;
use crate::audit::{ShownVerdict, to_the_second};
use crate::console::activity::Attempt;
use crate::core::error::Error;
use crate::core::json::word;

pub struct Page {
    pub status: StatusCode,
    /// The path of the tab that it belongs to.
    pub tab: &'static str,
    pub title: String,
    pub body: Markup,
}

impl Page {
    pub fn new(tab: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            tab,
            title: title.into(),
            body,
        }
    }
}

pub fn not_found(sentence: &str) -> Page {
    Page {
        status: StatusCode::NOT_FOUND,
        ..Page::new("", "Not found", html! { p.lead { (sentence) } })
    }
}

pub fn fault(error: &Error) -> Page {
    Page {
        status: StatusCode::INTERNAL_SERVER_ERROR,
        ..Page::new("", "This page cannot be made", problem(error))
    }
}

pub fn problem(text: impl std::fmt::Display) -> Markup {
    html! { ul.problems { li { (Text::new(text)) } } }
}

/// What stands in place of a list that has nothing in it.
pub fn empty(heading: &str, explanation: Markup) -> Markup {
    html! { div.empty { b { (heading) } p { (explanation) } } }
}

pub fn time(time: UtcDateTime) -> String {
    to_the_second(time) + " UTC"
}

pub fn link_to_call(seq: u64) -> String {
    format!("/calls/{seq}")
}

/// The path of the activity page with these parameters, of which the empty ones are left out.
pub fn link_to_activity<'a>(parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish();
    format!("/activity?{query}")
}

/// How an attempt ended or, if it was not allowed, what it got.
pub fn badge(verdict: ShownVerdict, ending: Option<&str>) -> Markup {
    let label = ending.map_or_else(|| word(&verdict), str::to_owned);
    html! { span class={ "outcome " (label) } { (label) } }
}

pub fn attempts<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Markup {
    html! {
        table.calls {
            thead {
                tr {
                    @for heading in ["Record", "Time (UTC)", "Principal", "Call", "Decided by", "Result"] {
                        th scope="col" { (heading) }
                    }
                }
            }
            tbody {
                @for attempt in attempts {
                    tr {
                        td.seq { a href=(link_to_call(attempt.seq)) { (attempt.seq) } }
                        td.time { (to_the_second(attempt.time)) }
                        td.who { (Text::new(&attempt.kind.principal)) }
                        td.what {
                            code { (Text::new(&attempt.kind.target)) }
                            small { (Text::new(&attempt.args)) }
                            @if let Some(answer) = &attempt.answer { small.answer { (Text::new(answer)) } }
                        }
                        td.why {
                            (Text::new(attempt.kind.decided_by.join(", ")))
                            @if let Some(shadow) = &attempt.kind.shadow { small.answer { "shadow: " (Text::new(shadow)) } }
                        }
                        td.end { (badge(attempt.kind.verdict, attempt.ending())) }
                    }
                }
            }
        }
    }
}
