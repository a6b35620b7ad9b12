//! Turns a rules file into a set of rules. The library, `validate`, `serve` and `replay` all load
//! through here.

use std::path::Path;

use foldhash::HashMap;
use ratewell::Mode;
use ratewell::http::{ClientAddresses, HeaderStyle, IpSet};
use ratewell::spec::Parsed;
use ratewell::text::quoted;

use super::limits::read_limits;
use super::size::refuse_too_large;
use super::spec::{FileSpec, MAX_RULES, MatchSpec, RuleSpec, Values};
use super::values::{HeaderFamily, HeaderNameText, Network, NoRequest};
use super::warnings::warnings;
use crate::check::CheckSource;
use crate::error::Error;
use crate::keying::{KeyEntry, KeyPart, Keying, OnMissing};
use crate::matching::Conditions;
use crate::rule::Rule;
use crate::rule_set::RuleSet;
use crate::yaml::{self, AnyNumber, Faults, Node, Read};

/// The rules with their warnings, or an error with a line for each fault. `path` is only for the
/// messages.
pub fn load(path: &Path, bytes: &[u8]) -> Result<RuleSet, Error> {
    let mut faults = Faults::default();
    let set = yaml::parse(bytes).and_then(|root| {
        let mut set = read_file(&root, &mut faults)?;
        set.digest = ratewell::digest::hex_digest(bytes, 6);
        if faults.is_empty() {
            let all = yaml::invisible_character(bytes)
                .into_iter()
                .chain(warnings(&set, &root));
            set.warnings = all.map(|warning| warning.in_file(path)).collect();
        }
        Ok(set)
    });
    faults.finish(set, path, bytes)
}

fn read_file(root: &Node, faults: &mut Faults) -> Read<RuleSet> {
    let file: FileSpec = root.read("the file")?;
    let mut set = RuleSet::default();
    set.proxies = file
        .trusted_proxies
        .map(|networks| ip_set(networks, root))
        .transpose()?;
    set.exempt = file
        .exempt
        .map(|networks| ip_set(networks, root))
        .transpose()?
        .unwrap_or_default();
    set.header_style = file.headers.map(header_style).unwrap_or_default();
    set.addresses = ClientAddresses::new().trusted_proxies(set.proxies.clone().unwrap_or_default());
    if let Some(Parsed(HeaderNameText(name))) = file.client_ip_header {
        set.addresses = set.addresses.client_ip_header(name.clone());
        set.client_ip_header = Some(name);
    }
    if let Some(bits) = file.ipv6_prefix {
        let addresses = set.addresses.ipv6_prefix(bits.0 as u8);
        set.addresses =
            addresses.map_err(|error| root.field_or_self("ipv6_prefix").fault(error))?;
    }

    let nodes = root.field_or_self("rules").list("rules")?;
    if let Some(extra) = nodes.get(MAX_RULES) {
        return Err(extra.fault(format_args!("too many rules; the most is {MAX_RULES}")));
    }
    refuse_too_large(nodes)?;
    let case_sensitive = file.case_sensitive.is_some_and(|flag| flag.0);
    let mut lines_by_name = HashMap::default();
    for node in nodes {
        let rule = claim_name(node, &mut lines_by_name)
            .and_then(|()| read_rule(node, &set, case_sensitive));
        if let Some(rule) = faults.keep(rule) {
            set.push(rule);
        }
    }
    Ok(set)
}

fn ip_set(networks: AnyNumber<Parsed<Network>>, root: &Node) -> Read<IpSet> {
    IpSet::parse(networks.0.iter().map(|Parsed(Network(text))| text))
        .map_err(|error| root.fault(error))
}

fn header_style(families: AnyNumber<Parsed<HeaderFamily>>) -> HeaderStyle {
    let has = |family| families.0.contains(&Parsed(family));
    match (has(HeaderFamily::XRateLimit), has(HeaderFamily::Draft10)) {
        (true, true) => HeaderStyle::ALL,
        (true, false) => HeaderStyle::X_RATELIMIT,
        (false, true) => HeaderStyle::DRAFT_10,
        (false, false) => HeaderStyle::NONE,
    }
}

fn claim_name<'a>(rule: &'a Node, lines_by_name: &mut HashMap<&'a str, usize>) -> Read<()> {
    let Some(node) = rule.field("name") else {
        return Ok(());
    };
    let name = node.text("name")?;
    match lines_by_name.insert(name, node.at.line) {
        Some(line) => Err(node.fault(format_args!(
            "duplicate name {}: line {line} has it too; rename one",
            quoted(name)
        ))),
        None => Ok(()),
    }
}

/// `earlier` has the file's settings, and the rules before this one.
fn read_rule(node: &Node, earlier: &RuleSet, case_sensitive: bool) -> Read<Rule> {
    refuse_slips(node)?;
    let mut spec: RuleSpec = node.read("a rule")?;
    let case_sensitive = spec.case_sensitive.map_or(case_sensitive, |flag| flag.0);
    // Exceptions are case-sensitive by default, since the narrower reading is the safe one.
    let exceptions = spec
        .except
        .take()
        .into_iter()
        .flat_map(|list| list.0)
        .map(|it| conditions(it, true))
        .collect();
    let written = read_match(node)?;
    let matches_none = written.is_none();
    let conditions = conditions(written.unwrap_or_default(), case_sensitive);
    let keying = Keying {
        parts: match spec.key.take() {
            Some(entries) => key_parts(
                entries.0,
                node.field_or_self("key"),
                (!matches_none).then_some(&conditions),
            )?,
            None => vec![KeyPart::Ip],
        },
        on_missing: spec
            .on_missing_key
            .map_or(OnMissing::Ip, |Parsed(choice)| choice),
        case_sensitive: conditions.case_sensitive,
        addresses: earlier.addresses.clone(),
        respells_credentials: true,
    };
    let limits = read_limits(&spec, node, &keying)?;
    Ok(Rule {
        source: CheckSource {
            limits_of_plans: limits.one_of_each_usage(),
            ..CheckSource::new(
                spec.name.0.0,
                earlier.rules.len(),
                spec.on_store_failure.map(|Parsed(policy)| policy),
            )
        },
        limits,
        matches_none,
        conditions,
        exceptions,
        keying,
        cost: spec.cost.map_or(1, |cost| cost.0),
        mode: spec.mode.map_or(Mode::Enforced, |Parsed(mode)| mode.0),
    })
}

/// `None` for `match: none`.
fn read_match(rule: &Node) -> Read<Option<MatchSpec>> {
    let Some(node) = rule.field("match") else {
        return Ok(Some(MatchSpec::default()));
    };
    if node.read::<Parsed<NoRequest>>("match").is_err() {
        return node.read("match").map(Some);
    }
    match rule.field("except") {
        Some(except) => {
            Err(except.fault("with match: none there is nothing to leave out; remove except"))
        }
        None => Ok(None),
    }
}

/// Slips of indentation and spacing that YAML reads as something else.
fn refuse_slips(rule: &Node) -> Read<()> {
    if let Some(conditions) = rule.field("match").filter(|it| it.is_null()) {
        return Err(conditions.fault(
            "match is empty; indent its fields under it, or remove it to match everything",
        ));
    }
    if let Some(entry) = rule
        .field("except")
        .and_then(|list| list.one_or_list().iter().find(|entry| entry.is_null()))
    {
        return Err(
            entry.fault("an entry of except is empty; indent its fields under it, or remove it")
        );
    }
    for field in ["match", "except"] {
        let is_path = |entry: &&Node| entry.text(field).is_ok_and(|text| text.starts_with('/'));
        if let Some(path) = rule
            .field(field)
            .and_then(|list| list.one_or_list().iter().find(is_path))
        {
            return Err(path.fault(format_args!(
                "say that this is a path, as in {field}: {{path: /a}}"
            )));
        }
    }
    if let Some(entry) = rule
        .field("key")
        .and_then(|key| key.one_or_list().iter().find(|entry| entry.is_map()))
    {
        return Err(
            entry.fault("write a key with no space after its colon, as in header:x-api-key")
        );
    }
    if let Some(plan) = rule.field("plan").filter(|plan| plan.is_map()) {
        return Err(plan.fault(
            "plan names a header, with no space after its colon: header:x-plan; limits go in plans",
        ));
    }
    Ok(())
}

fn conditions(spec: MatchSpec, case_sensitive: bool) -> Conditions {
    fn each<T>(values: Option<Values<T>>) -> impl Iterator<Item = T> {
        values
            .into_iter()
            .flat_map(|values| values.0)
            .map(|Parsed(value)| value)
    }
    let headers = spec.header.into_iter().flat_map(|entries| entries.0);
    Conditions {
        methods: each(spec.method).map(|method| method.0).collect(),
        hosts: each(spec.host).map(|host| host.0).collect(),
        paths: each(spec.path).collect(),
        headers: headers
            .map(|(Parsed(name), values)| (name.0, each(Some(values)).map(|it| it.0).collect()))
            .collect(),
        case_sensitive: spec.case_sensitive.map_or(case_sensitive, |flag| flag.0),
    }
}

/// A rule with no `conditions` gets the values of its key from its callers.
fn key_parts(
    entries: Vec<Parsed<KeyEntry>>,
    list: &Node,
    conditions: Option<&Conditions>,
) -> Read<Vec<KeyPart>> {
    let mut parts = Vec::new();
    for (Parsed(KeyEntry(part)), node) in entries.into_iter().zip(list.one_or_list()) {
        let Some(part) = part else { continue };
        if let KeyPart::Param(name) = &part
            && let Some(conditions) = conditions
            && !conditions
                .paths
                .iter()
                .any(|pattern| pattern.names().any(|own| own == name))
        {
            return Err(node.fault(format_args!(
                "no path has the param {}; put {{name}} in match.path",
                quoted(name)
            )));
        }
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    Ok(parts)
}
