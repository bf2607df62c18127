//! The page, from top to bottom.

use super::Report;
use super::html::{Html, counted, html, number};
use super::summary::{Call, Counts, List, Summary};
use crate::evidence::verdict::Verification;
use crate::ledger::log::to_the_second;

/// The rows of a tally that the auditor came for, and of one that only gives context.
const MANY: usize = 100;
const FEW: usize = 8;

pub fn page(report: &Report<'_>, summary: &Summary) -> Html {
    let (class, heading) = report.standing();
    let name = report.bundle.file_name().unwrap_or_default().to_string_lossy();
    // The TypeScript MetaMCP recorded no decision or effect, and an empty section would say "none happened".
    let has_decisions = report.found.manifest.is_some();
    let sections = [
        ("Calls over time", true, activity(summary)),
        ("Denials by policy", has_decisions, denials(summary)),
        ("Writes", has_decisions, writes(summary)),
        ("Unknown outcomes", has_decisions, unknown(summary)),
        ("Ledger recoveries", report.found.recovery_count > 0, recoveries(report.found)),
        ("Clock warnings", report.found.warning_count > 0, warnings(report.found)),
        ("Policies in force", has_decisions, summary.policies.html()),
        ("The bundle", true, identity(report)),
    ];
    let warning = if report.found.ok { html!("") } else { html!(r#" <span class="unverified">unverified</span>"#) };
    let sections = sections.into_iter().filter(|(_, applies, _)| *applies);
    let sections =
        sections.map(|(title, _, body)| html!("<section><h2>{}{}</h2>\n{}</section>\n", title, warning, body));
    html!(
        r#"<!doctype html>
<html lang="en" class="{0}">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{1}: {2}</title>
{3}
</head>
<body>
<header><p class="kicker">Evidence report on <b>{2}</b></p><h1>{1}</h1><p class="signer">{4}</p></header>
<main>
{5}
{6}
{7}</main>
<footer>
<p><b>What this does not prove.</b> A bundle holds only calls that went through the gateway. Times, principals, a tool's
effect, the arguments and the names of the deciding policies are the gateway's word. Records after the bundle's last are
not covered. This page is a summary that anyone can edit: the evidence is the bundle, so run <code>metamcp verify</code> on
it yourself.</p>
<p>Written by metamcp {8} at {9}. All times are UTC.</p>
</footer>
</body>
</html>
"#,
        class,
        heading,
        name,
        Html::style(),
        report.signer(),
        report.findings(),
        totals(summary, has_decisions),
        sections.collect::<Html>(),
        env!("CARGO_PKG_VERSION"),
        to_the_second(time::UtcDateTime::now())
    )
}

fn totals(summary: &Summary, has_decisions: bool) -> Html {
    let totals = [
        ("Attempts", summary.attempts()),
        ("Allowed", summary.allowed),
        ("Denied", summary.denied),
        ("Rejected", summary.rejected),
        ("Writes", summary.writes.total),
        ("Outcome unknown", summary.unknown.total),
    ];
    let totals = totals.into_iter().take(if has_decisions { usize::MAX } else { 1 });
    let totals = totals.map(|(name, total)| html!("<div><dt>{}</dt><dd>{}</dd></div>", name, number(total)));
    let unreadable = left_out(summary.unreadable, "unreadable record");
    html!(r#"<dl class="totals">{}</dl>{}"#, totals.collect::<Html>(), unreadable)
}

fn activity(summary: &Summary) -> Html {
    let Some((first, last)) = summary.period else { return none("There are no attempts.") };
    html!(
        r#"<p class="lead">From {} to {}. A run of a Method and each of its steps count as one attempt each.</p>
{}<div class="pair"><div>{}</div><div>{}</div></div>"#,
        to_the_second(first),
        to_the_second(last),
        summary.timeline.html(),
        counts(&summary.principals, FEW, "Principal", "attempt"),
        counts(&summary.targets, FEW, "Call", "attempt")
    )
}

fn denials(summary: &Summary) -> Html {
    let denied = match summary.denied {
        0 => none("Policy denied nothing."),
        _ => html!(
            r#"<p class="lead">Nothing was sent for these. A call that two policies forbid counts under both.</p>{}"#,
            counts(&summary.denials, MANY, "Policy", "denial")
        ),
    };
    let rejected = (summary.rejected > 0)
        .then(|| html!("<h3>Rejected on other grounds</h3>{}", counts(&summary.rejections, MANY, "Code", "rejection")));
    [denied].into_iter().chain(rejected).collect()
}

fn writes(summary: &Summary) -> Html {
    let writes = match summary.writes.total {
        0 => none("No call of a tool that is known to write was allowed."),
        _ => html!(r#"<p class="lead">Allowed calls of tools that write.</p>{}"#, calls(&summary.writes)),
    };
    let possible = (summary.possible_writes.total > 0).then(|| {
        html!(
            r#"<h3>Tools of unknown effect</h3><p class="lead">These do not say whether they write, so they may have.</p>{}"#,
            counts(&summary.possible_writes, MANY, "Tool", "call")
        )
    });
    [writes].into_iter().chain(possible).collect()
}

fn unknown(summary: &Summary) -> Html {
    if summary.unknown.total == 0 {
        return none("Every allowed call has a known outcome.");
    }
    html!(
        r#"<p class="lead">Each of these may have taken effect. <b>unknown</b>: it was sent, and no usable answer came.
<b>open</b>: the bundle has no outcome for it, so it was still running or its gateway died.</p>{}"#,
        calls(&summary.unknown)
    )
}

fn warnings(found: &Verification) -> Html {
    html!(
        r#"<p class="lead">Times are by the gateway's own clock, and these disagree.</p><ul>{}</ul>{}"#,
        found.warnings.iter().map(|warning| html!("<li>{}</li>", warning)).collect::<Html>(),
        left_out(found.warning_count - found.warnings.len() as u64, "later warning")
    )
}

fn recoveries(found: &Verification) -> Html {
    let rows = found.recoveries.iter().map(|recovery| {
        let time = crate::clock::parse(&recovery.timestamp).map(to_the_second).unwrap_or_default();
        html!(r#"<tr><td>{}<td class="time">{}<td>{}"#, record(Some(recovery.seq)), time, recovery.to_string())
    });
    html!(
        r#"<p class="lead">A gateway found the ledger torn, moved, cut short or replaced. Ask the operator about each.</p>
<table><thead><tr><th>Record<th>Time<th>Reason<tbody>{}</table>{}"#,
        rows.collect::<Html>(),
        left_out(found.recovery_count - found.recoveries.len() as u64, "later record")
    )
}

fn identity(report: &Report<'_>) -> Html {
    let facts = match &report.found.manifest {
        Some(manifest) => vec![
            ("Exported", manifest.generated_at.clone()),
            ("Records", format!("{}, from record {}", number(manifest.count), manifest.first)),
            ("Ledger", manifest.ledger.clone()),
            ("Follows", manifest.prev.clone()),
            ("Head", manifest.head.clone()),
        ],
        None if report.found.ok => {
            vec![
                ("Form", "the TypeScript MetaMCP's, chained at export".to_owned()),
                ("Head", report.found.head.clone()),
            ]
        }
        None => return none("It has no manifest that can be read."),
    };
    let facts = facts.into_iter().map(|(name, value)| html!("<dt>{}</dt><dd><code>{}</code></dd>", name, value));
    html!(r#"<dl class="facts">{}</dl>"#, facts.collect::<Html>())
}

fn calls(list: &List<Call>) -> Html {
    let rows = list.first.iter().map(|call| {
        html!(
            r#"<tr><td class="seq">{}<td class="time">{}<td class="who">{}<td class="what"><code>{}</code><small>{}</small><td class="why">{}<td class="end"><span class="outcome {6}">{6}</span>
"#,
            record(call.seq),
            call.time,
            call.principal,
            call.target,
            call.detail,
            call.evaluation,
            call.outcome
        )
    });
    html!(
        r#"<table class="calls"><thead><tr><th>Record<th>Time<th>Principal<th>Call<th>Permitted by<th>Outcome<tbody>{}</table>{}"#,
        rows.collect::<Html>(),
        left_out(list.total - list.first.len() as u64, "more call")
    )
}

fn counts(counts: &Counts, most: usize, heading: &str, noun: &str) -> Html {
    let top = counts.top(most);
    let highest = top.first().map_or(1, |(_, count, _)| *count);
    let rows = top.iter().map(|(name, count, example)| {
        html!(
            r#"<tr><td><code>{}</code>{}<td class="bar"><svg aria-hidden="true"><rect width="{}%" height="100%" rx="2"/></svg><td class="count">{}
"#,
            name,
            if example.is_empty() { html!("") } else { html!("<small>last: {}</small>", example) },
            (100 * count).div_ceil(highest),
            number(*count)
        )
    });
    html!(
        r#"<table class="tally {1}"><thead><tr><th>{0}<th class="count" colspan="2">{1}s<tbody>{2}</table>{3}"#,
        heading,
        noun,
        rows.collect::<Html>(),
        left_out(counts.total - top.iter().map(|(_, count, _)| count).sum::<u64>(), &format!("other {noun}"))
    )
}

fn record(seq: Option<u64>) -> String {
    seq.map(|seq| seq.to_string()).unwrap_or_default()
}

fn none(sentence: &str) -> Html {
    html!(r#"<p class="none">{}</p>"#, sentence)
}

fn left_out(total: u64, noun: &str) -> Html {
    if total == 0 { html!("") } else { html!(r#"<p class="cut">Not shown: {}.</p>"#, counted(total, noun)) }
}
