//! Reads config files in the format of envoyproxy/ratelimit.

use foldhash::HashMap;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use ratewell::Mode;
use ratewell::digest::hex_digest;
use ratewell::text::quoted;
use ratewell_rules::check::CheckSource;
use ratewell_rules::yaml::{Fault, Faults, Node, Read, Value, optional, parse as parse_yaml};

use super::fields::Fields;
use super::rate_limit::{RateLimit, Written};
use super::tree::{Descriptor, Domain, Domains, Level};
use crate::config::Source;

const MAX_LIMITS: usize = 100_000;
const MAX_LABEL_BYTES: usize = 100;

const DESCRIPTOR_FIELDS: [&str; 10] = [
    "key",
    "value",
    "rate_limit",
    "descriptors",
    "metadata",
    "shadow_mode",
    "quota_mode",
    "share_threshold",
    "detailed_metric",
    "value_to_metric",
];

/// Where a descriptor is in its tree.
#[derive(Default)]
struct Place {
    /// A digest of the domain, keys and values that lead here. It names stored usage, so it must
    /// never change.
    identity: String,
    /// `DOMAIN.KEY_VALUE.KEY`, for metrics.
    path: String,
    /// The path without its values, which may be credentials. Clients see this one.
    keys: String,
}

impl Place {
    fn below(&self, key: &str, value: &str) -> Self {
        let extend = |start: &str, end: &[&str]| {
            let text = [start, &end.concat()].concat();
            let text = text
                .chars()
                .skip(usize::from(start.is_empty()))
                .take(MAX_LABEL_BYTES);
            text.map(|c| {
                if c.is_ascii_alphanumeric() || "._-*/:".contains(c) {
                    c
                } else {
                    '_'
                }
            })
            .collect()
        };
        Self {
            identity: hex_digest(
                format!("{}{}:{key}{value}", self.identity, key.len()).as_bytes(),
                8,
            ),
            path: extend(
                &self.path,
                &[".", key, if value.is_empty() { "" } else { "_" }, value],
            ),
            keys: extend(&self.keys, &[".", key]),
        }
    }
}

#[derive(Default)]
struct Loader {
    loaded: Domains,
    faults: Faults,
    warnings: Vec<Fault>,
    /// How often each metric label has been given out.
    labels: HashMap<String, usize>,
    sources: usize,
}

impl Domains {
    /// The domains, or an error with a line for each fault of the first bad file.
    pub(crate) fn load(sources: &[Source]) -> Result<Self, ratewell_rules::Error> {
        let mut loader = Loader::default();
        for (path, bytes) in sources {
            let read = parse_yaml(bytes).and_then(|root| loader.domain(&root));
            std::mem::take(&mut loader.faults).finish(read, path, bytes)?;
            loader.loaded.warnings.extend(
                loader
                    .warnings
                    .drain(..)
                    .map(|warning| warning.in_file(path)),
            );
        }
        Ok(loader.loaded)
    }
}

impl Loader {
    fn source(&mut self, path: &str) -> CheckSource {
        let uses = self
            .labels
            .entry(path.into())
            .and_modify(|uses| *uses += 1)
            .or_insert(1);
        let name = if *uses == 1 {
            format!("envoy:{path}")
        } else {
            format!("envoy:{path}~{uses}")
        };
        self.sources += 1;
        CheckSource::new(name, self.sources - 1, None)
    }

    fn domain(&mut self, root: &Node) -> Read<()> {
        let fields = Fields::of(
            root,
            "the file",
            &["domain", "descriptors"],
            &mut self.warnings,
        )?;
        let name = fields.text("domain")?;
        let at = fields.get("domain").unwrap_or(root);
        if name.is_empty() {
            return Err(
                at.fault("domain is missing or empty; write the one that Envoy's filter names")
            );
        }
        if self.loaded.get(name.as_bytes()).is_some() {
            let name = quoted(name);
            return Err(at.fault(format_args!(
                "duplicate domain {name}: an earlier file has it; merge the two"
            )));
        }
        let place = Place {
            keys: String::new(),
            ..Place::default().below(name, "")
        };
        let root = self.level(fields.list("descriptors")?, &place);
        let own_limits = self.source(&format!("{}(own)", place.path));
        self.loaded
            .domains
            .insert(name.into(), Domain { root, own_limits });
        Ok(())
    }

    fn level(&mut self, descriptors: &[Node], place: &Place) -> Level {
        let mut level = Level::default();
        let mut lines = HashMap::default();
        for node in descriptors {
            let read =
                self.descriptor(node, place)
                    .and_then(|(key, value, descriptor)| {
                        match lines.insert((key, value), node.at.line) {
                            Some(line) => Err(node.fault(format_args!(
                                "duplicate descriptor: line {line} has this key and value too; \
                                 merge the two"
                            ))),
                            None => Ok((key, value, descriptor)),
                        }
                    });
            let Some((key, value, descriptor)) = self.faults.keep(read) else {
                continue;
            };
            let values = level.entry(key.into()).or_default();
            match value {
                "" => values.any = Some(descriptor),
                _ if value.contains('*') => values.wildcards.push((value.into(), descriptor)),
                _ => _ = values.exact.insert(value.into(), descriptor),
            }
        }
        level
    }

    fn descriptor<'a>(
        &mut self,
        node: &'a Node,
        parent: &Place,
    ) -> Read<(&'a str, &'a str, Descriptor)> {
        let fields = Fields::of(node, "a descriptor", &DESCRIPTOR_FIELDS, &mut self.warnings)?;
        let key = fields.text("key")?;
        let value = fields.text("value")?;
        if key.is_empty() {
            return Err(node.fault("this descriptor has no key; add one"));
        }
        let is_shared = fields.flag("share_threshold")?;
        if is_shared && !value.contains('*') {
            return Err(node
                .fault("share_threshold needs a value with a * wildcard; add one, or remove it"));
        }
        // These flags are accepted and ignored, since no request may add a series to the metrics.
        fields.flag("detailed_metric")?;
        fields.flag("value_to_metric")?;
        let place = parent.below(key, value);
        let descriptor = Descriptor {
            limit: self.rate_limit(&fields, &place)?,
            counts_by_value: value.is_empty() || value.contains('*') && !is_shared,
            children: self.level(fields.list("descriptors")?, &place),
        };
        Ok((key, value, descriptor))
    }

    /// Adds a descriptor's limit, if it has one, and returns its index in `Domains::limits`.
    fn rate_limit(&mut self, descriptor: &Fields, place: &Place) -> Read<Option<usize>> {
        let is_quota = descriptor.flag("quota_mode")?;
        let mode = match (descriptor.flag("shadow_mode")?, is_quota) {
            (true, _) => Mode::Shadow,
            (false, true) => Mode::AnyOf,
            (false, false) => Mode::Enforced,
        };
        let metadata = optional(descriptor.get("metadata"), structure)?.unwrap_or_default();
        let Some(node) = descriptor.get("rate_limit") else {
            return Ok(None);
        };
        if self.loaded.limits.len() == MAX_LIMITS {
            return Err(node.fault(format_args!("too many limits; the most is {MAX_LIMITS}")));
        }
        let Written {
            limit,
            name,
            replaces,
        } = Written::read(node, &place.identity, &mut self.warnings)?;
        let label = if name.is_empty() {
            place.keys.clone()
        } else {
            name.chars().take(MAX_LABEL_BYTES).collect()
        };
        let source = self.source(&place.path);
        self.loaded.limits.push(RateLimit {
            source,
            limit,
            label,
            name,
            replaces,
            mode,
            is_quota,
            metadata,
        });
        Ok(Some(self.loaded.limits.len() - 1))
    }
}

fn structure(node: &Node) -> Read<Struct> {
    let entry = |(name, value): &(Node, Node)| {
        Ok((
            name.text("a name in metadata")?.to_owned(),
            free_form(value)?,
        ))
    };
    Ok(Struct {
        fields: node
            .entries("metadata")?
            .iter()
            .map(entry)
            .collect::<Read<_>>()?,
    })
}

fn free_form(node: &Node) -> Read<prost_types::Value> {
    let kind = match &node.value {
        Value::Null => Kind::NullValue(0),
        Value::Text { text, quoted } => match (text.parse(), text.parse::<f64>()) {
            (Ok(flag), _) if !quoted => Kind::BoolValue(flag),
            (_, Ok(number)) if !quoted && number.is_finite() => Kind::NumberValue(number),
            _ => Kind::StringValue(text.to_string()),
        },
        Value::List(items) => Kind::ListValue(ListValue {
            values: items.iter().map(free_form).collect::<Read<_>>()?,
        }),
        Value::Map(_) => Kind::StructValue(structure(node)?),
    };
    Ok(kind.into())
}
