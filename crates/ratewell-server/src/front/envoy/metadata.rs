//! The `metadata` of the descriptors that passed, merged as envoyproxy/ratelimit merges it.

use prost_types::Struct;
use prost_types::value::Kind;

/// Merges the maps under one field, `metadata`. Returns `None` if they are all empty.
pub(super) fn merged<'a>(all: impl Iterator<Item = &'a Struct>) -> Option<Struct> {
    let mut merged = Struct::default();
    all.for_each(|next| merge(&mut merged, next));
    (!merged.fields.is_empty()).then(|| Struct {
        fields: [("metadata".into(), Kind::StructValue(merged).into())].into(),
    })
}

/// Maps with the same name are merged recursively. In any other conflict, the first value stays.
fn merge(into: &mut Struct, from: &Struct) {
    for (name, value) in &from.fields {
        match (
            into.fields.get_mut(name).map(|own| &mut own.kind),
            &value.kind,
        ) {
            (Some(Some(Kind::StructValue(own))), Some(Kind::StructValue(other))) => {
                merge(own, other)
            }
            (Some(_), _) => {}
            (None, _) => _ = into.fields.insert(name.clone(), value.clone()),
        }
    }
}
