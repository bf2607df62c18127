//! `Sql`: the kinds of statement in a text, and the tables and functions that they name.
//!
//! `sqlparser` is more lenient than any database, and a database is more lenient in other places. Whatever the two could read
//! differently is refused: [`tokens`] does that for the text, and [`parts`] for the statements.

mod parts;
mod tokens;

use std::collections::BTreeSet;

use serde::Serialize;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::core::policy::folder::SqlDialect;
use crate::core::text::cut;

/// How deeply statements and expressions may nest.
const DEPTH: usize = 50;

#[derive(Debug, Serialize)]
pub struct Sql {
    functions: BTreeSet<String>,
    kinds: BTreeSet<&'static str>,
    tables: BTreeSet<String>,
}

/// The error completes a sentence that starts with the argument's name.
pub fn sql(text: &str, dialect: Option<SqlDialect>) -> Result<Sql, String> {
    let dialect = dialect.ok_or("is SQL, and a reviewer must first give its server a `sqlDialect` in servers.json")?;
    let grammar: &dyn Dialect = match dialect {
        SqlDialect::Postgres => &PostgreSqlDialect {},
        SqlDialect::Mysql => &MySqlDialect {},
        SqlDialect::Sqlite => &SQLiteDialect {},
    };
    let unreadable =
        |cause: &dyn std::fmt::Display| format!("is not SQL that policy can read ({})", cut(&cause.to_string(), 200));
    let unclear = |what: &str| format!("has {what}, which a database could read otherwise than policy does");

    let tokens = Tokenizer::new(grammar, text)
        .tokenize_with_location()
        .map_err(|cause| unreadable(&cause))?;
    tokens::check(text, &tokens, dialect).map_err(unclear)?;
    let mut parser = Parser::new(grammar)
        .with_recursion_limit(DEPTH)
        .with_tokens_with_locations(tokens);
    let statements = parser.parse_statements().map_err(|cause| unreadable(&cause))?;
    // The parser stops at a stray `END`, which a database may take for an alias.
    if parser.peek_token().token != Token::EOF {
        return Err(unclear("a stray `END`"));
    }
    if statements.is_empty() {
        return Err("must hold a statement".to_owned());
    }
    let parts::Parts {
        functions,
        kinds,
        tables,
    } = parts::of(&statements, dialect).map_err(unclear)?;
    Ok(Sql {
        functions,
        kinds,
        tables,
    })
}
