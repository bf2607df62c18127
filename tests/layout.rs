//! The shape of the source, as `docs/design.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::project::{files, found};
use crate::support::shipped;

/// A path from the crate's root, such as `ledger`, `store`, `Turn`.
type ItemPath = Vec<String>;

/// The code of each module that is a file, without its comments, strings and unit tests.
struct Source(BTreeMap<ItemPath, String>);

impl Source {
    fn read() -> Self {
        let root = PathBuf::from(shipped("src"));
        let modules = files(&root, "rs").into_iter().map(|file| {
            let name = file.strip_prefix(&root).unwrap().with_extension("");
            let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
            (
                parts.filter(|part| part != "mod" && part != "lib").collect(),
                fs::read_to_string(file).unwrap(),
            )
        });
        Self::new(modules.filter(|(module, _): &(ItemPath, _)| module.first().is_none_or(|room| room != "bin")))
    }

    fn new(modules: impl Iterator<Item = (ItemPath, String)>) -> Self {
        let not_code =
            Regex::new(r##"//.*|'\\?"'|r#"(?s:.*?)"#|"(?s:\\.|[^"\\])*"|#\[cfg\(test\)\]\nmod tests \{(?s:.*)"##)
                .unwrap();
        Self(
            modules
                .map(|(module, text)| (module, not_code.replace_all(&text, " ").into_owned()))
                .collect(),
        )
    }

    /// For each file, the other files whose items it names. A re-export counts as the file that defines the item.
    fn imports(&self) -> BTreeMap<&ItemPath, BTreeSet<&ItemPath>> {
        let statement = Regex::new(r"(pub )?\buse ([^;]+);").unwrap();
        let qualified = Regex::new(r"\b\w+(?:::\w+)+").unwrap();
        let mut re_exports = BTreeMap::new();
        let mut named = BTreeMap::<_, Vec<ItemPath>>::new();
        for (module, code) in &self.0 {
            let mut in_scope: BTreeMap<_, _> = self.children(module).collect();
            for found in statement.captures_iter(code) {
                for path in flatten(&found[2]).iter().filter_map(|path| absolute(module, path)) {
                    let name = path.last().unwrap().clone();
                    if found.get(1).is_some() {
                        re_exports.insert([module.clone(), vec![name.clone()]].concat(), path.clone());
                    } else {
                        named.entry(module).or_default().push(path.clone());
                    }
                    in_scope.insert(name, path);
                }
            }
            for found in qualified.find_iter(&statement.replace_all(code, "")) {
                let path: ItemPath = found.as_str().split("::").map(str::to_owned).collect();
                let through_scope = in_scope.get(&path[0]).map(|start| [start, &path[1..]].concat());
                named
                    .entry(module)
                    .or_default()
                    .extend(through_scope.or_else(|| absolute(module, &path)));
            }
        }
        let files_of = |(module, paths): (_, Vec<ItemPath>)| {
            let files = paths.into_iter().filter_map(|path| self.file_of(path, &re_exports));
            (module, files.filter(|file| *file != module).collect())
        };
        named.into_iter().map(files_of).collect()
    }

    fn children(&self, module: &ItemPath) -> impl Iterator<Item = (String, ItemPath)> {
        self.0.keys().filter_map(move |path| {
            let (name, parent) = path.split_last()?;
            (parent == module).then(|| (name.clone(), path.clone()))
        })
    }

    /// The file that defines the item at `path`. `None` if the path ends at a module.
    fn file_of(&self, path: ItemPath, re_exports: &BTreeMap<ItemPath, ItemPath>) -> Option<&ItemPath> {
        let (module, _) = (0..=path.len())
            .rev()
            .find_map(|length| self.0.get_key_value(&path[..length]))?;
        match re_exports.get(path.get(..=module.len())?) {
            Some(origin) => self.file_of([origin, &path[module.len() + 1..]].concat(), re_exports),
            None => Some(module),
        }
    }

    /// The files that import themselves, by way of others.
    fn circular_files(&self) -> Vec<String> {
        let imports = self.imports();
        let reaches_itself = |start: &&ItemPath| {
            let mut seen = BTreeSet::new();
            let mut next = vec![*start];
            while let Some(file) = next.pop() {
                next.extend(
                    imports
                        .get(file)
                        .into_iter()
                        .flatten()
                        .filter(|imported| seen.insert(**imported)),
                );
            }
            seen.contains(start)
        };
        self.0
            .keys()
            .filter(reaches_itself)
            .map(|module| module.join("/"))
            .collect()
    }
}

/// Each path of a `use` tree.
fn flatten(tree: &str) -> Vec<ItemPath> {
    let mut paths = Vec::new();
    let mut prefixes = Vec::new();
    let mut path = ItemPath::new();
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let words = piece
            .trim_end_matches(['{', ',', '}'])
            .split(" as ")
            .next()
            .unwrap()
            .trim();
        let is_the_prefix_itself = words == "self" && !path.is_empty();
        path.extend(
            words
                .split("::")
                .filter(|word| !word.is_empty() && !is_the_prefix_itself)
                .map(str::to_owned),
        );
        if piece.ends_with('{') {
            prefixes.push(path.clone());
        } else if !words.is_empty() {
            paths.push(path.clone());
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
        path = prefixes.last().cloned().unwrap_or_default();
    }
    paths
}

/// `path`, as it is written in `module`, from the crate's root. `None` if it is not of this crate.
fn absolute(module: &[String], path: &[String]) -> Option<ItemPath> {
    let supers = path.iter().take_while(|part| *part == "super").count();
    match path[0].as_str() {
        "crate" => Some(path[1..].to_vec()),
        "self" => Some([module, &path[1..]].concat()),
        "super" => Some([&module[..module.len() - supers], &path[supers..]].concat()),
        _ => None,
    }
}

#[test]
fn imports_point_down_the_list_in_lib_rs() {
    let rooms = found(r"(?m)^mod (\w+);", Path::new(&shipped("src/lib.rs")));
    let level = |module: &ItemPath| {
        module
            .first()
            .map(|room| rooms.iter().position(|known| known == room).unwrap())
    };
    let source = Source::read();
    let imports = source.imports();
    assert!(imports.len() > 100);
    for (file, imported) in imports {
        let upward = imported.into_iter().find(|other| level(other) < level(file));
        assert_eq!(upward, None, "{file:?}");
    }
    assert_eq!(rooms.last().unwrap(), "core");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(Source::read().circular_files(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_a_parent_a_re_export_and_a_qualified_path() {
    let source = |last: &str| {
        let files = [
            ("a", "pub use self::b::B; use self::c::{self, C}; struct A;"),
            ("a/b", "use super::A; pub struct B;"),
            ("a/c", "use crate::{d, e::E}; pub struct C; fn f() { d::g(); }"),
            ("d", last),
            ("e", "pub struct E;"),
        ];
        let module = |name: &str| name.split('/').map(str::to_owned).collect();
        Source::new(files.into_iter().map(|(name, code)| (module(name), code.to_owned())))
    };
    assert_eq!(
        source("pub fn g() { crate::a::B::new(); }").circular_files(),
        ["a", "a/b", "a/c", "d"]
    );
    assert_eq!(
        source("// crate::a::B\npub fn g() { \"crate::a::B\"; }").circular_files(),
        [""; 0]
    );
}

#[test]
fn the_core_has_no_feature_async_code_network_or_clock() {
    let banned = r"cfg\w*!?\s*\([^)]*feature|\b(async|await|tokio|std::net|std::time|Instant|SystemTime)\b|::now\w*\(";
    let banned = Regex::new(banned).unwrap();
    let source = Source::read();
    let core: Vec<_> = source
        .0
        .iter()
        .filter(|(module, _)| module.first().is_some_and(|room| room == "core"))
        .collect();
    assert!(core.len() > 20);
    for (module, code) in core {
        assert_eq!(banned.find(code).map(|found| found.as_str()), None, "{module:?}");
    }
}

#[test]
fn the_verifier_is_built_from_the_core_alone_with_nothing_allowed_to_be_dead() {
    let lib = PathBuf::from(shipped("src/lib.rs"));
    let mut rooms = found(r"(?m)^mod (\w+);", &lib);
    let of_the_gateway = found(r#"(?m)^#\[cfg\(feature = "gateway"\)\]\nmod (\w+);"#, &lib);
    rooms.retain(|room| !of_the_gateway.contains(room));
    assert_eq!(rooms, ["core"]);
    for file in files(shipped("src"), "rs") {
        assert_eq!(found(r"(#!\[.*dead_code)", &file), [""; 0], "{}", file.display());
    }
}

#[test]
fn the_design_gives_the_size_of_the_core_and_a_place_in_the_reading_order_to_each_of_its_files() {
    let design = PathBuf::from(shipped("docs/design.md"));
    let linked = found(r"\]\(\.\./(src/core/[^)]+)\)", &design);
    let mut lines = 0;
    for file in files(shipped("src/core"), "rs") {
        let text = fs::read_to_string(&file).unwrap();
        lines += text.lines().take_while(|line| *line != "#[cfg(test)]").count();
        let is_linked = linked.iter().any(|link| file.ends_with(link));
        assert!(is_linked || file.ends_with("mod.rs"), "{}", file.display());
    }
    let stated: usize = found(r"about ([\d,]+) lines", &design)[0]
        .replace(',', "")
        .parse()
        .unwrap();
    assert!(stated.abs_diff(lines) <= lines / 20, "the core has {lines} lines");
}
