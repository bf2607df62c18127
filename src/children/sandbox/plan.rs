//! Which files a sandboxed child sees, worked out from its profile and the disk as it is now. Nothing here changes the disk.
//!
//! A mount hides a folder, and not a name. So each folder above it that the child could rename becomes a mount point, which
//! cannot be renamed. A link on the way that the child could replace has no such remedy, and makes the server unavailable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use super::parts::with_their_parts;
use super::program::{Finder, SYSTEM};
use super::route::{Presence, Route, is_within, real_paths};
use crate::children::process::locate;
use crate::config::{GatewayFile, ItsFolder, Local, Profile};
use crate::core::error::{Error, Result};
use crate::{core::files, disk};

/// Where the sandbox has its own program and the private folders.
pub const OWN_FOLDER: &str = "/metamcp-sandbox";

#[derive(Default)]
pub struct Plan {
    pub mounts: Mounts,
    /// The links that lead to those, and that no mount holds.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The folders among the mounts that must be created first.
    pub to_create: BTreeSet<PathBuf>,
    /// The plan holds only while each of these stays the same file, and while none of `absent` appears.
    pub watched: BTreeSet<PathBuf>,
    pub absent: BTreeSet<PathBuf>,
    /// Those of `watched` whose change would show the child what it is denied.
    pub vital: BTreeSet<PathBuf>,
    /// The allowed paths that stay hidden all the same.
    pub overruled: Vec<PathBuf>,
}

/// The real paths that bear on every step of a plan.
struct Planner {
    plan: Plan,
    gateway_folders: Vec<PathBuf>,
    allow_write: Vec<PathBuf>,
    deny_read: Vec<PathBuf>,
    deny_write: Vec<PathBuf>,
    /// What any sandboxed server may write.
    writable: Vec<PathBuf>,
}

impl Plan {
    pub fn new(local: &Local, profile: &Profile) -> Result<Self> {
        let rules = &profile.filesystem;
        let gateway = &profile.gateway_files;
        let (gateway_folders, gateway_files) = with_their_parts(gateway);
        let mut planner = Planner {
            plan: Self::default(),
            gateway_folders: real_paths(&gateway_folders),
            allow_write: real_paths(&rules.allow_write),
            deny_read: real_paths(&rules.deny_read),
            deny_write: real_paths(&rules.deny_write),
            writable: real_paths(&gateway.writable),
        };

        planner.show_program(local);
        planner.allow(&local.cwd)?;
        for path in rules.allow_read.iter().chain(&rules.allow_write) {
            if !planner.allow(path)? {
                planner.plan.overruled.push(path.clone());
            }
        }
        let mut plan = planner.plan;
        // The server's own program will be all that is shown in a denied folder.
        plan.mounts.simplify(&planner.deny_read);

        let mut guarded = Vec::new();
        for path in &gateway_folders {
            guarded.push(plan.hide_folder(Route::to(path)));
        }
        for path in &rules.deny_read {
            guarded.extend(plan.deny_read(Route::to(path)));
        }
        for path in &rules.deny_write {
            guarded.push(plan.deny_write(Route::to(path))?);
        }
        for file in &gateway_files {
            guarded.push(plan.hide_file(file)?);
        }
        for path in &gateway.client_lists {
            guarded.extend(plan.keep_if_present(Route::to(path)));
        }
        for route in &guarded {
            plan.hold_in_place(route)?;
        }
        plan.links.retain(|link, _| !plan.mounts.shows(link));
        Ok(plan)
    }

    /// The system's files, and no others.
    pub fn of_the_system() -> Self {
        let mut plan = Self::default();
        for route in system() {
            plan.show(&route, Access::Read);
        }
        plan.mounts.simplify(&[]);
        plan.links.retain(|link, _| !plan.mounts.shows(link));
        plan
    }

    /// What the child may do with `path`, wherever that leads.
    pub fn access(&self, path: &Path) -> Access {
        self.mounts.access(&Route::to(path).end)
    }

    fn show(&mut self, route: &Route, access: Access) {
        self.mounts.0.insert(route.end.clone(), access);
        let links = route.links.iter().map(|link| (link.path.clone(), link.target.clone()));
        self.links.extend(links);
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

impl Planner {
    fn show(&mut self, route: &Route) {
        let is_writable = is_within(&route.end, &self.allow_write)
            && !is_within(&route.end, &self.deny_write)
            && !is_within(&route.end, &self.deny_read);
        let access = if is_writable { Access::Write } else { Access::Read };
        self.plan.show(route, access);
    }

    /// These are shown even within a folder of `denyRead`. A program that is not found is reported by its start.
    fn show_program(&mut self, local: &Local) {
        let mut finder = Finder {
            local,
            writable: &self.writable,
            found: system().collect(),
            seen: BTreeSet::new(),
        };
        let program = locate(local).ok();
        program.iter().for_each(|program| finder.add_server(program));
        for route in finder.found {
            if !is_within(&route.end, &self.gateway_folders) && check_is_ordinary(&route.end).is_ok() {
                self.show(&route);
            }
        }
    }

    /// False if `path` stays hidden.
    fn allow(&mut self, path: &Path) -> Result<bool> {
        let route = Route::to(path);
        if let Some(link) = route.link_within(&self.writable) {
            let error = Error::new(format!(
                "{} leads through the link {}, which a sandboxed server may have made",
                path.display(),
                link.display()
            ));
            return Err(error.help(format!("if {} is meant, name that", route.end.display())));
        }
        if is_within(&route.end, &self.gateway_folders) || is_within(&route.end, &self.deny_read) {
            return Ok(false);
        }
        if route.end.parent().is_none() {
            return self.allow_everything().map(|()| true);
        }
        check_is_ordinary(&route.end)?;
        if !route.is_present() {
            if !self.allow_write.contains(&route.end) {
                self.plan.absent.insert(route.end);
                return Ok(true);
            }
            if route.end.extension().is_some() {
                let error = Error::new(format!("{} is in `allowWrite` and does not exist", path.display()));
                return Err(error.help("create it, or allow its folder"));
            }
            self.plan.to_create.insert(route.end.clone());
        }
        self.show(&route);
        self.plan.watched.insert(route.end);
        Ok(true)
    }

    /// The root of the sandbox is its own, so `/` stands for each thing in it.
    fn allow_everything(&mut self) -> Result<()> {
        for (_, path) in files::list(Path::new("/"))? {
            let route = Route::to(&path);
            let is_hidden = is_within(&route.end, &self.gateway_folders) || is_within(&route.end, &self.deny_read);
            if route.is_present() && !is_hidden && check_is_ordinary(&route.end).is_ok() {
                self.show(&route);
            }
        }
        Ok(())
    }
}

fn system() -> impl Iterator<Item = Route> {
    let routes = SYSTEM.into_iter().map(|path| Route::to(Path::new(path)));
    routes.filter(Route::is_present)
}

/// The machine's processes, devices and kernel settings are never shown.
fn check_is_ordinary(path: &Path) -> Result<()> {
    let is_special = ["/proc", "/sys", "/dev", OWN_FOLDER]
        .iter()
        .any(|it| path.starts_with(it));
    if path.parent().is_none() || is_special && !path.starts_with("/dev/shm") {
        return Err(Error::new(format!("a sandbox cannot show {}", path.display())).help("take it out of the profile"));
    }
    Ok(())
}
