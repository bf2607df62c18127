//! `init --adopt`: moving the servers that a client reaches directly into the gateway's config.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::document::Document;
use crate::config::clients::{self, List};
use crate::config::{self, Entry, Expander, ImportStatus, Server, Switches};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};

/// What decides whether a client's server can move.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    /// The folder in which the clients work.
    pub project: &'a Path,
    pub expander: &'a Expander<'a>,
}

impl Conditions<'_> {
    /// The entry as our config would hold it. The error says why it must stay: the client has it switched off, or the
    /// gateway could not start with it.
    fn check(self, list: &List, switches: &Switches, name: &str, json: Json<'_>) -> Result<(JsonBuf, Entry)> {
        if let Some(file) = switches.off(name, json) {
            return Err(Error::new(format!("it is switched off in {}", file.display())));
        }
        let (written, entry) = config::movable(list, json)?;
        if !entry.disabled {
            Server::new(name, &entry, self.expander, &Arc::default())?;
        }
        Ok((written, entry))
    }
}

pub struct Adoption<'a> {
    config: &'a mut Document,
    conditions: Conditions<'a>,
    root: Vec<String>,
    /// Every entry of the config, in use or not.
    ours: BTreeMap<String, Entry>,
    pub notes: Vec<String>,
    /// The servers that came with a credential written out.
    pub with_credentials: Vec<String>,
}

/// A new config at `path` that starts as a copy of `list`'s file, so that its comments move with its servers.
pub fn copy_of(list: &List, path: &Path, conditions: Conditions<'_>) -> Result<Document> {
    let switches = Switches::read(list, conditions.project)?;
    let file = Document::open(&list.path)?;
    let root = [config::root_key(file.before.view())
        .map_err(|error| error.at(list.path.display()))?
        .to_owned()];
    let entries = List {
        root: root.to_vec(),
        ..list.clone()
    }
    .entries(file.before.view())?;
    let mut copy = file.copied_to(path);
    for (name, entry) in entries {
        let moves_as_it_is = conditions
            .check(list, &switches, &name, entry.view())
            .is_ok_and(|(moved, _)| moved.text() == entry.text());
        if !moves_as_it_is || config::check_name(&name).is_err() || clients::is_gateway(&name, entry.view()) {
            copy.remove(&root, &name);
        }
    }
    Ok(copy)
}

impl<'a> Adoption<'a> {
    pub fn new(config: &'a mut Document, conditions: Conditions<'a>) -> Result<Self> {
        let file = config.json()?;
        let root = config::root_key(file.view()).map_err(|error| error.at(config.path.display()))?;
        let entries = file.view().get(root).into_iter().flat_map(Json::members);
        let ours = entries
            .map(|(name, entry)| (name.into_owned(), Entry::parse(entry).unwrap_or_default()))
            .collect();
        Ok(Self {
            config,
            conditions,
            root: vec![root.to_owned()],
            ours,
            notes: Vec::new(),
            with_credentials: Vec::new(),
        })
    }

    /// Moves the servers of `list` out of `source`, and says whether there were any.
    pub fn take(&mut self, list: &List, source: &mut Document) -> Result<bool> {
        let switches = match Switches::read(list, self.conditions.project) {
            Ok(switches) => switches,
            Err(error) => {
                self.notes.push(format!(
                    "the servers of {} stay, since any may be switched off: {error}",
                    list.path.display()
                ));
                return Ok(false);
            }
        };
        let mut took = false;
        for (name, entry) in list.entries(source.before.view())? {
            if clients::is_gateway(&name, entry.view()) {
                continue;
            }
            match self.conditions.check(list, &switches, &name, entry.view()) {
                Ok((written, entry)) => {
                    self.receive(list, &name, &written, entry);
                    source.remove(&list.root, &name);
                    took = true;
                }
                Err(error) => self
                    .notes
                    .push(format!("`{name}` stays in {}: {error}", list.path.display())),
            }
        }
        Ok(took)
    }

    fn receive(&mut self, list: &List, name: &str, written: &JsonBuf, entry: Entry) {
        let ours = match config::arrival(&self.ours, list.client, name, &entry) {
            ImportStatus::Known(ours) => ours,
            ImportStatus::New(ours) => {
                self.config.set(&self.root, &ours, written.view());
                self.ours.insert(ours.clone(), entry.clone());
                ours
            }
        };
        if ours != name {
            self.notes.push(format!(
                "`{name}` of {} is `{ours}` behind the gateway",
                list.path.display()
            ));
        }
        self.notes.extend(
            entry
                .warnings
                .iter()
                .map(|warning| format!("server `{ours}`: {warning}")),
        );
        if entry.url.is_some() && entry.headers.is_empty() && !entry.oauth {
            self.notes.push(format!(
                r#"a client's sign-in does not move: if `{ours}` needs one, give it "oauth": true and run `metamcp login {ours}`"#
            ));
        }
        if config::holds_credential(written.view()) {
            self.with_credentials.push(ours);
        }
    }
}
