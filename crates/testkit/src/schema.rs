//! The verdict that an editor gives a rules file, by the committed JSON Schema and a YAML parser
//! that is not ours.

use std::sync::LazyLock;

use serde_json::Value;

use crate::process::repository;

/// From the messages for mistakes that a schema cannot find. They take a comparison of values,
/// arithmetic, or zone data.
const BEYOND_A_SCHEMA: [&str; 11] = [
    "duplicate name",
    "same algorithm and period",
    "no path has the param",
    "two wildcards have one name",
    "an override is for one address",
    "unknown plan",
    "needs a whole count",
    "write an IANA name",
    "write a real date",
    "too large",
    "nested more than",
];

static SCHEMA: LazyLock<(boon::Schemas, boon::SchemaIndex)> = LazyLock::new(|| {
    let text = std::fs::read(repository().join("crates/ratewell-server/assets/rules.schema.json"))
        .unwrap();
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler
        .add_resource("urn:rules", serde_json::from_slice(&text).unwrap())
        .unwrap();
    let index = compiler.compile("urn:rules", &mut schemas).unwrap();
    (schemas, index)
});

/// `refusal` is the loader's message, if it found the file invalid.
#[track_caller]
pub fn assert_schema_agrees(content: &[u8], refusal: Option<&str>) {
    if refusal.is_some_and(|said| BEYOND_A_SCHEMA.iter().any(|cause| said.contains(cause))) {
        return;
    }
    // A file that is no YAML never reaches the schema, and one with a domain is Envoy's.
    let Some(file) =
        as_json(content).filter(|file| file.get("domain").or(file.get("descriptors")).is_none())
    else {
        return;
    };
    let verdict = SCHEMA
        .0
        .validate(&file, SCHEMA.1)
        .map_err(|error| format!("{error:#}"));
    assert!(
        verdict.is_ok() == refusal.is_none(),
        "{file}\nthe loader: {refusal:?}\nthe schema: {verdict:?}"
    );
}

fn as_json(content: &[u8]) -> Option<Value> {
    let mut yaml: serde_yaml_ng::Value = serde_yaml_ng::from_slice(content).ok()?;
    yaml.apply_merge().ok()?;
    serde_json::to_value(yaml).ok()
}
