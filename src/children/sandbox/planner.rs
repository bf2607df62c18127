//! Working out a plan from a profile and the disk as it is now. Nothing here changes the disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::mounts::Access;
use super::parts::with_their_parts;
use super::plan::{OWN_FOLDER, Plan};
use super::program::{Finder, SYSTEM};
use super::route::{Route, is_within, real_paths};
use crate::children::process::locate;
use crate::config::{Local, Profile};
use crate::core::error::{Error, Result};
use crate::core::files;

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

pub fn plan(local: &Local, profile: &Profile) -> Result<Plan> {
    let rules = &profile.filesystem;
    let (gateway_folders, gateway_files) = with_their_parts(&profile.gateway_files);
    let mut planner = Planner {
        plan: Plan::default(),
        gateway_folders: real_paths(&gateway_folders),
        allow_write: real_paths(&rules.allow_write),
        deny_read: real_paths(&rules.deny_read),
        deny_write: real_paths(&rules.deny_write),
        writable: real_paths(&profile.gateway_files.writable),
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
    plan.deny(profile, &gateway_folders, &gateway_files)?;
    Ok(plan.finish())
}

/// The system's files, and no others.
pub fn plan_of_the_system() -> Plan {
    let mut plan = Plan::default();
    for route in system() {
        plan.show(&route, Access::Read);
    }
    plan.mounts.simplify(&[]);
    plan.finish()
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

    fn is_hidden(&self, path: &Path) -> bool {
        is_within(path, &self.gateway_folders) || is_within(path, &self.deny_read)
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
        if self.is_hidden(&route.end) {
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
            if route.is_present() && !self.is_hidden(&route.end) && check_is_ordinary(&route.end).is_ok() {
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
