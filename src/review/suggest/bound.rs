//! The narrowest condition that a person would write for the values which one argument has had.

use std::collections::{BTreeMap, BTreeSet};

use super::patterns::Patterns;
use crate::core::json::Json;
use crate::policy::Type;
use crate::review::history::PastRequest;
use crate::review::{cedar, values};

/// Up to this many values are listed one by one.
const LISTED: usize = 8;
const LISTED_ORIGINS: usize = 64;

#[derive(Default)]
pub struct Bound {
    /// The distinct values or origins as Cedar writes them, up to one more than is listed.
    literals: BTreeSet<String>,
    /// By a path's first name, the leading segments that all such paths share. So no folder is ever the root.
    folders: BTreeMap<String, Vec<String>>,
    /// The least and the greatest number. A decimal counts in ten-thousandths.
    range: Option<[(i64, String); 2]>,
    patterns: Patterns,
    /// For each set of an `Emails`, `Links` or `Sql`, its members, up to one more than is listed.
    members: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Bound {
    /// Takes in the value of the argument `name` of `past`, in Cedar's JSON.
    pub fn widen(&mut self, r#type: &Type, name: &str, value: Json<'_>, past: &PastRequest<'_>) {
        let text = |json: Option<Json<'_>>| json.and_then(Json::as_str).unwrap_or_default().into_owned();
        match r#type {
            Type::Bool => self.list(value.text().to_owned(), LISTED),
            Type::String => self.list(cedar::string(&text(Some(value))), LISTED),
            Type::Path => self.add_path(&["args", name], &text(Some(value)), past),
            Type::Paths => self.add_path(&["args", name, "root"], &text(value.get("root")), past),
            Type::Emails | Type::Links | Type::Sql => {
                for set in r#type.attributes().unwrap_or_default() {
                    let members = self.members.entry(set).or_default();
                    let seen = value.get(set).into_iter().flat_map(Json::items);
                    for member in seen {
                        if members.len() <= LISTED_ORIGINS {
                            members.insert(cedar::string(&text(Some(member))));
                        }
                    }
                }
            }
            Type::Url => {
                let [scheme, host] = ["scheme", "host"].map(|key| cedar::string(&text(value.get(key))));
                let port = value.get("port").and_then(Json::as_u64).unwrap_or_default();
                self.list(
                    format!("{{scheme: {scheme}, host: {host}, port: {port}}}"),
                    LISTED_ORIGINS,
                );
            }
            Type::Long | Type::Decimal => {
                let digits = values::extension(value).unwrap_or_else(|| value.text().to_owned());
                let Ok(units) = digits.replace('.', "").parse() else {
                    return;
                };
                let number = (units, digits);
                let [least, most] = self.range.take().unwrap_or_else(|| [number.clone(), number.clone()]);
                self.range = Some([least.min(number.clone()), most.max(number)]);
            }
            Type::Set(_) | Type::Record(_) => {}
        }
    }

    fn add_path(&mut self, place: &[&str], path: &str, past: &PastRequest<'_>) {
        self.patterns.add(place, path, past.deciding_rules());
        self.list(cedar::string(path), LISTED);
        let top = path
            .split_inclusive('/')
            .take(1 + usize::from(path.starts_with('/')))
            .collect::<String>();
        if self.folders.len() <= LISTED {
            let folder = self.folders.entry(top.trim_end_matches('/').to_owned());
            let folder = folder.or_insert_with(|| path.trim_end_matches('/').split('/').map(str::to_owned).collect());
            let shared = folder
                .iter()
                .zip(path.split('/'))
                .take_while(|(shared, segment)| shared == segment);
            folder.truncate(shared.count());
        }
    }

    fn list(&mut self, literal: String, most: usize) {
        if self.literals.len() <= most {
            self.literals.insert(literal);
        }
    }

    /// The name of `type`, and the condition on `value`; `None` if the values have nothing simple in common.
    pub fn condition(&self, r#type: &Type, value: &str) -> Option<(&'static str, String)> {
        let listed = |value: &str, most| {
            (self.literals.len() <= most).then(|| cedar::one_of(value, self.literals.iter().cloned()))
        };
        Some(match r#type {
            Type::Bool => ("Bool", listed(value, LISTED)?),
            Type::String => ("String", listed(value, LISTED)?),
            Type::Path => ("Path", self.path_condition(value)?),
            Type::Paths => ("Paths", self.path_condition(&format!("{value}.root"))?),
            Type::Emails => ("Emails", self.members_condition(value)?),
            Type::Links => ("Links", self.members_condition(value)?),
            Type::Sql => ("Sql", self.members_condition(value)?),
            Type::Url => {
                let origin = format!("{{scheme: {value}.scheme, host: {value}.host, port: {value}.port}}");
                ("Url", listed(&origin, LISTED_ORIGINS)?)
            }
            Type::Long => {
                let [(least, _), (most, _)] = self.range.as_ref()?;
                ("Long", format!("{least} <= {value} && {value} <= {most}"))
            }
            Type::Decimal => {
                let [least, most] = self.range.as_ref()?.each_ref().map(|(_, digits)| cedar::string(digits));
                (
                    "decimal",
                    format!("{value}.greaterThanOrEqual(decimal({least})) && {value}.lessThanOrEqual(decimal({most}))"),
                )
            }
            Type::Set(_) | Type::Record(_) => return None,
        })
    }

    /// The parts of such a value that the [condition](Self::condition) leaves open.
    pub fn open_parts(&self, r#type: &Type) -> Vec<&'static str> {
        match r#type {
            Type::Url => vec!["path", "query"],
            Type::Paths => vec!["names"],
            _ => {
                let too_many = self
                    .members
                    .iter()
                    .filter(|(_, members)| members.len() > LISTED_ORIGINS);
                too_many.map(|(set, _)| *set).collect()
            }
        }
    }

    fn path_condition(&self, value: &str) -> Option<String> {
        if self.literals.len() <= LISTED {
            return Some(cedar::one_of(value, self.literals.iter().cloned()));
        }
        let conditions = self
            .within_folders(value)
            .into_iter()
            .chain(self.patterns.condition(value));
        conditions.reduce(|folders, patterns| format!("{folders} && {patterns}"))
    }

    fn members_condition(&self, value: &str) -> Option<String> {
        let listed = self
            .members
            .iter()
            .filter(|(_, members)| members.len() <= LISTED_ORIGINS);
        let conditions = listed.map(
            |(set, members)| match Vec::from_iter(members.iter().cloned()).as_slice() {
                [] => format!("{value}.{set}.isEmpty()"),
                members => format!("[{}].containsAll({value}.{set})", members.join(", ")),
            },
        );
        conditions.reduce(|all, next| format!("{all} && {next}"))
    }

    fn within_folders(&self, value: &str) -> Option<String> {
        let within = |segments: &Vec<String>| match segments.join("/").as_str() {
            "" => cedar::one_of(value, ["", "/"].map(cedar::string)),
            folder => {
                let itself = cedar::string(folder);
                let inside = cedar::pattern(&[&format!("{folder}/"), ""]);
                format!("{value} == {itself} || {value} like {inside}")
            }
        };
        let any = || {
            format!(
                "({})",
                self.folders.values().map(within).collect::<Vec<_>>().join(" || ")
            )
        };
        (self.folders.len() <= LISTED).then(any)
    }
}
