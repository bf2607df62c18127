//! Finding the policies that can matter to a request, without looking at the others.
//!
//! Most policies name the principals or the resources that they are about. Each is filed under those names, and a
//! request looks up only its own. Cedar still evaluates whatever is found, so the index may give too much, never too little.

use std::collections::HashMap;

use super::entities::{Principal, Target};
use super::requirements::{ANY, Requirements, key};

/// What is asked for. A tool's name may be left open.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Tool { server: &'a str, name: Option<&'a str> },
    Method(&'a str),
}

impl<'a> Resource<'a> {
    pub fn of(target: &'a Target) -> Self {
        match target {
            Target::Call { tool, .. } => Self::Tool {
                server: &tool.server,
                name: Some(&tool.name),
            },
            Target::Run(method) => Self::Method(&method.name),
        }
    }
}

/// Items by principal, then by resource, then by the tool's name. [`ANY`] stands for no requirement.
#[derive(Debug)]
pub struct Index<T> {
    items: Vec<T>,
    places: HashMap<String, HashMap<String, HashMap<String, Vec<usize>>>>,
}

impl<T> Index<T> {
    pub fn new(filed: impl Iterator<Item = (Requirements, T)>) -> Self {
        let mut index = Self {
            items: Vec::new(),
            places: HashMap::new(),
        };
        for (requirements, item) in filed {
            let [principals, resources, names] = requirements.keys();
            for principal in &principals {
                for resource in &resources {
                    let by_name = index
                        .places
                        .entry(principal.clone())
                        .or_default()
                        .entry(resource.clone())
                        .or_default();
                    for name in &names {
                        by_name.entry(name.clone()).or_default().push(index.items.len());
                    }
                }
            }
            index.items.push(item);
        }
        index
    }

    /// The items whose requirements a request of `principal` for `resource` may meet.
    pub fn find(&self, principal: &Principal, resource: Resource<'_>) -> Vec<&T> {
        let groups = principal.groups.iter().map(|group| key("Group", group));
        let principals = [ANY.to_owned(), key("User", &principal.name)].into_iter().chain(groups);
        let (resources, name) = match resource {
            Resource::Tool { server, name } => (
                vec![
                    key("Server", server),
                    key("Tool", &format!("{server}/{}", name.unwrap_or_default())),
                ],
                name,
            ),
            Resource::Method(method) => (vec![key("Method", method)], Some(ANY)),
        };
        let mut found = Vec::new();
        for by_resource in principals.filter_map(|principal| self.places.get(&principal)) {
            for by_name in resources
                .iter()
                .map(String::as_str)
                .chain([ANY])
                .filter_map(|key| by_resource.get(key))
            {
                match name {
                    Some(name) => found.extend([name, ANY].iter().filter_map(|name| by_name.get(*name)).flatten()),
                    None => found.extend(by_name.values().flatten()),
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found
            .into_iter()
            .filter_map(|place: &usize| self.items.get(*place))
            .collect()
    }
}
