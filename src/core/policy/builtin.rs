//! The files that are in force without being in the reviewer's folder.

use std::collections::BTreeMap;

use crate::core::digest::Digest;

pub const PREFIX: &str = "builtin/";

pub const SCHEMA: (&str, &str) = (
    "builtin/schema.cedarschema",
    include_str!("../../../policies/builtin/schema.cedarschema"),
);
pub const GUARDS: (&str, &str) = (
    "builtin/guards.cedar",
    include_str!("../../../policies/builtin/guards.cedar"),
);
/// In force when the folder declares no arguments.
pub const NO_ARGS: (&str, &str) = (
    "builtin/args.cedarschema",
    include_str!("../../../policies/builtin/args.cedarschema"),
);
/// In force when there is no folder.
pub const DEFAULT: (&str, &str) = (
    "builtin/default.cedar",
    include_str!("../../../policies/builtin/default.cedar"),
);

/// The SHA-256 of each version that a release has shipped. Old bundles are checked against it, so add and never remove.
const RELEASED: &[(&str, &str)] = &[
    (
        SCHEMA.0,
        "37ed90a8d1bc67bf6ca3af84d59578ec77d3d82488f658e67e05e3e2b44c6728",
    ),
    // The schema of a folder that asks a person.
    (
        SCHEMA.0,
        "66ab961580059acaea6008a66d99d465581b7c9ab25cfef4efdd06006d26842b",
    ),
    // The schema of a folder with tallies, or with the richer arguments.
    (
        SCHEMA.0,
        "45629fc6b51fdf6ed75518584b3ed4048fa28534c84d818965aa6b28ef1c0571",
    ),
    // The schema of a folder that reads `context.sandbox`.
    (
        SCHEMA.0,
        "c93ebfb7276497005cca5e66ee222ec0222310626b3adac530fa447da6a7ab31",
    ),
    (
        GUARDS.0,
        "ec76c7c6b0f760d9d7589815625e1e8cc1b9108bffaea076f22a8e07c688a545",
    ),
    (
        NO_ARGS.0,
        "e585619e38de3913009cadf95c2a06f0e4466b85dd0de3f8111b1393661b60ae",
    ),
];

/// Whether the built-in files among `sources` are those that a release puts beside a policy folder, and no others.
pub fn are_released(sources: &BTreeMap<String, String>) -> bool {
    let mut builtin = sources.iter().filter(|(name, _)| name.starts_with(PREFIX));
    [SCHEMA.0, GUARDS.0].iter().all(|name| sources.contains_key(*name))
        && builtin.all(|(name, text)| RELEASED.contains(&(name, Digest::of(&[text]).as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_files_are_listed_as_released() {
        let sources = |files: &[(&str, &str)]| {
            files
                .iter()
                .map(|(name, text)| (name.to_string(), text.to_string()))
                .collect()
        };
        assert!(
            are_released(&sources(&[SCHEMA, GUARDS, NO_ARGS])),
            "add the new digest to RELEASED"
        );
        for later in [
            include_str!("../../../policies/builtin/schema-with-consent.cedarschema"),
            include_str!("../../../policies/builtin/schema-extended.cedarschema"),
            include_str!("../../../policies/builtin/schema-with-sandbox.cedarschema"),
        ] {
            assert!(are_released(&sources(&[(SCHEMA.0, later), GUARDS])));
        }
        assert!(!are_released(&sources(&[SCHEMA, NO_ARGS])));
        assert!(!are_released(&sources(&[SCHEMA, GUARDS, DEFAULT])));
    }
}
