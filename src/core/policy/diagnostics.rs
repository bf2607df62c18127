//! Cedar's errors, with the file, the place and the source line.

use miette::Diagnostic;

use crate::core::error::Error;
use crate::core::text;

/// `problem`, placed in the source `text` of the file `name`.
pub fn locate(name: &str, text: &str, problem: &dyn Diagnostic) -> Error {
    let label = problem.labels().and_then(|mut labels| labels.next());
    let mut message = problem.to_string();
    message.extend(
        label
            .as_ref()
            .and_then(|label| label.label())
            .map(|label| format!(": {label}")),
    );
    let error = match label.and_then(|label| Some((text.split_at_checked(label.offset())?, label.len()))) {
        Some(((before, after), length)) => {
            let lead = before.rsplit('\n').next().unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let column = lead.chars().count() + 1;
            let lead = lead
                .get(lead.floor_char_boundary(lead.len().saturating_sub(80))..)
                .unwrap_or_default()
                .replace('\t', " ");
            let rest = text::cut(after.lines().next().unwrap_or_default(), 80).replace('\t', " ");
            let marks = "^".repeat(length.min(rest.chars().count()).max(1));
            let indent = " ".repeat(lead.chars().count());
            Error::new(format!(
                "{name}:{line}:{column}: {message}\n    {lead}{rest}\n    {indent}{marks}"
            ))
        }
        None => Error::new(message).at(name),
    };
    Error {
        help: problem.help().map(|help| help.to_string()),
        ..error
    }
}
