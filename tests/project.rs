//! What the source and the docs say of themselves.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::shipped;

pub fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| {
        let is_installed = path.ends_with("node_modules") || path.file_name().unwrap().as_encoded_bytes()[0] == b'.';
        if path.is_dir() && !is_installed {
            files(path, extension)
        } else {
            vec![path]
        }
    });
    found
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// The first group of each match of `pattern` in the file.
pub fn found(pattern: &str, path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    Regex::new(pattern)
        .unwrap()
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .collect()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let top = ["README.md", "SECURITY.md", "CHANGELOG.md"].map(|name| PathBuf::from(shipped(name)));
    for page in files(shipped("docs"), "md").into_iter().chain(top) {
        for link in found(r"\]\(([^):]+)\)", &page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let slug = |heading: &String| {
                heading
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['`', ',', ':', '.'], "")
            };
            let has_anchor = || {
                found(r"(?m)^#+ (.*)", &target)
                    .iter()
                    .any(|heading| slug(heading) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn every_test_that_the_table_of_attacks_names_exists() {
    let tests: Vec<_> = [files(shipped("tests"), "rs"), files(shipped("tests/interop"), "py")]
        .concat()
        .iter()
        .flat_map(|path| found(r"(?:#\[test\]\s*fn|\ndef) (\w+)", path))
        .collect();
    let named = found(r"`([a-z0-9]+(?:_[a-z0-9]+){3,})`", Path::new(&shipped("SECURITY.md")));
    assert!(named.len() > 20);
    for name in named {
        assert!(tests.iter().any(|test| test.starts_with(&name)), "{name}");
    }
}

#[test]
fn the_readme_has_the_name_by_which_the_mcp_registry_checks_the_package() {
    let named = found(r"(?m)^mcp-name: (\S+)$", Path::new(&shipped("README.md")));
    assert_eq!(
        named,
        found(r#"(?m)^  "name": "(.+)""#, Path::new(&shipped("server.json")))
    );
    assert_eq!(named.len(), 1);
}

/// `cargo install --git` would ask which package is meant. It does not look in hidden folders.
#[test]
fn there_is_only_one_package_to_install() {
    for folder in ["benches", "docs", "fixtures", "packaging", "policies", "src", "tests"] {
        let manifests = files(shipped(folder), "toml");
        assert_eq!(manifests.iter().find(|path| path.ends_with("Cargo.toml")), None);
    }
}
