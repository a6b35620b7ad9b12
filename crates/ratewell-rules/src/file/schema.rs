//! The JSON Schema of a rules file, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::spec::FileSpec;

/// Generated from the types that the loader reads.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(refuse_empty_fields))
        .with_transform(RecursiveTransform(take_numbers_as_text));
    settings
        .into_generator()
        .into_root_schema_for::<FileSpec>()
        .to_value()
}

/// schemars lets every optional field be null, but the loader refuses one that is written and left
/// empty. The shapes that do take it say `"const": null`.
fn refuse_empty_fields(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    let Some(Value::Array(choices)) = schema.get("anyOf").cloned() else {
        return;
    };
    if let [Value::Object(present), absent] = choices.as_slice()
        && *absent == json!({"type": "null"})
    {
        schema.remove("anyOf");
        schema.ensure_object().extend(present.clone());
    }
}

/// The loader reads `1_000` and `"5"` as numbers, where YAML sees text.
fn take_numbers_as_text(schema: &mut Schema) {
    if schema
        .get("type")
        .is_some_and(|name| *name == "integer" || *name == json!(["integer"]))
    {
        schema.insert("type".into(), json!(["integer", "string"]));
        schema.insert("pattern".into(), r"^[0-9][0-9_]*(\.0)?$".into());
    }
}
