//! `init`: connecting clients to the gateway. It is planned in memory, and written only on request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::adopt::{self, Adoption, Conditions};
use super::document::Document;
use super::launch::{self, Launch};
use super::program::Program;
use super::{preview, quoted};
use crate::config::clients::{self, Client, List, Scope};
use crate::config::{self, Config, Expander, Places, SHARED_CONFIG};
use crate::core::error::{Error, Result};
use crate::core::json::{Json, word};
use crate::method;
use crate::policy::Policy;
use crate::secrets::SecretProvider;

pub use super::launch::Flag;

pub struct Init<'a> {
    pub places: &'a Places,
    /// With none, every client that has a file.
    pub clients: &'a [Client],
    /// The project whose files are to be written, in place of the user's.
    pub project: Option<&'a Path>,
    pub adopt: bool,
    /// For the gateway that the clients start.
    pub flags: &'a [Flag],
    pub toolsets: &'a [String],
    pub secrets: &'a dyn SecretProvider,
}

#[derive(Default, Serialize)]
pub struct Plan {
    /// The config first, so that a server is never taken from a client before the gateway has it.
    pub files: Vec<File>,
    pub notes: Vec<String>,
    /// Why each file that could not be edited is left alone.
    #[serde(serialize_with = "as_text")]
    pub problems: Vec<Error>,
    #[serde(skip)]
    gitignore: Option<PathBuf>,
    /// This program, if the clients' copy of it is not up to date.
    #[serde(skip)]
    to_copy: Option<Program>,
}

#[derive(Serialize)]
pub struct File {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Who reads it.
    pub reader: &'static str,
    /// Empty if nothing changes.
    pub diff: String,
    pub written: bool,
    pub backup: Option<String>,
    #[serde(skip)]
    document: Document,
    /// The keys of each list that is edited.
    #[serde(skip)]
    roots: BTreeSet<Vec<String>>,
    /// It gains a credential, so only its owner may read it from now on.
    #[serde(skip)]
    private: bool,
}

impl Init<'_> {
    pub fn plan(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        let mut targets = self.targets(&mut plan)?;
        let shared = super::shared_list(self.places).filter(|list| list.path.exists());
        let expander = &Expander::new(&self.places.home, self.secrets);
        let conditions = Conditions {
            project: self.folder(),
            expander,
        };
        let mut own = self.open_config(shared.as_ref(), conditions)?;
        if self.adopt {
            self.adopt_into(&mut own, shared.clone(), conditions, &mut targets, &mut plan)?;
        }
        if targets.is_empty() && (shared.is_none() || !self.adopt) {
            return Ok(plan);
        }
        let config = Config::parse(&own.path, own.document.json()?.view())?;
        plan.files.insert(0, own);
        plan.gitignore = super::gitignore_to_write(self.places);
        // An entry with which the gateway cannot start is not written.
        config.selected(self.toolsets)?;
        self.places
            .policies
            .named
            .then(|| Policy::load(self.places.policies.present()))
            .transpose()?;
        self.places
            .methods
            .named
            .then(|| method::load(self.places.methods.present()))
            .transpose()?;

        let program = Program::find()?;
        let launch = Launch::new(&program, &config, self.flags)?;
        plan.notes.extend(program.note());
        plan.to_copy = Some(program).filter(Program::must_be_copied);
        let former = &self.places.config.path;
        // A gateway that was started on the config where it was until now would find it empty.
        let mut stranded = clients::existing(&Client::ALL, &self.places.home);
        let is_on_former = |list: &List| {
            list.read()
                .is_ok_and(|all| all.iter().any(|(_, entry)| launch::starts_on(entry.view(), former)))
        };
        stranded.retain(|list| config.path != *former && is_on_former(list));
        let plain = launch.plain();
        for (list, launch) in targets
            .iter()
            .map(|list| (list, &launch))
            .chain(stranded.iter().map(|list| (list, &plain)))
        {
            if let Some(document) = plan.open(list) {
                let notes = launch.connect(list, document, former)?;
                plan.notes.extend(notes);
            }
        }

        plan.finish(&launch.values())?;
        self.note_direct_servers(shared, &mut plan)?;
        self.note_variables(&config, &targets, &mut plan);
        Ok(plan)
    }

    fn folder(&self) -> &Path {
        self.project.unwrap_or(&self.places.home)
    }

    fn chosen(&self) -> &[Client] {
        if self.clients.is_empty() {
            &Client::ALL
        } else {
            self.clients
        }
    }

    /// The lists that get the gateway. A file is created only for a client that was named.
    fn targets(&self, plan: &mut Plan) -> Result<Vec<List>> {
        let scope = if self.project.is_some() {
            Scope::Project
        } else {
            Scope::User
        };
        let mut targets = Vec::new();
        let mut absent = Vec::new();
        for client in self.chosen() {
            let mut lists = client.lists(self.folder());
            lists.retain(|list| list.scope == scope);
            // VS Code reads both its files. The others read one of theirs, and we cannot tell which.
            let most = if *client == Client::Vscode { 1 } else { usize::MAX };
            let existing: Vec<_> = lists
                .iter()
                .filter(|list| list.path.exists())
                .take(most)
                .cloned()
                .collect();
            match lists.into_iter().next() {
                _ if !existing.is_empty() => targets.extend(existing),
                usual if self.clients.is_empty() => absent.extend(usual.map(|_| word(client))),
                Some(usual) => targets.push(usual),
                None if scope == Scope::User => return Err(Error::new("the home folder is not known").help("set HOME")),
                None => {
                    return Err(
                        Error::new(format!("{} has no project file", client.title())).help("leave out --project")
                    );
                }
            }
        }
        let absent = quoted(absent);
        plan.notes
            .extend(absent.map(|names| format!("there is no file of {names}; --client NAME creates one")));
        Ok(targets)
    }

    /// The config that the clients' gateway will use.
    fn open_config(&self, shared: Option<&List>, conditions: Conditions<'_>) -> Result<File> {
        let leaving = if self.adopt { shared } else { None };
        let path = leaving.map_or_else(|| super::config_to_write(self.places), |_| self.places.own_config());
        let mut document = match leaving {
            Some(list) if list.path.ends_with(SHARED_CONFIG) && !path.exists() => {
                adopt::copy_of(list, &path, conditions)?
            }
            Some(_) => Document::open(&path)?,
            None => Config::read(&self.places.config).and_then(|_| Document::open(&path))?,
        };
        let file = document.json()?;
        let root = config::root_key(file.view()).map_err(|error| error.at(path.display()))?;
        if !path.exists() && file.view().get(root).is_none() {
            document.set(&[], root, Json::EMPTY_OBJECT);
        }
        Ok(File::new("The gateway's config", document, vec![root.to_owned()]))
    }

    /// Moves the chosen clients' servers into `own`, and those of a config that clients also read.
    fn adopt_into(
        &self,
        own: &mut File,
        shared: Option<List>,
        conditions: Conditions<'_>,
        targets: &mut Vec<List>,
        plan: &mut Plan,
    ) -> Result<()> {
        own.document.check_writable()?;
        let mut sources = clients::existing(self.chosen(), self.folder());
        sources.retain(|list| self.project.is_none() || list.scope == Scope::Project);
        sources.retain(|list| shared.as_ref().is_none_or(|shared| !shared.is(list)));
        let mut adoption = Adoption::new(&mut own.document, conditions)?;
        for list in shared.into_iter().chain(sources) {
            let took = plan
                .open(&list)
                .map_or(Ok(false), |source| adoption.take(&list, source))?;
            // A file that loses its servers gets the gateway in their place.
            if took && !targets.iter().any(|target| target.path == list.path) {
                targets.push(list);
            }
        }
        plan.notes.append(&mut adoption.notes);
        if let Some(names) = quoted(BTreeSet::from_iter(adoption.with_credentials)) {
            own.private = true;
            plan.notes.push(format!(
                "{} and the .bak files hold the credentials of {names} as plain text; keep them out of version control, or write ${{NAME}}",
                own.path.display()
            ));
        }
        Ok(())
    }

    fn note_direct_servers(&self, shared: Option<List>, plan: &mut Plan) -> Result<()> {
        let mut lists = clients::existing(self.chosen(), self.folder());
        lists.extend(shared.filter(|shared| !lists.iter().any(|list| list.is(shared))));
        for list in lists {
            let planned = plan
                .files
                .iter()
                .find(|file| clients::same_file(&file.path, &list.path));
            let entries = match planned {
                Some(file) => list.entries(file.document.json()?.view()),
                None => list.read(),
            };
            let remedy = match (self.adopt, self.project.is_some() && list.scope != Scope::Project) {
                (_, true) => "; --adopt, without --project, moves such servers behind the gateway",
                (false, _) => "; --adopt moves such servers behind the gateway",
                (true, _) => "",
            };
            plan.notes.extend(
                super::reached_directly(&list, &entries.unwrap_or_default(), self.folder()).map(|note| note + remedy),
            );
        }
        Ok(())
    }

    fn note_variables(&self, config: &Config, targets: &[List], plan: &mut Plan) {
        let usable = config.entries.values().filter(|entry| entry.unusable.is_none());
        let references = usable.flat_map(|entry| entry.references().unwrap_or_default());
        let needed: BTreeSet<_> = references
            .filter(|found| found.default.is_none())
            .map(|found| found.name)
            .collect();
        let unset = quoted(
            needed
                .iter()
                .filter(|name| !matches!(self.secrets.get(name), Ok(Some(_)))),
        );
        plan.notes
            .extend(unset.map(|names| format!("the gateway does not start without {names}, which this shell lacks")));
        let on_desktop = targets.iter().find(|list| list.client.is_desktop());
        plan.notes.extend(on_desktop.zip(quoted(needed)).map(|(list, names)| {
            let title = list.client.title();
            format!("a desktop client such as {title} may not see the shell's {names}; if so, use its entry's `env`")
        }));
    }
}

impl Plan {
    /// The file of `list`, to edit. One that is malformed or read-only becomes a problem, and is left alone.
    fn open(&mut self, list: &List) -> Option<&mut Document> {
        let is_it = |file: &File| clients::same_file(&file.path, &list.path);
        let checked = |document: &Document| list.entries(document.before.view()).and(document.check_writable());
        let opened = match self.files.iter().find(|file| is_it(file)) {
            Some(file) => checked(&file.document),
            None => Document::open(&list.path).and_then(|document| {
                checked(&document).map(|()| self.files.push(File::new(list.readers(), document, list.root.clone())))
            }),
        };
        if let Err(problem) = opened {
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
            return None;
        }
        let file = self.files.iter_mut().find(|file| is_it(file))?;
        file.roots.insert(list.root.clone());
        Some(&mut file.document)
    }

    /// Works out each file's diff.
    fn finish(&mut self, harmless: &BTreeSet<String>) -> Result<()> {
        for file in &mut self.files {
            let before = &file.document.before;
            let after = file.document.json()?;
            for root in file.roots.iter().filter(|_| before.text() != after.text()) {
                file.diff += &preview::diff(&file.path, root, before.view(), after.view(), harmless)?;
            }
            if !file.path.exists() && file.diff.is_empty() {
                file.diff = format!("+ {}\n", after.text());
            }
        }
        let mut seen = BTreeSet::new();
        self.notes.retain(|note| seen.insert(note.clone()));
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        self.to_copy.is_some() || self.files.iter().any(|file| !file.diff.is_empty())
    }

    /// Writes the files that change, and stops at the first that cannot be written. It says whether any was.
    pub fn write(&mut self) -> bool {
        if let Some(Err(problem)) = self.to_copy.as_ref().map(Program::copy) {
            self.problems.push(problem);
            return false;
        }
        let written = self
            .files
            .iter_mut()
            .filter(|file| !file.diff.is_empty())
            .try_for_each(File::write);
        self.problems.extend(written.err());
        if let Some(path) = &self.gitignore {
            match super::write_gitignore(path) {
                Ok(note) => self.notes.push(note),
                Err(problem) => self.problems.push(problem),
            }
        }
        self.to_copy.is_some() || self.files.iter().any(|file| file.written)
    }
}

impl File {
    fn new(reader: &'static str, document: Document, root: Vec<String>) -> Self {
        let path = document.path.clone();
        let roots = [root].into();
        Self {
            path,
            reader,
            diff: String::new(),
            written: false,
            backup: None,
            document,
            roots,
            private: false,
        }
    }

    fn write(&mut self) -> Result<()> {
        self.backup = self.document.back_up()?.map(|backup| backup.display().to_string());
        #[cfg(unix)]
        if self.private && self.path.exists() {
            let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            std::fs::set_permissions(&self.path, owner_only)
                .map_err(|cause| Error::io("protect", &self.path, &cause))?;
        }
        self.document.save().map(|()| self.written = true)
    }
}

fn as_text<S: serde::Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
