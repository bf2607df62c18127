//! `${NAME}` in the config's values.

use std::path::Path;

use crate::error::{Error, Result};
use crate::secrets::{Masker, SecretProvider};

pub struct Expander<'a> {
    pub home: &'a Path,
    pub secrets: &'a dyn SecretProvider,
    pub masker: &'a Masker,
}

impl Expander<'_> {
    /// Fills in the references in a value that is passed on under `name`, and learns any credential in it.
    /// What a reference gives is never expanded again.
    pub fn expand(&self, name: &str, value: &str) -> Result<String> {
        let (mut out, mut rest) = (String::new(), value);
        while let Some((before, after)) = rest.split_once("${") {
            let unclosed = || Error::new("a `${` is never closed").help("write ${NAME}").at(name);
            let (reference, after) = after.split_once('}').ok_or_else(unclosed)?;
            out.push_str(before);
            out.push_str(&self.lookup(reference).map_err(|error| error.at(name))?);
            rest = after;
        }
        out.push_str(rest);
        self.masker.learn_from(name, &out);
        Ok(out)
    }

    fn lookup(&self, reference: &str) -> Result<String> {
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let value = match name {
            "workspaceFolder" => Some(text(self.home)),
            "userHome" => std::env::home_dir().as_deref().map(text),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.to_string()),
            _ if name.starts_with("input:") => {
                let error =
                    Error::new(format!("${{{name}}} asks an editor to prompt for a value, which a gateway cannot do"));
                return Err(error.help("put the value in a variable, and write ${NAME}"));
            }
            _ => self.secrets.get(name).map_err(|cause| Error::new(format!("cannot resolve ${{{name}}}: {cause}")))?,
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
