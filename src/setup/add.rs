//! `add`: writing servers from the gallery into the config.

use serde::Serialize;

use super::confine::{Confined, confined};
use super::document::Document;
use super::gallery::{self, GalleryEntry};
use super::registry::Launcher;
use crate::config::{self, Config, Entry, Expander, Places};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, JsonBuf};
use crate::secrets::SecretProvider;

const NOT_CHANGED: &str = "the entry that was there has none, and was not changed";

#[derive(Default, Serialize)]
pub struct Additions {
    pub config: String,
    pub servers: Vec<Addition>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Addition {
    #[serde(flatten)]
    pub offer: GalleryEntry,
    /// False if the config had it already.
    pub added: bool,
    /// Those of its variables that are not set.
    pub unset: Vec<String>,
    /// Whether it needs `metamcp login`.
    pub login: bool,
    /// Why a local server has no sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconfined: Option<String>,
}

/// Adds all of `names`, or none.
pub fn add(places: &Places, names: &[String], wants_sandbox: bool, secrets: &dyn SecretProvider) -> Result<Additions> {
    let offers = names
        .iter()
        .map(|name| gallery::find(name))
        .collect::<Result<Vec<_>>>()?;
    let path = super::config_to_write(places);
    let mut document = Document::open(&path)?;
    let config = Config::parse(&path, document.before.view())?;
    let mut afterwards = places.clone();
    afterwards.config.path.clone_from(&path);
    let expander = Expander::new(&places.home, secrets);
    let root = config::root_key(document.before.view())?;

    let mut done = Additions {
        config: path.display().to_string(),
        ..Additions::default()
    };
    for mut offer in offers {
        offer.entry = entry_here(&offer)?;
        let unconfined = match config.entries.get(&offer.name) {
            _ if offer.hosted => None,
            Some(present) if present.sandbox().is_none() => Some(NOT_CHANGED.to_owned()),
            Some(_) => {
                offer.note = None;
                None
            }
            None if !wants_sandbox => Some("--no-sandbox was given".to_owned()),
            None => confine(&mut offer, &config, &afterwards, &expander)
                .err()
                .map(|why| why.to_string()),
        };
        let name = &offer.name;
        let entry = Entry::parse(offer.entry.view())?;
        let present = document
            .json()?
            .view()
            .follow(&[root, name])
            .map(Entry::parse)
            .transpose()?;
        match &present {
            None => document.set(&[root.to_owned()], name, offer.entry.view()),
            Some(present) if (&present.url, &present.args) == (&entry.url, &entry.args) => {}
            Some(_) => {
                let error = Error::new(format!(
                    "{} already has another `{name}`, so nothing was added",
                    path.display()
                ));
                return Err(error.help(format!(
                    "rename or remove that entry; the gallery's is `{}`",
                    offer.target()
                )));
            }
        }
        let missing = entry.command.filter(|launcher| which::which(launcher).is_err());
        done.notes
            .extend(missing.map(|launcher| format!("`{name}` needs `{launcher}`, which is not on PATH")));
        if places.policies.present().is_none() {
            done.warnings
                .extend(super::unannotated_warning(places, name, &offer.unannotated).map(|it| it.to_string()));
        }
        let unset = offer
            .variables
            .keys()
            .filter(|name| !matches!(secrets.get(name), Ok(Some(_))))
            .cloned()
            .collect();
        done.servers.push(Addition {
            added: present.is_none(),
            unset,
            login: entry.oauth,
            unconfined,
            offer,
        });
    }
    if done.servers.iter().any(|server| server.added) {
        document.save()?;
        done.notes.extend(
            super::gitignore_to_write(places)
                .as_deref()
                .map(super::write_gitignore)
                .transpose()?,
        );
    }
    if let Some(list) = super::shared_list(places)
        && path == places.config.path
    {
        let remedy = format!(
            "{} moves them behind the gateway",
            super::command(places, "init --adopt")
        );
        done.notes.extend(
            super::reached_directly(&list, &list.read()?, &places.home).map(|note| format!("{note}; {remedy}")),
        );
    }
    Ok(done)
}

/// Gives `offer` its sandbox. The error says why it gets none.
fn confine(offer: &mut GalleryEntry, config: &Config, places: &Places, expander: &Expander<'_>) -> Result<()> {
    let Some(confinement) = &offer.confinement else {
        return Err(Error::new(offer.unconfinable.as_deref().unwrap_or_default()));
    };
    let Confined { entry, unprotected } = confined(offer.entry.view(), confinement, config, places, expander)?;
    let gap = super::quoted(unprotected).map(|paths| {
        format!("What does not exist cannot be protected, so put this in `denyWrite` once it does: {paths}.")
    });
    offer.note = confinement
        .note
        .iter()
        .cloned()
        .chain(gap)
        .reduce(|note, more| format!("{note} {more}"));
    offer.entry = entry;
    Ok(())
}

/// The entry to write on this machine.
fn entry_here(offer: &GalleryEntry) -> Result<JsonBuf> {
    // A search finds a server by its description before it has ever been started.
    let entry = offer
        .entry
        .view()
        .with("description", Some(JsonBuf::of(&offer.description).view()));
    // A child inherits next to nothing, and a launcher cannot download without these where they are in use.
    let registries = Launcher::ALL.into_iter().flat_map(Launcher::variables);
    let needed: Vec<_> = super::set_here(super::PROXY_VARIABLES.into_iter().chain(registries)).collect();
    if offer.hosted || needed.is_empty() {
        return Ok(entry);
    }
    let own: Vec<&str> = offer.entry.view().get("inheritEnv").map_or(Ok(Vec::new()), Json::to)?;
    Ok(entry
        .view()
        .with("inheritEnv", Some(JsonBuf::of(&[own, needed].concat()).view())))
}
