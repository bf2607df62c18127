//! W3C trace context in a request's `_meta`. It reaches a child past policy and the ledger, so only what fits the
//! grammar and the sizes of the two recommendations is passed on.

const TRACESTATE_BYTES: usize = 512;
const TRACESTATE_MEMBERS: usize = 32;
const BAGGAGE_BYTES: usize = 8192;
const BAGGAGE_MEMBERS: usize = 64;

/// The valid ones among the values that `given` has for the three keys.
pub fn context<'a>(given: impl Fn(&str) -> Option<&'a str>) -> Vec<(&'static str, String)> {
    let parent = given("traceparent").and_then(traceparent);
    let state = given("tracestate").filter(|state| parent.is_some() && is_tracestate(state));
    let baggage = given("baggage").filter(|baggage| is_baggage(baggage));
    let all = [("traceparent", parent), ("tracestate", state), ("baggage", baggage)];
    all.into_iter()
        .filter_map(|(key, value)| Some((key, value?.to_owned())))
        .collect()
}

/// The four fields of `text`. A later version may add more, which are dropped.
fn traceparent(text: &str) -> Option<&str> {
    let (known, more) = text.split_at_checked(55)?;
    let is_hex = |field: &str, digits| {
        field.len() == digits && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, digits| is_hex(field, digits) && field.bytes().any(|byte| byte != b'0');
    let [version, trace, parent, flags] = known.split('-').collect::<Vec<_>>().try_into().ok()?;
    let ends_well = more.is_empty() || version != "00" && more.starts_with('-');
    let is_valid = is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2);
    (is_valid && ends_well).then_some(known)
}

fn is_tracestate(text: &str) -> bool {
    let is_member = |member: &str| {
        let Some((key, value)) = member.split_once('=') else {
            return member.is_empty();
        };
        let is_key = key.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && key
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'*' | b'/' | b'@'));
        let is_value =
            (1..=256).contains(&value.len()) && value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=');
        is_key && key.len() <= 256 && is_value
    };
    is_list(text, TRACESTATE_BYTES, TRACESTATE_MEMBERS, is_member)
}

fn is_baggage(text: &str) -> bool {
    let is_token = |key: &str| {
        !key.is_empty()
            && key
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
    };
    let is_value = |value: &str| {
        value
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    let is_pair = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(key, value)| is_token(trimmed(key)) && is_value(trimmed(value)))
    };
    let is_member = |member: &str| {
        let mut parts = member.split(';');
        parts.next().is_some_and(is_pair) && parts.all(|property| is_pair(property) || is_token(trimmed(property)))
    };
    is_list(text, BAGGAGE_BYTES, BAGGAGE_MEMBERS, is_member)
}

fn is_list(text: &str, bytes: usize, members: usize, is_member: impl Fn(&str) -> bool) -> bool {
    text.len() <= bytes && text.split(',').count() <= members && text.split(',').map(trimmed).all(is_member)
}

fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t'])
}
