//! Where `npx` and `uvx` download from. In a sandbox they need that allowed, and do not see the user's settings.

use std::path::Path;

use etcetera::BaseStrategy;
use toml_edit::Item;

use crate::config::clients::parse_toml;
use crate::core::files;

#[derive(Clone, Copy)]
pub enum Launcher {
    Npx,
    Uvx,
}

impl Launcher {
    pub const ALL: [Self; 2] = [Self::Npx, Self::Uvx];

    pub fn of(command: &str) -> Option<Self> {
        match Path::new(command).file_name()?.to_str()? {
            "npx" => Some(Self::Npx),
            "uvx" => Some(Self::Uvx),
            _ => None,
        }
    }

    pub fn public_domains(self) -> &'static [&'static str] {
        match self {
            Self::Npx => &["registry.npmjs.org:443"],
            Self::Uvx => &["pypi.org:443", "files.pythonhosted.org:443"],
        }
    }

    /// The variables that name another registry.
    pub fn variables(self) -> [&'static str; 2] {
        match self {
            Self::Npx => ["NPM_CONFIG_REGISTRY", "npm_config_registry"],
            Self::Uvx => ["UV_DEFAULT_INDEX", "UV_INDEX_URL"],
        }
    }

    /// The registry that its settings files name, for work in `project`.
    pub fn registry_in_files(self, project: &Path) -> Option<String> {
        let user = etcetera::choose_base_strategy().ok()?;
        let read = |path: &Path| files::read_text(path).ok();
        match self {
            Self::Npx => [project, user.home_dir()]
                .into_iter()
                .find_map(|folder| npm_registry(&read(&folder.join(".npmrc"))?)),
            // `uvx` passes over a project's settings.
            Self::Uvx => [&user.config_dir(), Path::new("/etc")]
                .into_iter()
                .find_map(|folder| uv_index(&read(&folder.join("uv/uv.toml"))?)),
        }
    }
}

fn npm_registry(npmrc: &str) -> Option<String> {
    let settings = npmrc.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.rev().find(|(key, _)| key.trim() == "registry")?;
    Some(value.split_whitespace().next()?.trim_matches(['"', '\'']).to_owned())
}

fn uv_index(uv_toml: &str) -> Option<String> {
    let settings = parse_toml(uv_toml).ok()?;
    let mut indexes = (0..).map_while(|number| settings.get("index")?.get(number));
    let default = indexes.find(|index| index.get("default").and_then(Item::as_bool) == Some(true));
    let url = default.map_or(settings.get("index-url"), |index| index.get("url"))?;
    url.as_str().map(str::to_owned)
}
