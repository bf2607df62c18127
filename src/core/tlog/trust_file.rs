//! Reading a trust file (c2sp.org/tlog-policy).

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::checkpoint::decimal;
use super::note::{KeyError, KeyType, NoteKey};
use super::trust::{Member, Trust, Witness};
use crate::core::error::{Error, Result};
use crate::core::files;
use crate::core::text::cut;

/// The logs, witnesses and groups, together.
const MAX_ENTRIES: usize = 256;
const NO_QUORUM: &str = "none";

impl Trust {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        let mut parser = Parser::default();
        for (number, line) in (1..).zip(text.lines()) {
            let at_the_line = |error: Error| error.at(format!("{}, line {number}", path.display()));
            parser.take_line(line).map_err(at_the_line)?;
        }
        parser.finish().map_err(|error| error.at(path.display()))
    }
}

#[derive(Default)]
struct Parser<'a> {
    logs: Vec<NoteKey>,
    members: Vec<Member>,
    quorum: Option<Option<usize>>,
    places: HashMap<&'a str, usize>,
    keys: HashSet<[u8; 32]>,
    grouped: HashSet<usize>,
}

impl<'a> Parser<'a> {
    fn take_line(&mut self, line: &'a str) -> Result<()> {
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        let Some(keyword) = words.next().filter(|word| !word.starts_with('#')) else {
            return Ok(());
        };
        let words: Vec<_> = words.collect();
        if words.iter().any(|word| word.starts_with('#')) {
            return Err(Error::new("a comment follows other text").help("put it on a line of its own"));
        }
        match (keyword.to_ascii_lowercase().as_str(), words.as_slice()) {
            ("log", [key] | [key, _]) => {
                let key = self.new_key(key, KeyType::Log)?;
                self.logs.push(key);
            }
            ("witness", [name, key, url @ ..]) if url.len() <= 1 => {
                let witness = Witness {
                    name: (*name).to_owned(),
                    key: self.new_key(key, KeyType::Witness)?,
                    url: url.first().map(|url| (*url).to_owned()),
                };
                self.define(name, Member::Witness(Box::new(witness)))?;
            }
            ("group", [name, threshold, members @ ..]) if !members.is_empty() => {
                let group = self.group(threshold, members)?;
                self.define(name, group)?;
            }
            ("quorum", [_]) if self.quorum.is_some() => {
                return Err(Error::new("there is a second `quorum`").help("keep one"));
            }
            ("quorum", [NO_QUORUM]) => self.quorum = Some(None),
            ("quorum", [name]) => self.quorum = Some(Some(self.place_of(name)?)),
            _ => {
                let help = "write `log KEY`, `witness NAME KEY URL`, `group NAME COUNT MEMBER...` or `quorum NAME`";
                return Err(Error::new("this is no line of a trust file").help(help));
            }
        }
        if self.logs.len() + self.members.len() > MAX_ENTRIES {
            let error = Error::new(format!("there are over {MAX_ENTRIES} logs, witnesses and groups"));
            return Err(error.help("remove some"));
        }
        Ok(())
    }

    fn new_key(&mut self, text: &str, r#type: KeyType) -> Result<NoteKey> {
        let mistyped = |cause: KeyError| Error::new(cause).help("copy it again from its owner");
        let key = NoteKey::parse(text, r#type).map_err(mistyped)?;
        if !self.keys.insert(key.key.to_bytes()) {
            return Err(Error::new("an earlier line has the same key").help("remove one, since a key counts once"));
        }
        Ok(key)
    }

    fn group(&mut self, threshold: &str, names: &[&str]) -> Result<Member> {
        let threshold = match threshold.to_ascii_lowercase().as_str() {
            "any" => Some(1),
            "all" => Some(names.len()),
            number => decimal(number).and_then(|number| number.try_into().ok()),
        };
        let Some(threshold) = threshold.filter(|threshold| (1..=names.len()).contains(threshold)) else {
            let help = format!("write `any`, `all`, or a number from 1 to {}", names.len());
            return Err(Error::new("the group's count is not one that its members can reach").help(help));
        };
        let mut members = Vec::new();
        for name in names {
            let place = self.place_of(name)?;
            if !self.grouped.insert(place) {
                let error = Error::new(format!("`{name}` is a member twice"));
                return Err(error.help("list it once, since a witness counts once"));
            }
            members.push(place);
        }
        Ok(Member::Group { threshold, members })
    }

    fn define(&mut self, name: &'a str, member: Member) -> Result<()> {
        if name == NO_QUORUM || self.places.insert(name, self.members.len()).is_some() {
            return Err(Error::new(format!("the name `{name}` is taken")).help("choose another"));
        }
        self.members.push(member);
        Ok(())
    }

    fn place_of(&self, name: &str) -> Result<usize> {
        self.places.get(name).copied().ok_or_else(|| {
            Error::new(format!("no earlier line defines `{}`", cut(name, 200)))
                .help("define it above, in the same letter case")
        })
    }

    fn finish(self) -> Result<Trust> {
        if self.logs.is_empty() {
            return Err(Error::new("it names no log").help("add the `log` line that `metamcp keygen --origin` prints"));
        }
        let quorum = self.quorum.ok_or_else(|| {
            Error::new("it has no quorum").help("add `quorum NAME`, with the name of a witness or a group")
        })?;
        Ok(Trust {
            logs: self.logs,
            members: self.members,
            quorum,
        })
    }
}
