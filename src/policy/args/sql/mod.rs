//! `Sql`: the kinds of statement in a text, and the tables and functions that they name.
//!
//! `sqlparser` is more lenient than any database, and a database is more lenient in other places. Whatever the two could read
//! differently is refused: [`tokens`] does that for the text, and [`parts`] for the statements.

mod parts;
mod tokens;

use std::fmt::Display;

use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use self::parts::Sql;
use crate::core::limits::KIB;
use crate::core::policy::folder::SqlDialect;
use crate::core::text::cut;

/// How deeply statements and expressions may nest.
const DEPTH: usize = 50;
/// The parser does not count every kind of nesting, such as a chain of joins. But each level takes a word or an operator, so
/// those are limited, and the stack is given room for all of them.
const WORDS: usize = 4_000;
const STACK_FOR_A_WORD: usize = 48 * KIB;

/// The error completes a sentence that starts with the argument's name.
pub fn sql(text: &str, dialect: Option<SqlDialect>) -> Result<Sql, String> {
    let dialect = dialect.ok_or("is SQL, and a reviewer must first give its server a `sqlDialect` in servers.json")?;
    let grammar: &dyn Dialect = match dialect {
        SqlDialect::Postgres => &PostgreSqlDialect {},
        SqlDialect::Mysql => &MySqlDialect {},
        SqlDialect::Sqlite => &SQLiteDialect {},
    };
    let tokens = Tokenizer::new(grammar, text)
        .tokenize_with_location()
        .map_err(unreadable)?;
    tokens::check(text, &tokens, dialect).map_err(unclear)?;
    let words = tokens.iter().filter(|token| can_nest(&token.token)).count();
    if words > WORDS {
        return Err(format!(
            "is over the limit of {WORDS} words and operators in SQL; send it in parts"
        ));
    }
    let stack = (words + 8) * STACK_FOR_A_WORD;
    stacker::maybe_grow(stack, stack, || {
        let parser = Parser::new(grammar).with_recursion_limit(DEPTH);
        parse(parser.with_tokens_with_locations(tokens), dialect)
    })
}

fn parse(mut parser: Parser<'_>, dialect: SqlDialect) -> Result<Sql, String> {
    let statements = parser.parse_statements().map_err(unreadable)?;
    // The parser stops at a stray `END`, which a database may take for an alias.
    if parser.peek_token().token != Token::EOF {
        return Err(unclear("a stray `END`"));
    }
    if statements.is_empty() {
        return Err("must hold a statement".to_owned());
    }
    parts::of(&statements, dialect).map_err(unclear)
}

fn can_nest(token: &Token) -> bool {
    !matches!(
        token,
        Token::Whitespace(_) | Token::Comma | Token::RParen | Token::Number(..) | Token::SingleQuotedString(_)
    )
}

fn unreadable(cause: impl Display) -> String {
    format!("is not SQL that policy can read ({})", cut(&cause.to_string(), 200))
}

fn unclear(what: &str) -> String {
    format!("has {what}, which a database could read otherwise than policy does")
}
