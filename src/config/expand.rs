//! `${NAME}` in the config's values.

use std::path::Path;

use crate::error::{Error, Result};
use crate::secrets::{Masker, SecretProvider};

pub struct Expander<'a> {
    pub home: &'a Path,
    pub secrets: &'a dyn SecretProvider,
    pub masker: &'a Masker,
}

/// `${NAME}`, `${env:NAME}` or `${NAME:-default}`.
pub struct Reference<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
}

impl Expander<'_> {
    /// Fills in the references in a value that is passed on under `name`, and learns any credential in it.
    /// What a reference gives is never expanded again.
    pub fn expand(&self, name: &str, value: &str) -> Result<String> {
        let (mut out, mut rest) = (String::new(), value);
        while let Some((before, reference, after)) = first_reference(rest).map_err(|error| error.at(name))? {
            out.push_str(before);
            out.push_str(&self.lookup(reference).map_err(|error| error.at(name))?);
            rest = after;
        }
        out.push_str(rest);
        self.masker.learn_from(name, &out);
        Ok(out)
    }

    fn lookup(&self, Reference { name, default }: Reference<'_>) -> Result<String> {
        let value = match editor_variable(name, self.home) {
            Some(value) => Some(value),
            None => {
                self.secrets.get(name).map_err(|cause| Error::new(format!("cannot resolve ${{{name}}}: {cause}")))?
            }
        };
        let value = match (value, default) {
            (Some(value), None) => value,
            (value, Some(default)) => value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned()),
            (None, None) => {
                let help =
                    format!("set {name} in the gateway's environment, or give a default with ${{{name}:-value}}");
                return Err(Error::new(format!("the variable {name} is not set")).help(help));
            }
        };
        self.masker.learn_from(name, &value);
        Ok(value)
    }
}

/// The references in `values` that are for the secret provider.
pub fn references<'a>(values: impl Iterator<Item = &'a str>) -> Result<Vec<Reference<'a>>> {
    let mut found = Vec::new();
    for mut rest in values {
        while let Some((_, reference, after)) = first_reference(rest)? {
            found.push(reference);
            rest = after;
        }
    }
    found.retain(|reference| editor_variable(reference.name, Path::new("")).is_none());
    Ok(found)
}

/// The first reference in `text`, between what comes before and after it.
fn first_reference(text: &str) -> Result<Option<(&str, Reference<'_>, &str)>> {
    let Some((before, rest)) = text.split_once("${") else { return Ok(None) };
    let (inside, after) =
        rest.split_once('}').ok_or_else(|| Error::new("a `${` is never closed").help("write ${NAME}"))?;
    if inside.contains("${") {
        return Err(Error::new("a reference holds another one").help("write ${NAME} or ${NAME:-plain text}"));
    }
    if inside.starts_with("input:") {
        let error =
            Error::new(format!("${{{inside}}} asks an editor to prompt for a value, which a gateway cannot do"));
        return Err(error.help("put the value in a variable, and write ${NAME}"));
    }
    let inside = inside.strip_prefix("env:").unwrap_or(inside);
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    Ok(Some((before, Reference { name, default }, after)))
}

/// The variables that editors define themselves.
fn editor_variable(name: &str, home: &Path) -> Option<String> {
    let value = match name {
        "workspaceFolder" => home.into(),
        "workspaceFolderBasename" => home.file_name().unwrap_or_default().into(),
        "userHome" => std::env::home_dir()?,
        "pathSeparator" | "/" => std::path::MAIN_SEPARATOR_STR.into(),
        _ => return None,
    };
    Some(value.to_string_lossy().into_owned())
}
