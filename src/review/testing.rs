//! Running a folder's test cases.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::cases::{Case, Explained};
use super::inventory::Inventory;
use super::trial::TrialResult;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::json::edited::read_edited;
use crate::core::json::{Kind, word};
use crate::core::text::quoted;
use crate::policy::{Policy, Ruling};
use crate::spelling::did_you_mean;

pub const SUFFIX: &str = ".test.json";

#[derive(Default, Serialize)]
pub struct Tested {
    pub passed: usize,
    pub failures: Vec<Failure>,
    /// The folder's policies that decided no case.
    pub unexercised: Vec<String>,
}

#[derive(Serialize)]
pub struct Failure {
    pub file: String,
    pub name: String,
    pub message: String,
}

/// Runs every case in `folder`. A case that cannot be read is an error, and so is a folder with none.
pub fn run_cases(folder: &Path, policy: &Policy, inventory: &Inventory) -> Result<Tested> {
    let mut tested = Tested::default();
    let mut exercised = BTreeSet::new();
    for (file, path) in files::list(folder)?
        .iter()
        .filter(|(name, _)| files::strip_suffix(name, SUFFIX).is_some())
    {
        let list = read_edited(path)?;
        if list.view().kind() != Kind::Array {
            return Err(Error::new("it is not a list of cases")
                .at(path.display())
                .help("put the cases in [ ]"));
        }
        for (index, case) in list.view().items().enumerate() {
            let here = |error: Error| error.at(format!("{}: case {}", path.display(), index + 1));
            let case: Case = case.to().map_err(here)?;
            let expect = case.expect.filter(|_| !case.name.is_empty()).ok_or_else(|| {
                here(
                    Error::new("it needs a `name` and an `expect`").help(r#"write "expect": "allow", "ask" or "deny""#),
                )
            })?;
            let Explained { result, .. } = case.ask(policy, inventory, None).map_err(here)?;
            match case.complaint(expect, &result, policy) {
                Some(message) => tested.failures.push(Failure {
                    file: file.clone(),
                    name: case.name,
                    message,
                }),
                None => tested.passed += 1,
            }
            exercised.extend(result.by);
        }
    }
    if tested.passed + tested.failures.len() == 0 {
        let example =
            r#"[{"name": "reads", "server": "fs", "tool": "read_text_file", "effect": "read", "expect": "allow"}]"#;
        let error = Error::new(format!("{} has no test cases", folder.display()));
        return Err(error.help(format!("write a file NAME{SUFFIX} there, such as {example}")));
    }
    let names = policy.own_rules().into_iter().map(|rule| rule.name.clone());
    Ok(Tested {
        unexercised: names.filter(|name| !exercised.contains(name)).collect(),
        ..tested
    })
}

impl Case {
    /// Why `result` is not what the case expects, if it is not.
    fn complaint(&self, expect: Ruling, result: &TrialResult, policy: &Policy) -> Option<String> {
        let by = self.by.as_deref();
        let deciders_fit =
            by.is_none_or(|by| by.is_empty() == result.by.is_empty() && by.iter().all(|name| result.by.contains(name)));
        if result.ruling() == expect && deciders_fit {
            return None;
        }
        let wanted = match by {
            None => String::new(),
            Some([]) => " by no policy".to_owned(),
            Some(names) => format!(" by {}", quoted(names)),
        };
        let mut complaint = format!("expected {}{wanted}, but it is {}.", word(&expect), result.in_words());
        complaint.extend(
            result
                .refusal
                .iter()
                .filter(|_| result.request.is_none())
                .map(|why| format!(" {}", why.message())),
        );
        let names = &policy.rules;
        for name in by.unwrap_or_default().iter().filter(|name| !names.contains_key(*name)) {
            let near = did_you_mean(name, names.keys().map(String::as_str));
            complaint += &format!(" There is no policy `{name}`.{near}");
        }
        Some(complaint)
    }
}
