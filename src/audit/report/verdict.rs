//! The top of the page: the verdict, the signer, and what was and was not checked.

use maud::{Markup, html};

use super::html::{Text, counted};
use crate::core::verify::Verification;
use crate::core::verify::findings::{Findings, MAX_LISTED, Signed};

/// The page's class in the style sheet, and its heading. Only a trusted key earns the plain "Verified".
pub fn class_and_heading(verification: &Verification) -> (&'static str, &'static str) {
    match verification.findings().signature {
        _ if !verification.is_ok() => ("failed", "Verification FAILED"),
        _ if super::witnesses::check(verification.findings()).is_ok() => ("trusted", "Verified and witnessed"),
        Signed::Trusted => ("trusted", "Verified"),
        Signed::Unchecked => ("doubtful", "Verified, but the signer was not checked"),
        Signed::None => ("doubtful", "Verified, but not signed"),
    }
}

pub fn signer(verification: &Verification) -> Markup {
    let findings = verification.findings();
    html! {
        @match (verification.is_ok(), &findings.signer) {
            (false, Some(key)) => { "Do not rely on this bundle. Its manifest is signed by " code { (key) } }
            (false, None) => { "Do not rely on this bundle. No good signature was found on it." }
            (true, Some(key)) if findings.signature == Signed::Trusted => { "Signed by the trusted key " code { (key) } }
            (true, Some(key)) => { "Signed by " code { (key) } ". To check whose key that is, pass " code { "--key" } "." }
            (true, None) if findings.witnessed.is_some() => { "Its checkpoints are signed by a key of the trust file." }
            (true, None) => { "Anyone could have made this bundle." }
        }
    }
}

/// The checks of a good bundle. A failed one is credited with none, and has its problems in their place.
pub fn checks_or_problems(verification: &Verification) -> Markup {
    if verification.is_ok() {
        checks(verification.findings())
    } else {
        problems(verification.findings())
    }
}

fn problems(findings: &Findings) -> Markup {
    html! {
        ul.problems {
            @for problem in &findings.problems {
                li { (Text::new(problem)) }
            }
            @if findings.problems.len() == MAX_LISTED {
                li { "Any further problems are not listed." }
            }
        }
    }
}

fn checks(findings: &Findings) -> Markup {
    let chain = format!("{} in one unbroken hash chain", counted(findings.records, "record"));
    let replay = format!(
        "{} made again, each with the recorded result",
        counted(findings.replayed, "decision")
    );
    let witnessed = super::witnesses::check(findings);
    let checks = [
        ("Chain", true, &*chain, ""),
        (
            "Replay",
            findings.manifest.is_some(),
            &replay,
            "the TypeScript MetaMCP recorded no decisions",
        ),
        (
            "Signer",
            findings.signature == Signed::Trusted,
            "one of the keys given",
            "no key was given (--key)",
        ),
        (
            "Witnesses",
            witnessed.is_ok(),
            witnessed.as_deref().unwrap_or_default(),
            witnessed.as_ref().err().copied().unwrap_or_default(),
        ),
        (
            "Continuity",
            findings.continued,
            "continues the earlier bundle, with no gap or rewrite",
            "no earlier bundle was given (--after)",
        ),
        (
            "Policies",
            findings.approved,
            "every decision was made under an approved policy folder",
            "no approved folder was given (--policies)",
        ),
    ];
    let answers = findings.approvals.as_ref().map(|counts| {
        let names: Vec<_> = counts.approved_by.keys().map(String::as_str).collect();
        let approvals = counted(counts.approved_by.values().sum(), "approval");
        match names.as_slice() {
            [] => "no call was allowed on a signed approval".to_owned(),
            names => format!(
                "{approvals} signed by an enrolled key and used once: {}",
                names.join(", ")
            ),
        }
    });
    html! {
        ul.checks {
            @for (name, was_made, result, why_not) in checks {
                @if was_made {
                    li.made { b { (name) } span { (result) } }
                } @else {
                    li { b { (name) } span { "not checked: " (why_not) } }
                }
            }
            @if let Some(history) = findings.history {
                li.made[history.unchecked == 0] {
                    b { "History" }
                    span {
                        "worked out again for " (counted(history.checked, "decision"))
                        @if history.unchecked > 0 { ", and only its lower bound for " (history.unchecked) " more (--after)" }
                    }
                }
            }
            @if let Some(answers) = answers { li.made { b { "Approvers" } span { (Text::new(answers)) } } }
        }
    }
}
