//! A credential is masked whatever mix of percent, form and JSON escapes spells it.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::*;

const ALPHABET: &str = "abcXYZ019!@#$&*()'~+/=\\\"% :?é€😀";

/// A password with at least eight characters, which starts and ends with a letter and holds no reference.
fn password(random: &mut Rng) -> String {
    let alphabet: Vec<_> = ALPHABET.chars().collect();
    let middle: String = (0..random.usize(8..20))
        .map(|_| *random.choice(&alphabet).unwrap())
        .collect();
    format!("p{middle}q")
}

/// `text` as some URL encoder writes it. Encoders differ in what they leave alone, and in the case of their digits.
fn percent(random: &mut Rng, text: &str, is_form: bool) -> String {
    let is_upper = random.bool();
    let mut encode = |c: char| match c {
        ' ' if is_form => "+".to_owned(),
        _ if c != '%' && !(is_form && c == '+') && (c.is_ascii_alphanumeric() || random.u8(..3) == 0) => c.to_string(),
        _ => {
            let escapes: String = c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect();
            if is_upper { escapes.to_uppercase() } else { escapes }
        }
    };
    text.chars().map(&mut encode).collect()
}

/// `text` as some JSON writer puts it in a string. Go escapes `&`, PHP `/`, and Python all that is not ASCII.
fn json_escaped(random: &mut Rng, text: &str) -> String {
    let mut encode = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => c.to_string(),
        _ if random.u8(..3) == 0 => c
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect(),
        '"' | '\\' => format!("\\{c}"),
        '/' if random.bool() => "\\/".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(&mut encode).collect()
}

/// `text` after up to three encoders, each over the output of the last.
fn spelling(random: &mut Rng, text: &str) -> String {
    (0..random.usize(1..=3)).fold(text.to_owned(), |text, _| match random.u8(..3) {
        0 => percent(random, &text, false),
        1 => percent(random, &text, true),
        _ => json_escaped(random, &text),
    })
}

fn with_passwords(project: &Project, passwords: &[String]) -> Client {
    let variable = |(index, password): (usize, &String)| (format!("PASSWORD_{index}"), json!(password));
    project
        .child(
            "a",
            json!({"env": passwords.iter().enumerate().map(variable).collect::<Map<_, _>>()}),
        )
        .serve(&[])
}

#[test]
fn a_password_is_masked_as_common_encoders_write_it() {
    let project = Project::empty();
    let mut client = with_passwords(&project, &["Tr0ub4dor!p@ss".to_owned(), "two words/é".to_owned()]);
    for spelt in [
        "Tr0ub4dor!p%40ss",
        "Tr0ub4dor%21p%40ss",
        "Tr0ub4dor%2521p%2540ss",
        r"Tr0ub4dor\u0021p%40ss",
        "two+words%2f%c3%a9",
        r"two%20words\/\u00E9",
    ] {
        assert_eq!(
            ok(&client.call("a", "read", json!({"url": format!("<{spelt}>")})))["url"],
            "<[REDACTED]>"
        );
    }
}

#[test]
fn every_mix_of_escapes_is_masked_whole_and_other_text_is_left_alone() {
    let mut random = Rng::with_seed(20_261_227);
    let passwords: Vec<_> = (0..40).map(|_| password(&mut random)).collect();
    let project = Project::empty();
    let mut client = with_passwords(&project, &passwords);
    for password in &passwords {
        let near_miss = format!("{}r", password.strip_suffix('q').unwrap());
        let mut in_text = |text: &str| {
            (0..50)
                .map(|_| format!("100% <{}>\\", spelling(&mut random, text)))
                .collect()
        };
        let (secret, harmless): (Vec<_>, Vec<_>) = (in_text(password), in_text(&near_miss));
        let result = client.call("a", "read", json!({"secret": secret, "harmless": harmless}));
        for (sent, shown) in secret.iter().zip(ok(&result)["secret"].as_array().unwrap()) {
            assert_eq!(shown, "100% <[REDACTED]>\\", "{password} as {sent}");
        }
        assert_eq!(ok(&result)["harmless"], Value::from(harmless));
    }
}
