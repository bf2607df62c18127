//! Taking in a server from a client's list: for one run with `--import`, or for good with `init --adopt`.

use std::collections::BTreeMap;
use std::path::Path;

use super::Config;
use super::clients::{self, Client, List};
use super::entry::Entry;
use super::name::valid_name;
use super::sandbox::with_shared_rules;
use super::switches::Switches;
use crate::core::error::Result;
use crate::core::json::{Json, JsonBuf, word};

/// The name that a client's server has among ours.
pub enum ImportStatus {
    /// We have that server already.
    Known(String),
    New(String),
}

impl Config {
    /// Adds the servers of every client that works in `project`. Whatever cannot be taken in is a warning.
    pub(super) fn import(&mut self, project: &Path) {
        for list in clients::existing(&Client::ALL, project) {
            let read = list
                .read()
                .and_then(|entries| Ok((entries, Switches::read(&list, project)?)));
            match read {
                Ok((entries, switches)) => {
                    for (name, entry) in &entries {
                        self.import_one(&list, &switches, name, entry.view());
                    }
                }
                Err(error) => self.warnings.push(error.at("not imported")),
            }
        }
    }

    fn import_one(&mut self, list: &List, switches: &Switches, name: &str, json: Json<'_>) {
        let is_off = self.disabled.contains(name) || self.disabled.contains(&valid_name(name));
        if clients::is_gateway(name, json) || is_off || switches.off(name, json).is_some() {
            return self.set_aside(name, json);
        }
        let with_denials = with_shared_rules(json, self.shared_rules.as_ref().map(JsonBuf::view));
        match with_denials.and_then(|json| movable(list, json.view())) {
            Ok((_, entry)) if entry.disabled => self.set_aside(name, json),
            Ok((written, entry)) => {
                if let ImportStatus::New(name) = arrival(&self.entries, list.client, name, &entry) {
                    self.add(&name, entry, written.view());
                    self.imported.insert(name, list.path.clone());
                }
            }
            Err(error) => {
                self.warnings
                    .push(error.at(format!("not imported: {}: server `{name}`", list.path.display())));
                self.set_aside(name, json);
            }
        }
    }
}

/// An entry of `list` as our config would hold it, unless it needs something that only the client can give.
pub fn movable(list: &List, entry: Json<'_>) -> Result<(JsonBuf, Entry)> {
    let written = list.spelt_out(entry);
    let entry = Entry::parse(written.view())?;
    entry.references()?;
    entry.unusable.clone().map_or(Ok((written, entry)), Err)
}

/// Where `client`'s server belongs among `ours`. It never takes a name that is in use: policies go by names.
pub fn arrival(ours: &BTreeMap<String, Entry>, client: Client, name: &str, entry: &Entry) -> ImportStatus {
    let mut candidates = ours.get_key_value(name).into_iter().chain(ours);
    if let Some((known, _)) = candidates.find(|(_, ours)| ours.is_same_server(entry)) {
        return ImportStatus::Known(known.clone());
    }
    let name = valid_name(name);
    let with_client = format!("{name}-{}", word(&client));
    let numbered = (2..).map(|number| format!("{with_client}-{number}"));
    let mut names = [name.clone(), with_client.clone()].into_iter().chain(numbered);
    ImportStatus::New(names.find(|name| !ours.contains_key(name)).unwrap_or(name))
}
