//! Walking parsed statements for their kinds, tables and functions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};

use serde::Serialize;
use sqlparser::ast::{
    AccessExpr, CopySource, Expr, FromTable, Ident, Insert, ObjectName, ObjectType, OnConflict, OnConflictAction,
    OnInsert, Query, Select, SetExpr, SqliteOnConflict, Statement, TableAlias, TableFactor, TableWithJoins, Visit,
    Visitor,
};

use crate::core::policy::folder::SqlDialect;

/// The parser takes almost any keyword for a name. Where it does so with one of these, a database sees a clause.
const CLAUSE_WORDS: [&str; 14] = [
    "except",
    "for",
    "from",
    "in",
    "intersect",
    "into",
    "join",
    "lateral",
    "only",
    "select",
    "straight_join",
    "table",
    "union",
    "with",
];
/// In a `FROM` list, PostgreSQL takes these for functions, and the parser for tables.
const VALUE_FUNCTIONS: [&str; 12] = [
    "current_catalog",
    "current_date",
    "current_role",
    "current_schema",
    "current_time",
    "current_timestamp",
    "current_user",
    "localtime",
    "localtimestamp",
    "session_user",
    "system_user",
    "user",
];
/// PostgreSQL cuts a longer name short.
const POSTGRES_NAME_BYTES: usize = 63;

/// It breaks with the name of what is refused.
type Flow<T = ()> = ControlFlow<&'static str, T>;

#[derive(Default, Serialize)]
pub struct Sql {
    functions: BTreeSet<String>,
    kinds: BTreeSet<&'static str>,
    tables: BTreeSet<String>,
}

struct Walk {
    dialect: SqlDialect,
    parts: Sql,
    /// One for each query that the walk is inside.
    scopes: Vec<Scope>,
    /// Whether the next relation is the name of a table factor, which has been taken already.
    is_in_factor: bool,
    /// The aliases of the functions in `FROM` lists, each with its named columns, and every `qualifier.name`.
    function_aliases: BTreeMap<String, BTreeSet<String>>,
    qualified: BTreeSet<(String, String)>,
    /// Whether one of them has no alias. The database then makes one up, which need not be the function's name.
    has_unnamed_function: bool,
}

/// The `WITH` names of one query.
struct Scope {
    /// Each with its place in the list.
    names: BTreeMap<String, usize>,
    /// How many of their queries have been walked. They come before the rest of the query.
    walked: usize,
    /// How many more than those are visible.
    ahead: usize,
}

pub fn of(statements: &[Statement], dialect: SqlDialect) -> Result<Sql, &'static str> {
    let mut walk = Walk {
        dialect,
        parts: Sql::default(),
        scopes: Vec::new(),
        is_in_factor: false,
        function_aliases: BTreeMap::new(),
        qualified: BTreeSet::new(),
        has_unnamed_function: false,
    };
    if let Break(refused) = statements.iter().try_for_each(|statement| statement.visit(&mut walk)) {
        return Err(refused);
    }
    // In PostgreSQL, `x.f` calls `f(x)` if `x` has no such column. With a function's value for `x`, that reaches any `f`.
    for (qualifier, name) in walk.qualified {
        let columns = walk.function_aliases.get(&qualifier);
        if walk.has_unnamed_function || columns.is_some_and(|columns| !columns.contains(&name)) {
            walk.parts.functions.insert(name);
        }
    }
    Ok(walk.parts)
}

impl Walk {
    /// A name as the database compares it. In MySQL that depends on the server, so the name stays as it is written.
    fn fold(&self, name: &Ident) -> String {
        match (self.dialect, name.quote_style) {
            (SqlDialect::Postgres, Some(_)) | (SqlDialect::Mysql, _) => name.value.clone(),
            (SqlDialect::Postgres, None) | (SqlDialect::Sqlite, _) => name.value.to_ascii_lowercase(),
        }
    }

    fn full_name(&self, name: &ObjectName) -> Flow<String> {
        let parts = name.0.iter().map(|part| {
            part.as_ident()
                .filter(|it| !it.value.contains('.'))
                .map(|it| self.fold(it))
        });
        match parts.collect::<Option<Vec<_>>>() {
            Some(parts) => Continue(parts.join(".")),
            None => Break("a dot inside a quoted name"),
        }
    }

    fn add_table(&mut self, name: &ObjectName) -> Flow {
        self.parts.tables.insert(self.full_name(name)?);
        Continue(())
    }

    fn add_function(&mut self, name: &ObjectName) -> Flow {
        let mut name = self.full_name(name)?;
        if self.dialect == SqlDialect::Mysql {
            name.make_ascii_lowercase();
        }
        self.parts.functions.insert(name);
        Continue(())
    }

    fn add_table_function(&mut self, name: &ObjectName, alias: Option<&TableAlias>) -> Flow {
        self.add_function(name)?;
        let Some(alias) = alias else {
            self.has_unnamed_function = true;
            return Continue(());
        };
        let columns: BTreeSet<_> = alias.columns.iter().map(|it| self.fold(&it.name)).collect();
        let alias = self.fold(&alias.name);
        let known = self.function_aliases.entry(alias).or_insert_with(|| columns.clone());
        known.retain(|column| columns.contains(column));
        Continue(())
    }

    /// What a statement writes to is a table, even if a `WITH` has the same name.
    fn add_target(&mut self, target: &TableWithJoins) -> Flow {
        match &target.relation {
            TableFactor::Table { name, .. } => self.add_table(name),
            _ => Continue(()),
        }
    }

    fn is_with_name(&self, name: &str) -> bool {
        let is_visible = |scope: &Scope| {
            scope
                .names
                .get(name)
                .is_some_and(|place| *place < scope.walked + scope.ahead)
        };
        self.scopes.iter().any(is_visible)
    }

    fn add_insert(&mut self, insert: &Insert) {
        self.parts.kinds.insert("insert");
        if insert.replace_into || insert.overwrite || insert.or == Some(SqliteOnConflict::Replace) {
            self.parts.kinds.insert("delete");
        }
        let only_inserts = matches!(
            insert.on,
            None | Some(OnInsert::OnConflict(OnConflict {
                action: OnConflictAction::DoNothing,
                ..
            }))
        );
        if !only_inserts {
            self.parts.kinds.insert("update");
        }
    }

    /// `root.a.b[1].c`: only the names that directly follow a plain name can be columns.
    fn add_field_accesses(&mut self, root: &Expr, chain: &[AccessExpr]) {
        let mut qualifier = match root {
            Expr::Identifier(name) => Some(self.fold(name)),
            _ => None,
        };
        for access in chain {
            let AccessExpr::Dot(Expr::Identifier(name)) = access else {
                qualifier = None;
                continue;
            };
            let name = self.fold(name);
            match &mut qualifier {
                Some(qualifier) => drop(
                    self.qualified
                        .insert((std::mem::replace(qualifier, name.clone()), name)),
                ),
                None => drop(self.parts.functions.insert(name)),
            }
        }
    }
}

/// `TABLE name` loses its quoting in the parser, and may take the words that follow with it.
fn has_table_command(mut body: &SetExpr) -> bool {
    while let SetExpr::SetOperation { left, right, .. } = body {
        if has_table_command(right) {
            return true;
        }
        body = left;
    }
    matches!(body, SetExpr::Table(_))
}

impl Visitor for Walk {
    type Break = &'static str;

    fn pre_visit_statement(&mut self, statement: &Statement) -> Flow {
        let kind = match statement {
            Statement::Query(query) => match *query.body {
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => return Continue(()),
                _ => "select",
            },
            Statement::Insert(insert) => {
                self.add_insert(insert);
                return Continue(());
            }
            Statement::Update(update) => {
                self.add_target(&update.table)?;
                self.parts
                    .kinds
                    .extend((update.or == Some(SqliteOnConflict::Replace)).then_some("delete"));
                "update"
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(targets) | FromTable::WithoutKeyword(targets)) = &delete.from;
                targets.iter().try_for_each(|target| self.add_target(target))?;
                "delete"
            }
            Statement::Drop {
                object_type: ObjectType::Table | ObjectType::View,
                names,
                ..
            } => {
                names.iter().try_for_each(|name| self.add_table(name))?;
                "other"
            }
            Statement::Copy {
                source: CopySource::Table { table_name, .. },
                ..
            } => {
                self.add_table(table_name)?;
                "other"
            }
            _ => "other",
        };
        self.parts.kinds.insert(kind);
        Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> Flow {
        if has_table_command(&query.body) {
            return Break("`TABLE` in place of `SELECT * FROM`");
        }
        if !query.locks.is_empty() {
            self.parts.kinds.insert("other");
        }
        let list = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        let names: BTreeMap<_, _> = list.iter().map(|cte| self.fold(&cte.alias.name)).zip(0..).collect();
        let ahead = match (self.dialect, query.with.as_ref().is_some_and(|with| with.recursive)) {
            (SqlDialect::Sqlite, _) | (SqlDialect::Postgres, true) => list.len(),
            (SqlDialect::Mysql, true) => 1,
            (SqlDialect::Postgres | SqlDialect::Mysql, false) => 0,
        };
        self.scopes.push(Scope {
            names,
            walked: 0,
            ahead,
        });
        Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> Flow {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.walked += 1;
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> Flow {
        self.parts.kinds.insert("select");
        if select.into.is_some() {
            self.parts.kinds.insert("other");
        }
        Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> Flow {
        self.is_in_factor = matches!(factor, TableFactor::Table { .. });
        let named = |name: &str| ObjectName::from(vec![Ident::new(name)]);
        match factor {
            TableFactor::Table { name, args: None, .. } => {
                let is_value_function = |word: &&str| name.to_string().eq_ignore_ascii_case(word);
                if self.dialect == SqlDialect::Postgres && VALUE_FUNCTIONS.iter().any(is_value_function) {
                    return Break("a keyword as a name without quotes");
                }
                let name = self.full_name(name)?;
                if name.contains('.') || !self.is_with_name(&name) {
                    self.parts.tables.insert(name);
                }
                Continue(())
            }
            TableFactor::Table { name, alias, .. } | TableFactor::Function { name, alias, .. } => {
                // SQLite's table functions are virtual tables.
                if self.dialect == SqlDialect::Sqlite {
                    self.add_table(name)?;
                }
                self.add_table_function(name, alias.as_ref())
            }
            TableFactor::UNNEST { alias, .. } => self.add_table_function(&named("unnest"), alias.as_ref()),
            TableFactor::JsonTable { alias, .. } => self.add_table_function(&named("json_table"), alias.as_ref()),
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => Continue(()),
            _ => Break("an unusual item in a `FROM` list"),
        }
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> Flow {
        if std::mem::take(&mut self.is_in_factor) {
            Continue(())
        } else {
            self.add_table(name)
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Flow {
        let is_postgres = self.dialect == SqlDialect::Postgres;
        match expr {
            Expr::Function(function) => self.add_function(&function.name)?,
            Expr::CompoundIdentifier(parts) if is_postgres => {
                if let [.., qualifier, name] = parts.as_slice() {
                    self.qualified.insert((self.fold(qualifier), self.fold(name)));
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } if is_postgres => {
                self.add_field_accesses(root, access_chain)
            }
            _ => {}
        }
        Continue(())
    }

    fn pre_visit_ident(&mut self, name: &Ident) -> Flow {
        if name.quote_style.is_none() && CLAUSE_WORDS.iter().any(|word| name.value.eq_ignore_ascii_case(word)) {
            return Break("a keyword as a name without quotes");
        }
        if self.dialect == SqlDialect::Postgres && name.value.len() > POSTGRES_NAME_BYTES {
            return Break("a name of over 63 bytes");
        }
        Continue(())
    }
}
