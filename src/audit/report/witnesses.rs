//! How much of a bundle is witnessed, by whom, and how soon.

use maud::{Markup, html};

use super::html::{Text, counted, nothing, number};
use crate::audit::row::to_the_second;
use crate::core::duration::in_words;
use crate::core::verify::findings::{Findings, Witnessed};

/// The line among the checks: what was found, or else why nothing was checked.
pub fn check(findings: &Findings) -> Result<String, &'static str> {
    match &findings.witnessed {
        Some(Witnessed { last_quorum: None, .. }) => Err("the trust file asks for no quorum"),
        Some(witnessed) => {
            let within = witnessed
                .max_delay_seconds
                .map(|it| format!(", within {}", in_words(it)));
            Ok(format!(
                "every record was cosigned by a quorum{}",
                within.unwrap_or_default()
            ))
        }
        None if findings.checkpoints > 0 => Err("no trust file was given (--trust)"),
        None => Err("the bundle has no checkpoints, so whoever holds the key could have rewritten it"),
    }
}

pub fn section(witnessed: &Witnessed, records: u64) -> Markup {
    html! {
        dl.facts {
            @if let Some(origin) = &witnessed.origin { dt { "Log" } dd { code { (Text::new(origin)) } } }
            dt { "Witnessed" }
            dd { (number(witnessed.records)) " of " (counted(records, "record")) }
            @if let Some((seconds, seq)) = witnessed.max_delay_seconds.zip(witnessed.max_delay_seq) {
                dt { "Longest wait" } dd { (in_words(seconds)) ", from record " (seq) " to its first quorum" }
            }
            @if let Some(last) = &witnessed.last_quorum {
                dt { "Last quorum" } dd { (to_the_second(last.time())) ", when the log ended where this bundle does" }
            }
        }
        @if witnessed.witnesses.is_empty() {
            (nothing("No witness of the trust file has cosigned a checkpoint."))
        } @else {
            table {
                thead { tr { th { "Witness" } th { "Checkpoints" } th { "Largest tree" } th { "Last cosigned" } } }
                tbody {
                    @for (name, cosigned) in &witnessed.witnesses {
                        tr {
                            td { code { (Text::new(name)) } }
                            td { (number(cosigned.checkpoints)) }
                            td { (counted(cosigned.size, "record")) }
                            td.time { (to_the_second(cosigned.last.time())) }
                        }
                    }
                }
            }
        }
    }
}
