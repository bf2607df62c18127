//! Taking from a plan what its profile denies, and the gateway's files.
//!
//! A mount hides a folder, and not a name. So each folder above it that the child could rename becomes a mount point, which
//! cannot be renamed. A link on the way that the child could replace has no such remedy, and makes the server unavailable.

use std::path::{Path, PathBuf};

use super::mounts::Access;
use super::plan::Plan;
use super::route::{Presence, Route};
use crate::config::{GatewayFile, ItsFolder, Profile};
use crate::core::error::{Error, Result};
use crate::disk;

impl Plan {
    /// `folders` and `files` are the gateway's.
    pub(super) fn deny(&mut self, profile: &Profile, folders: &[PathBuf], files: &[GatewayFile]) -> Result<()> {
        let mut guarded = Vec::new();
        for path in folders {
            guarded.push(self.hide_folder(Route::to(path)));
        }
        for path in &profile.filesystem.deny_read {
            guarded.extend(self.deny_read(Route::to(path)));
        }
        for path in &profile.filesystem.deny_write {
            guarded.push(self.deny_write(Route::to(path))?);
        }
        for file in files {
            guarded.push(self.hide_file(file)?);
        }
        for path in &profile.gateway_files.client_lists {
            guarded.extend(self.keep_if_present(Route::to(path)));
        }
        guarded.iter().try_for_each(|route| self.hold_in_place(route))
    }

    fn restrict(&mut self, path: &Path, access: Access) {
        self.mounts.0.insert(path.to_owned(), access);
        self.watched.insert(path.to_owned());
        self.vital.insert(path.to_owned());
    }

    /// A folder that is missing is created, so that the child cannot be the one who does.
    fn hide_folder(&mut self, route: Route) -> Route {
        if self.mounts.shows(&route.end) {
            self.restrict(&route.end, Access::Hidden);
            self.to_create.extend((!route.is_present()).then(|| route.end.clone()));
        }
        route
    }

    /// `None` if there is nothing to hide.
    fn deny_read(&mut self, route: Route) -> Option<Route> {
        // An editor may put a file in place of a link.
        let links = route.links.iter().map(|link| link.path.clone());
        self.watched.extend(links.filter(|link| self.mounts.shows(link)));
        if !self.mounts.shows(&route.end) {
            return None;
        }
        if route.presence == Presence::Absent && !self.to_create.contains(&route.end) {
            self.absent.insert(route.end);
            return None;
        }
        self.restrict(&route.end, Access::Hidden);
        Some(route)
    }

    fn deny_write(&mut self, route: Route) -> Result<Route> {
        if self.mounts.access(&route.end) == Access::Write {
            if route.presence == Presence::Absent {
                let error = Error::new(format!(
                    "{} is in `denyWrite` and does not exist, so nothing would stop the server from creating it",
                    route.end.display()
                ));
                return Err(error.help("create it, or take it out of the list"));
            }
            self.restrict(&route.end, Access::Read);
        }
        Ok(route)
    }

    /// Makes a client's list read-only. Some clients rewrite theirs all the time, so that must not cut a call short.
    fn keep_if_present(&mut self, route: Route) -> Option<Route> {
        if self.mounts.access(&route.end) != Access::Write {
            return None;
        }
        if route.presence == Presence::Absent {
            self.absent.insert(route.end);
            return None;
        }
        self.mounts.0.insert(route.end.clone(), Access::Read);
        self.watched.insert(route.end.clone());
        Some(route)
    }

    fn hide_file(&mut self, file: &GatewayFile) -> Result<Route> {
        let route = Route::to(&file.path);
        let folder = disk::parent(&route.end);
        // That `denyRead` covers the file alone is not enough.
        match self.mounts.access(&route.end).max(self.mounts.access(folder)) {
            Access::Hidden => {}
            _ if file.folder != ItsFolder::Stays && folder.is_dir() && self.is_spare(folder) => {
                self.restrict(folder, Access::Hidden);
            }
            Access::Read if route.presence == Presence::Absent && file.folder != ItsFolder::MustBeHidden => {
                self.absent.insert(route.end.clone());
            }
            Access::Read | Access::Write => {
                let error = Error::new(format!(
                    "its sandbox would reach {}, which is {}",
                    file.path.display(),
                    file.role
                ));
                return Err(error.help(file.remedy));
            }
        }
        Ok(route)
    }

    /// Whether the child needs nothing in `folder`.
    fn is_spare(&self, folder: &Path) -> bool {
        let is_shown_inside = |path: &PathBuf| path.starts_with(folder) && self.mounts.shows(path);
        !self.mounts.0.keys().chain(&self.watched).any(is_shown_inside)
    }

    /// Keeps the child from changing where `route` leads.
    fn hold_in_place(&mut self, route: &Route) -> Result<()> {
        if route.presence == Presence::Unknown && self.mounts.shows(disk::parent(&route.end)) {
            let error = Error::new(format!(
                "{} cannot be looked at, and so not hidden",
                route.end.display()
            ));
            return Err(error.help("check the permissions of the folders above it"));
        }
        for link in &route.links {
            if self.mounts.access_around(&link.path) == Access::Write {
                let error = Error::new(format!(
                    "the server could replace the link {}, which leads to what it must not change",
                    link.path.display()
                ));
                return Err(error.help(format!("use {} itself, in place of the link", route.end.display())));
            }
            self.watched.insert(link.path.clone());
        }
        let to_be_created = route.end.ancestors().filter(|_| self.to_create.contains(&route.end));
        let steps: Vec<_> = route.steps.iter().map(PathBuf::as_path).chain(to_be_created).collect();
        for step in steps {
            if self.mounts.access_around(step) == Access::Write && !self.mounts.0.contains_key(step) {
                self.mounts.0.insert(step.to_owned(), Access::Write);
                self.watched.insert(step.to_owned());
                self.to_create.extend((!step.exists()).then(|| step.to_owned()));
            }
        }
        Ok(())
    }
}
