//! The JSON Schema that editors read from the checkout.

use std::fs;
use std::path::Path;

#[test]
fn the_committed_schema_is_the_generated_one() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/rules.schema.json");
    let generated = format!(
        "{:#}\n",
        crate::serve(&[]).client().get("/rules.schema.json").json()
    );
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&file, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == generated,
        "run this test again with UPDATE_SCHEMA=1"
    );
}
