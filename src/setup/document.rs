//! A JSON or TOML file of the user's, edited so that its comments, layout and other keys stay as they are.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::config::clients;
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::json::{Json, JsonBuf, Kind};
use crate::disk;

pub struct Document {
    pub path: PathBuf,
    /// What the file held when it was opened.
    pub before: JsonBuf,
    tree: Tree,
    crlf: bool,
}

enum Tree {
    Json(CstRootNode),
    Toml(DocumentMut),
}

impl Document {
    /// The file at `path`, or an empty one if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_err() {
            return Self::new(path, "");
        }
        let document = Self::new(path, &files::read_text(path)?)?;
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
        Ok(Self {
            crlf: memchr::memmem::find(&bytes, b"\r\n").is_some(),
            ..document
        })
    }

    pub fn new(path: &Path, text: &str) -> Result<Self> {
        // This refuses what the editors below would let pass, such as a missing comma or a key given twice.
        let before = clients::parse(path, text)?;
        let tree = if clients::is_toml(path) {
            Tree::Toml(clients::parse_toml(text)?)
        } else {
            Tree::Json(CstRootNode::parse(text, &Default::default()).map_err(Error::new)?)
        };
        Ok(Self {
            path: path.to_owned(),
            before,
            tree,
            crlf: false,
        })
    }

    /// This text, as that of a new file at `path`.
    pub fn copied_to(self, path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            before: Json::EMPTY_OBJECT.to_buf(),
            ..self
        }
    }

    pub fn text(&self) -> String {
        match &self.tree {
            Tree::Json(root) => root.to_string(),
            Tree::Toml(root) => root.to_string(),
        }
    }

    /// What it holds now.
    pub fn json(&self) -> Result<JsonBuf> {
        clients::parse(&self.path, &self.text())
    }

    /// Sets `key` in the object that `parents` lead to, making whatever is missing on the way.
    pub fn set(&mut self, parents: &[String], key: &str, value: Json<'_>) {
        match &mut self.tree {
            Tree::Json(root) => {
                let object = parents.iter().fold(root.object_value_or_set(), |object, key| {
                    object.object_value_or_set(key)
                });
                match object.get(key) {
                    Some(member) => member.set_value(to_cst(value)),
                    None => drop(object.append(key, to_cst(value))),
                }
            }
            Tree::Toml(root) => {
                if let Some(table) = table(root, parents) {
                    set_toml(table, key, value);
                }
            }
        }
    }

    pub fn remove(&mut self, parents: &[String], key: &str) {
        match &mut self.tree {
            Tree::Json(root) => {
                let object = parents
                    .iter()
                    .fold(root.object_value(), |object, key| object?.object_value(key));
                if let Some(member) = object.and_then(|object| object.get(key)) {
                    member.remove();
                }
            }
            Tree::Toml(root) => drop(table(root, parents).map(|table| table.remove(key))),
        }
    }

    /// Writes the file in one step, with the line ends and the mode that it had, and no BOM.
    pub fn save(&self) -> Result<()> {
        self.check_writable()?;
        let text = self.text();
        disk::replace(
            &self.path,
            if self.crlf { text.replace('\n', "\r\n") } else { text }.as_bytes(),
        )
    }

    /// Renaming over a read-only file would work, but somebody meant it to stay as it is.
    pub fn check_writable(&self) -> Result<()> {
        if self
            .path
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().readonly())
        {
            Err(Error::new(format!("{} is read-only", self.path.display())).help("make it writable"))
        } else {
            Ok(())
        }
    }

    /// Copies the file, if there is one, to `NAME.bak`. An earlier copy becomes `NAME.bak.N`.
    pub fn back_up(&self) -> Result<Option<PathBuf>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let backup = self.path.with_added_extension("bak");
        let is_free = |path: &PathBuf| path.symlink_metadata().is_err();
        let older = (1..u32::MAX)
            .map(|number| backup.with_added_extension(number.to_string()))
            .find(is_free);
        let kept = older
            .filter(|_| !is_free(&backup))
            .map_or(Ok(()), |older| fs::rename(&backup, older));
        kept.and_then(|()| fs::copy(&self.path, &backup))
            .map_err(|cause| Error::io("write", &backup, &cause))?;
        Ok(Some(backup))
    }
}

fn to_cst(json: Json<'_>) -> CstInputValue {
    match json.kind() {
        Kind::Object => CstInputValue::Object(json.members().map(|(key, value)| (key.into(), to_cst(value))).collect()),
        Kind::Array => CstInputValue::Array(json.items().map(to_cst).collect()),
        // This variant is written out as it is given, so any scalar keeps its exact spelling.
        _ => CstInputValue::Number(json.text().to_owned()),
    }
}

fn table<'a>(root: &'a mut DocumentMut, keys: &[String]) -> Option<&'a mut dyn TableLike> {
    keys.iter()
        .try_fold(root.as_table_mut() as &mut dyn TableLike, |table, key| {
            subtable(table, key)
        })
}

fn subtable<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

fn set_toml(table: &mut dyn TableLike, key: &str, json: Json<'_>) -> Option<()> {
    if json.kind() == Kind::Object {
        let table = subtable(table, key)?;
        for (key, value) in json.members() {
            _ = set_toml(table, &key, value);
        }
    } else if let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) {
        // The comment at the end of the line belongs to the value.
        let comments = old.decor().clone();
        *old = to_toml(json)?;
        *old.decor_mut() = comments;
    } else {
        table.insert(key, to_toml(json)?.into());
    }
    Some(())
}

fn to_toml(json: Json<'_>) -> Option<toml_edit::Value> {
    match json.kind() {
        Kind::Array => Some(json.items().filter_map(to_toml).collect()),
        _ => json
            .as_str()
            .map(|text| text.as_ref().into())
            .or_else(|| json.text().parse().ok()),
    }
}
