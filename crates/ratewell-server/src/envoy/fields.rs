//! The fields of one map in Envoy's config, read as leniently as envoyproxy/ratelimit reads them.

use ratewell_rules::file::{NO_VARIABLES, has_variable};
use ratewell_rules::yaml::{Fault, Flag, Node, Read, optional, unknown_field};
use serde::de::DeserializeOwned;

/// envoyproxy/ratelimit accepts any of these fields in any map, and ignores a misplaced one.
const UPSTREAM_FIELDS: [&str; 16] = [
    "domain",
    "descriptors",
    "key",
    "value",
    "rate_limit",
    "unit",
    "requests_per_unit",
    "unlimited",
    "name",
    "replaces",
    "shadow_mode",
    "quota_mode",
    "share_threshold",
    "metadata",
    "detailed_metric",
    "value_to_metric",
];

pub(super) struct Fields<'a>(&'a Node);

impl<'a> Fields<'a> {
    /// `what` is what messages call the map.
    pub(super) fn of(
        node: &'a Node,
        what: &str,
        known: &[&str],
        warnings: &mut Vec<Fault>,
    ) -> Read<Self> {
        for (key, value) in node.entries(what)? {
            let name = key.text("a field's name")?;
            if value.text(name).is_ok_and(has_variable) {
                warnings.push(value.fault(NO_VARIABLES));
            }
            if known.contains(&name) {
                continue;
            }
            if !UPSTREAM_FIELDS.contains(&name) {
                return Err(key.fault(unknown_field(name, known)));
            }
            warnings.push(key.fault(format_args!(
                "{name} means nothing in {what}, and is ignored; check its indentation"
            )));
        }
        Ok(Self(node))
    }

    /// A null counts as absent.
    pub(super) fn get(&self, name: &str) -> Option<&'a Node> {
        self.0.field(name).filter(|value| !value.is_null())
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Read<Option<T>> {
        optional(self.get(name), |value| value.read(name))
    }

    /// Reads a text field. An absent field is empty.
    pub(super) fn text(&self, name: &str) -> Read<&'a str> {
        Ok(optional(self.get(name), |value| value.text(name))?.unwrap_or_default())
    }

    /// Reads a list field. An absent field is empty.
    pub(super) fn list(&self, name: &str) -> Read<&'a [Node]> {
        Ok(optional(self.get(name), |value| value.list(name))?.unwrap_or_default())
    }

    /// Reads a boolean field. An absent field is false.
    pub(super) fn flag(&self, name: &str) -> Read<bool> {
        Ok(self.read(name)?.is_some_and(|Flag(is_set)| is_set))
    }
}
