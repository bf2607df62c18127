//! `${NAME}` in the config's values.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::core::error::{Error, Result};
use crate::core::files;
use crate::secrets::SecretProvider;

/// The variables of one `envFile`.
type Variables = Vec<(String, String)>;

/// It asks for each variable and reads each file once, so the value that is masked is the one that a child gets.
pub struct Expander<'a> {
    pub home: &'a Path,
    secrets: &'a dyn SecretProvider,
    variables: RefCell<HashMap<String, Result<Option<String>>>>,
    env_files: RefCell<HashMap<PathBuf, Result<Variables>>>,
}

/// `${NAME}`, `${env:NAME}` or `${NAME:-default}`.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
    /// What stands between the braces.
    pub written: &'a str,
}

impl<'a> Expander<'a> {
    /// Relative paths start at `home`.
    pub fn new(home: &'a Path, secrets: &'a dyn SecretProvider) -> Self {
        Self {
            home,
            secrets,
            variables: RefCell::default(),
            env_files: RefCell::default(),
        }
    }

    /// Fills in the references in the value of the setting `name`.
    pub fn expand(&self, name: &str, value: &str) -> Result<String> {
        fill(value, |reference| self.lookup(reference)).map_err(|error| error.at(name))
    }

    pub fn expand_optional(&self, name: &str, value: Option<&str>) -> Result<Option<String>> {
        value.map(|value| self.expand(name, value)).transpose()
    }

    /// The absolute path that is `written` in the setting `name`. It may begin with `~`.
    pub fn path(&self, name: &str, written: &str) -> Result<PathBuf> {
        let text = match written.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{userHome}}{rest}"),
            _ => written.to_owned(),
        };
        let text = self.expand(name, &text)?;
        let path = self.home.join(&text);
        if text.is_empty() || text.starts_with('~') || written.contains(['*', '?']) || path.to_str().is_none() {
            let error = Error::new(format!("`{written}` is not the path of one file or folder"));
            return Err(error
                .at(name)
                .help("write it out in UTF-8, with no pattern and no ~name"));
        }
        Ok(path.components().collect())
    }

    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        if let Some(value) = editor_variable(name, self.home) {
            return Ok(Some(value));
        }
        let ask = || {
            self.secrets
                .get(name)
                .map_err(|cause| Error::new(format!("cannot resolve ${{{name}}}: {cause}")))
        };
        self.variables
            .borrow_mut()
            .entry(name.to_owned())
            .or_insert_with(ask)
            .clone()
    }

    pub fn lookup(&self, Reference { name, default, .. }: Reference<'_>) -> Result<String> {
        match (self.variable(name)?, default) {
            (Some(value), None) => Ok(value),
            (value, Some(default)) => Ok(value
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| default.to_owned())),
            (None, None) => {
                let help =
                    format!("set {name} in the gateway's environment, or give a default with ${{{name}:-value}}");
                Err(Error::new(format!("the variable {name} is not set")).help(help))
            }
        }
    }

    /// The variables in the `envFile` at `path`, which may hold references.
    pub fn env_file(&self, path: &str) -> Result<Variables> {
        let path = self.home.join(self.expand("envFile", path)?);
        self.env_files
            .borrow_mut()
            .entry(path)
            .or_insert_with_key(|path| read_env_file(path))
            .clone()
    }
}

fn read_env_file(path: &Path) -> Result<Variables> {
    // The parser's own error quotes the line, which may hold a credential.
    let malformed = |index: usize| {
        Error::new(format!("{}: setting {} is malformed", path.display(), index + 1))
            .help("write NAME=value, and quote a value that has spaces")
    };
    let text = files::read_text(path)?;
    dotenvy::from_read_iter(text.as_bytes())
        .enumerate()
        .map(|(index, pair)| pair.map_err(|_| malformed(index)))
        .collect()
}

/// `text` with what `lookup` gives for each reference. That is never expanded again.
pub fn fill<'a>(text: &'a str, mut lookup: impl FnMut(Reference<'a>) -> Result<String>) -> Result<String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, inside)) = rest.split_once("${") {
        let (written, after) = inside
            .split_once('}')
            .ok_or_else(|| Error::new("a `${` is never closed").help("write ${NAME}"))?;
        out.push_str(before);
        out.push_str(&lookup(Reference::new(written)?)?);
        rest = after;
    }
    Ok(out + rest)
}

/// The references in `text`, but for the variables that editors define themselves.
pub fn references(text: &str) -> Result<Vec<Reference<'_>>> {
    let mut found = Vec::new();
    fill(text, |reference| {
        if editor_variable(reference.name, Path::new("")).is_none() {
            found.push(reference);
        }
        Ok(String::new())
    })?;
    Ok(found)
}

impl<'a> Reference<'a> {
    fn new(written: &'a str) -> Result<Self> {
        if written.contains("${") {
            return Err(Error::new("a reference holds another one").help("write ${NAME} or ${NAME:-plain text}"));
        }
        let inside = written.strip_prefix("env:").unwrap_or(written);
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, default)| (name, Some(default)));
        Ok(Self { name, default, written })
    }

    /// Why no gateway can give its value, if only an editor can.
    pub fn needs_an_editor(&self) -> Option<Error> {
        let wish = match self.name.split_once(':')?.0 {
            "input" => "to prompt for a value",
            "command" => "to run one of its commands",
            "config" => "for one of its settings",
            _ => return None,
        };
        let error = Error::new(format!(
            "${{{}}} asks an editor {wish}, which a gateway cannot do",
            self.written
        ));
        Some(error.help("put the value in a variable, and write ${NAME}"))
    }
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
