//! A path to this program that will still lead to it when a client starts it, months from now.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::config::clients::{self, GATEWAY};
use crate::core::error::{Error, Result};
use crate::disk;

pub struct Program {
    pub path: PathBuf,
    /// Where it is now, if it must first be copied to `path`.
    cached: Option<PathBuf>,
}

impl Program {
    pub fn find() -> Result<Self> {
        let real = std::env::current_exe().map_err(|cause| Error::new(format!("cannot find this program: {cause}")))?;
        if is_in_a_runners_cache(&fs::canonicalize(&real).unwrap_or_else(|_| real.clone())) {
            let folders = etcetera::choose_base_strategy().map_err(|cause| {
                Error::new(format!("there is nowhere to keep this program: {cause}")).help("set HOME")
            })?;
            let name = format!("{GATEWAY}{}", std::env::consts::EXE_SUFFIX);
            return Ok(Self {
                path: folders.data_dir().join(GATEWAY).join("bin").join(name),
                cached: Some(real),
            });
        }
        // A link on PATH is better than the real path, which a package manager's upgrade changes.
        let link = which::which(GATEWAY)
            .ok()
            .filter(|link| link.is_absolute() && clients::same_file(link, &real));
        Ok(Self {
            path: link.unwrap_or(real),
            cached: None,
        })
    }

    /// Whether `folder` may be on PATH only because a package runner has put it there for this run.
    pub fn is_lent_by_a_runner(&self, folder: &Path) -> bool {
        self.cached.is_some() && (is_in_a_runners_cache(folder) || folder.iter().any(|name| name == "node_modules"))
    }

    /// What its user must know if the clients get a copy.
    pub fn note(&self) -> Option<String> {
        self.cached.as_ref()?;
        Some(format!(
            "this program is in a package runner's cache, which does not last, so --yes copies it to {} for the clients; \
             to upgrade that copy, run `init --yes` with the newer version",
            self.path.display()
        ))
    }

    /// Whether the clients need a copy, and that is missing or of another version.
    pub fn must_be_copied(&self) -> bool {
        let is_copied = |cached| fs::read(&self.path).is_ok_and(|copy| fs::read(cached).is_ok_and(|it| it == copy));
        self.cached.as_ref().is_some_and(|cached| !is_copied(cached))
    }

    pub fn copy(&self) -> Result<()> {
        let Some(cached) = &self.cached else { return Ok(()) };
        let failed = |cause| Error::io("write", &self.path, &cause);
        disk::replace_with(&self.path, |copy| {
            let mut program = File::open(cached).map_err(|cause| Error::io("read", cached, &cause))?;
            io::copy(&mut program, copy).map_err(failed)?;
            #[cfg(unix)]
            copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .map_err(failed)?;
            Ok(())
        })
    }
}

/// Whether `program` was put there by `npx`, `pnpm dlx`, `bunx`, `uvx` or `pipx run`, which may delete it at any time.
fn is_in_a_runners_cache(program: &Path) -> bool {
    let names = || program.iter().filter_map(|name| name.to_str());
    let mut above_the_packages = names().take_while(|name| *name != "node_modules");
    let is_of_node = names().any(|name| name == "node_modules")
        && above_the_packages.any(|name| name == "_npx" || name == "dlx" || name.contains("bunx-"));
    // Python's runners make an environment inside a folder that is tagged as a cache. An environment may have that tag itself.
    let is_of_python = program
        .ancestors()
        .skip_while(|folder| !folder.join("pyvenv.cfg").exists())
        .skip(1)
        .any(|folder| folder.join("CACHEDIR.TAG").exists());
    is_of_node || is_of_python
}
