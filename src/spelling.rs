//! Finding the names that someone may have meant.

use crate::core::text::cut;

/// Jaro-Winkler similarity, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.8;
const MAX_OFFERED: usize = 3;
const MAX_CHECKED: usize = 100;

/// The few `names` that are closest to `wanted`. It may be slow to tell whether a name `is_shown` to this caller, so only
/// the closest are checked.
pub fn similar_names<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
    is_shown: impl Fn(&str) -> bool,
) -> Vec<String> {
    let fold = |name: &str| cut(name.trim(), 128).to_lowercase();
    let wanted = fold(wanted);
    let mut scored: Vec<_> = names
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wanted, &fold(name)), name))
        .collect();
    scored.retain(|(similarity, _)| *similarity > MIN_SIMILARITY);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let closest = scored.into_iter().take(MAX_CHECKED).map(|(_, name)| name);
    closest
        .filter(|name| is_shown(name))
        .take(MAX_OFFERED)
        .map(str::to_owned)
        .collect()
}

/// A sentence that offers `names`, with a leading space. It is empty if there are none.
pub fn suggestion(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    format!(" Did you mean {}?", quoted.join(" or "))
}

/// The [`suggestion`] of those `names` that are close to `wanted`.
pub fn did_you_mean<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    suggestion(&similar_names(wanted, names, |_| true))
}
