//! The way by which the kernel gets to a path. Whoever can change a step of it decides where the path leads.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Route {
    /// The real path. From a step that is not present on, it is as written.
    pub end: PathBuf,
    pub presence: Presence,
    /// Each step that is present and no link, as a real path.
    pub steps: Vec<PathBuf>,
    pub links: Vec<Link>,
}

pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Present,
    Absent,
    /// A step cannot be looked at. A child can bring that about with `chmod`, so it never counts as absent.
    Unknown,
}

impl Route {
    /// `path` is absolute.
    pub fn to(path: &Path) -> Self {
        let mut route = Self {
            end: PathBuf::new(),
            presence: Presence::Present,
            steps: Vec::new(),
            links: Vec::new(),
        };
        route.follow(path);
        route
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.end.pop()),
                Component::RootDir | Component::Prefix(_) => self.end.push(component),
                Component::Normal(name) => {
                    self.end.push(name);
                    if self.is_present() {
                        self.look_at_end();
                    }
                }
            }
        }
    }

    fn look_at_end(&mut self) {
        match fs::read_link(&self.end).map_err(|cause| cause.kind()) {
            Ok(target) if self.links.len() < MAX_LINKS => {
                self.links.push(Link {
                    path: self.end.clone(),
                    target: target.clone(),
                });
                self.end.pop();
                self.follow(&target);
            }
            // It is there, and is no link.
            Err(ErrorKind::InvalidInput) => self.steps.push(self.end.clone()),
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => self.presence = Presence::Absent,
            Ok(_) | Err(_) => self.presence = Presence::Unknown,
        }
    }

    pub fn is_present(&self) -> bool {
        self.presence == Presence::Present
    }

    /// The first of its links that lies in one of `folders`.
    pub fn link_within(&self, folders: &[PathBuf]) -> Option<&Path> {
        let mut links = self.links.iter().map(|link| link.path.as_path());
        links.find(|link| is_within(link, folders))
    }
}

/// Whether `path` is one of `folders`, or lies in one.
pub fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

pub fn real_paths(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().map(|path| Route::to(path).end).collect()
}
