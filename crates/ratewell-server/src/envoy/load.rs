//! Reads config files in the format of envoyproxy/ratelimit.

use foldhash::HashMap;
use prost_types::value::Kind;
use prost_types::{ListValue, Struct};

use super::rate_limit::Written;
use super::{Descriptor, Domain, Domains, Level, RateLimit};
use crate::config::Source;
use crate::engine::{Mode, Origin, hex_digest};
use crate::text::quoted;
use crate::yaml::{self, Fault, Faults, Node, Read, Value, optional};

const MAX_LIMITS: usize = 100_000;
const MAX_LABEL_BYTES: usize = 100;

/// That service takes any of these anywhere, and ignores one that is out of its place.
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

/// The values of a map's fields, in the order of `names`. A null counts as absent.
pub(super) fn fields<'a, const N: usize>(
    node: &'a Node,
    what: &str,
    names: &[&str; N],
    warnings: &mut Vec<Fault>,
) -> Read<[Option<&'a Node>; N]> {
    let mut values = [None; N];
    for (key, value) in node.entries(what)? {
        let name = key.text("a field's name")?;
        match names.iter().position(|known| *known == name) {
            Some(index) => values[index] = Some(value).filter(|value| !value.is_null()),
            None if UPSTREAM_FIELDS.contains(&name) => {
                warnings.push(
                    key.fault(format_args!("{name} means nothing in {what}, and is ignored; check its indentation")),
                );
            }
            None => return Err(key.fault(yaml::unknown_field(name, names))),
        }
    }
    Ok(values)
}

/// Where a descriptor is in its tree.
#[derive(Default)]
struct Place {
    /// A digest of the domain, keys and values that lead here. It names stored usage, so it must never change.
    identity: String,
    /// `DOMAIN.KEY_VALUE.KEY`, for metrics.
    path: String,
    /// The keys alone, for clients, since a value may be a credential.
    keys: String,
}

impl Place {
    fn below(&self, key: &str, value: &str) -> Self {
        let extend = |start: &str, end: &[&str]| {
            let text = [start, &end.concat()].concat();
            let text = text.chars().skip(usize::from(start.is_empty())).take(MAX_LABEL_BYTES);
            text.map(|c| if c.is_ascii_alphanumeric() || "._-*/:".contains(c) { c } else { '_' }).collect()
        };
        Self {
            identity: hex_digest(format!("{}{}:{key}{value}", self.identity, key.len()).as_bytes(), 8),
            path: extend(&self.path, &[".", key, if value.is_empty() { "" } else { "_" }, value]),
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
}

impl Domains {
    /// The domains with their warnings, or an error with a line for each fault of the first bad file.
    pub(crate) fn load(sources: &[Source]) -> anyhow::Result<(Self, Vec<String>)> {
        let (mut loader, mut warnings) = (Loader::default(), Vec::new());
        for (path, bytes) in sources {
            let read = yaml::parse(bytes).and_then(|root| loader.domain(&root));
            let read = loader.faults.keep(read);
            std::mem::take(&mut loader.faults).or(read, path)?;
            warnings.extend(loader.warnings.drain(..).map(|warning| warning.in_file(path)));
        }
        Ok((loader.loaded, warnings))
    }
}

impl Loader {
    fn origin(&mut self, path: &str) -> Origin {
        let uses = self.labels.entry(path.into()).and_modify(|uses| *uses += 1).or_insert(1);
        Origin::new(&if *uses == 1 { format!("envoy:{path}") } else { format!("envoy:{path}~{uses}") }, None)
    }

    fn domain(&mut self, root: &Node) -> Read<()> {
        let [domain, descriptors] = fields(root, "the file", &["domain", "descriptors"], &mut self.warnings)?;
        let name = optional(domain, |it| it.text("domain"))?.unwrap_or_default();
        if name.is_empty() {
            return Err(domain
                .unwrap_or(root)
                .fault("domain is missing or empty; write the one that Envoy's filter names"));
        }
        if self.loaded.get(name.as_bytes()).is_some() {
            return Err(domain
                .unwrap_or(root)
                .fault(format_args!("duplicate domain {}: an earlier file has it; merge the two", quoted(name))));
        }
        let place = Place { keys: String::new(), ..Place::default().below(name, "") };
        let domain =
            Domain { root: self.level(descriptors, &place)?, own_limits: self.origin(&format!("{}(own)", place.path)) };
        self.loaded.domains.insert(name.into(), domain);
        Ok(())
    }

    fn level(&mut self, descriptors: Option<&Node>, place: &Place) -> Read<Level> {
        let (mut level, mut lines) = (Level::default(), HashMap::default());
        for node in optional(descriptors, |it| it.list("descriptors"))?.unwrap_or_default() {
            let read = self.descriptor(node, place).and_then(|(key, value, descriptor)| {
                match lines.insert((key, value), node.at.line) {
                    Some(line) => Err(node.fault(format_args!(
                        "duplicate descriptor: line {line} has this key and value too; merge the two"
                    ))),
                    None => Ok((key, value, descriptor)),
                }
            });
            let Some((key, value, descriptor)) = self.faults.keep(read) else { continue };
            let values = level.entry(key.into()).or_default();
            match value {
                "" => values.any = Some(descriptor),
                _ if value.contains('*') => values.wildcards.push((value.into(), descriptor)),
                _ => _ = values.exact.insert(value.into(), descriptor),
            }
        }
        Ok(level)
    }

    fn descriptor<'a>(&mut self, node: &'a Node, parent: &Place) -> Read<(&'a str, &'a str, Descriptor)> {
        let names = [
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
        let [key, value, rate_limit, children, metadata, flags @ ..] =
            fields(node, "a descriptor", &names, &mut self.warnings)?;
        let (key, value) =
            (optional(key, |it| it.text("key"))?, optional(value, |it| it.text("value"))?.unwrap_or_default());
        let key = key.filter(|key| !key.is_empty()).ok_or_else(|| node.fault("this descriptor has no key; add one"))?;
        let mut set = [false; 5];
        for ((set, flag), name) in set.iter_mut().zip(flags).zip(&names[5..]) {
            *set = optional(flag, |it| it.flag(name))?.unwrap_or(false);
        }
        let [shadow, quota, shared, ..] = set;
        if shared && !value.contains('*') {
            return Err(node.fault("share_threshold needs a value with a * wildcard; add one, or remove it"));
        }
        let (place, mut limit) = (parent.below(key, value), None);
        let metadata = optional(metadata, structure)?.unwrap_or_default();
        if let Some(node) = rate_limit {
            if self.loaded.limits.len() == MAX_LIMITS {
                return Err(node.fault(format_args!("too many limits; the most is {MAX_LIMITS}")));
            }
            let Written { limit: own, name, replaces } = Written::read(node, &place.identity, &mut self.warnings)?;
            let label = if name.is_empty() { place.keys.clone() } else { name.chars().take(MAX_LABEL_BYTES).collect() };
            let mode = if shadow {
                Mode::Shadow
            } else if quota {
                Mode::AnyOf
            } else {
                Mode::Enforce
            };
            let origin = self.origin(&place.path);
            limit = Some(self.loaded.limits.len());
            self.loaded.limits.push(RateLimit { origin, limit: own, label, name, replaces, mode, metadata });
        }
        let counts_by_value = value.is_empty() || value.contains('*') && !shared;
        Ok((key, value, Descriptor { limit, counts_by_value, children: self.level(children, &place)? }))
    }
}

fn structure(node: &Node) -> Read<Struct> {
    let entry = |(name, value): &(Node, Node)| Ok((name.text("a name in metadata")?.to_owned(), free_form(value)?));
    Ok(Struct { fields: node.entries("metadata")?.iter().map(entry).collect::<Read<_>>()? })
}

fn free_form(node: &Node) -> Read<prost_types::Value> {
    let kind = match &node.value {
        Value::Null => Kind::NullValue(0),
        Value::Text { text, quoted } => match (text.parse(), text.parse::<f64>()) {
            (Ok(flag), _) if !quoted => Kind::BoolValue(flag),
            (_, Ok(number)) if !quoted && number.is_finite() => Kind::NumberValue(number),
            _ => Kind::StringValue(text.to_string()),
        },
        Value::List(items) => Kind::ListValue(ListValue { values: items.iter().map(free_form).collect::<Read<_>>()? }),
        Value::Map(_) => Kind::StructValue(structure(node)?),
    };
    Ok(kind.into())
}
