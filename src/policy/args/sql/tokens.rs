//! Refusing SQL in which the parser and a database could disagree on where a string, a comment or a word ends.

use sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::core::policy::folder::SqlDialect;

/// The error names what was found.
pub fn check(text: &str, tokens: &[TokenWithSpan], dialect: SqlDialect) -> Result<(), &'static str> {
    let is_odd_space = |c: char| (c.is_control() || c.is_whitespace() || c == '\u{feff}') && !" \t\n".contains(c);
    if text.split("\r\n").any(|line| line.contains(is_odd_space)) {
        return Err("a control character or an unusual space");
    }
    // Whether a backslash escapes a quote depends on the server's settings.
    if ["\\'", "\\\"", "\\`"].iter().any(|pair| text.contains(pair)) {
        return Err("a backslash before a quote");
    }
    // The tokenizer opens these itself, and leaves no comment to be found.
    if text.contains("/*!") {
        return Err("a nested or executable comment");
    }
    for token in tokens {
        check_token(&token.token, dialect)?;
    }
    let is_glued = |pair: &[TokenWithSpan]| match pair {
        [first, second] => {
            matches!(
                first.token,
                Token::Number(..) | Token::HexStringLiteral(_) | Token::Placeholder(_)
            ) && matches!(second.token, Token::Word(_))
        }
        _ => false,
    };
    if tokens.windows(2).any(is_glued) {
        return Err("a word directly after a number");
    }
    Ok(())
}

fn check_token(token: &Token, dialect: SqlDialect) -> Result<(), &'static str> {
    let is_postgres = dialect == SqlDialect::Postgres;
    let fault = match token {
        // MySQL and MariaDB run these, and only PostgreSQL nests comments.
        Token::Whitespace(Whitespace::MultiLineComment(text)) => {
            let is_active = text.starts_with('+') || text.starts_with("M!");
            (is_active || text.contains("/*") || text.ends_with('/')).then_some("a nested or executable comment")
        }
        Token::Word(word) if word.quote_style.is_some() => word.value.contains('\\').then_some("a backslash in a name"),
        Token::Word(word) => (!is_plain_word(&word.value)).then_some("an unusual name without quotes"),
        Token::DollarQuotedString(string) => {
            let is_sound = is_postgres && string.tag.as_deref().is_none_or(is_plain_word);
            (!is_sound).then_some("an unusual dollar quote")
        }
        Token::Placeholder(name) => (!name.chars().skip(1).all(|c| c.is_ascii_digit())).then_some("a named parameter"),
        Token::Colon | Token::DoubleColon | Token::AtSign | Token::Sharp if !is_postgres => {
            Some("a variable or a named parameter")
        }
        Token::Backslash => Some("a backslash outside a string"),
        Token::CustomBinaryOperator(text) => {
            (text.contains("--") || text.contains("/*")).then_some("a comment directly after an operator")
        }
        _ => None,
    };
    fault.map_or(Ok(()), Err)
}

fn is_plain_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c))
}
