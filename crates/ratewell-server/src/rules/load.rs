//! Reads a rules file. `validate`, `serve` and `replay` all load through here.

use std::path::Path;

use foldhash::HashMap;
use ratewell::FailurePolicy;
use ratewell::http::{ClientAddresses, HeaderStyle, IpSet};

use super::conditions::Conditions;
use super::keying::{Keying, Part};
use super::limits::Limits;
use super::{Rule, RuleSet};
use crate::engine::{Mode, Origin};
use crate::limit_spec::MAX_UNITS;
use crate::text::quoted;
use crate::yaml::{self, Fault, Faults, Node, Read, optional};

const MAX_RULES: usize = 10_000;
const MAX_NAME_BYTES: usize = 64;

/// `$schema` is for editors.
const FILE_FIELDS: [&str; 7] =
    ["rules", "trusted_proxies", "exempt", "ipv6_prefix", "headers", "case_sensitive", "$schema"];
const RULE_FIELDS: [&str; 10] = [
    "name",
    "match",
    "key",
    "on_missing_key",
    "limit",
    "overrides",
    "cost",
    "mode",
    "on_store_failure",
    "case_sensitive",
];

impl RuleSet {
    /// The rules with their warnings, or an error with a line for each fault.
    pub(crate) fn load(path: &Path, bytes: &[u8]) -> anyhow::Result<(Self, Vec<String>)> {
        let (mut faults, mut warnings) = (Faults::default(), Vec::new());
        let rules = yaml::parse(bytes).and_then(|root| read_file(&root, &mut faults, &mut warnings));
        let rules = faults.keep(rules);
        Ok((faults.or(rules, path)?, warnings.iter().map(|warning| warning.in_file(path)).collect()))
    }
}

fn read_file(root: &Node, faults: &mut Faults, warnings: &mut Vec<Fault>) -> Read<RuleSet> {
    let [rules, trusted, exempt, ipv6_prefix, headers, case_sensitive, _] = root.fields("the file", &FILE_FIELDS)?;
    let proxies = optional(trusted, |it| ip_set(it, "trusted_proxies"))?;
    let mut addresses = ClientAddresses::new().trusted_proxies(proxies.clone().unwrap_or_default());
    if let Some(bits) = ipv6_prefix {
        let bits_given = bits.whole_number("ipv6_prefix", 128)? as u8;
        addresses = addresses.ipv6_prefix(bits_given).map_err(|error| bits.fault(error))?;
    }
    let case_sensitive = optional(case_sensitive, |it| it.flag("case_sensitive"))?.unwrap_or(false);
    let mut set = RuleSet {
        exempt: optional(exempt, |it| ip_set(it, "exempt"))?.unwrap_or_default(),
        proxies,
        header_style: optional(headers, header_style)?.unwrap_or_default(),
        addresses,
        ..RuleSet::default()
    };

    let nodes = rules.ok_or_else(|| root.fault("rules is missing; for none, write \"rules: []\""))?.list("rules")?;
    if let Some(extra) = nodes.get(MAX_RULES) {
        return Err(extra.fault(format_args!("too many rules; the most is {MAX_RULES}")));
    }
    let mut lines = HashMap::default();
    for node in nodes {
        let rule = read_rule(node, &mut lines, case_sensitive, &set.addresses, warnings);
        faults.keep(rule).into_iter().for_each(|rule| set.push(rule));
    }
    let by_address: Vec<_> =
        set.rules.iter().filter(|rule| rule.keying.parts == [Part::Ip] && rule.mode == Mode::Enforce).collect();
    for rule in set.rules.iter().filter(|rule| rule.keying.can_be_invented(&rule.conditions)) {
        if !by_address.iter().any(|cap| cap.conditions.cover(&rule.conditions)) {
            let name = &rule.origin.name;
            let fix = "add a rule with key: ip for the same requests";
            warnings.push(lines[name].fault(format_args!("clients can invent keys for rule \"{name}\"; {fix}")));
        }
    }
    Ok(set)
}

fn read_rule(
    node: &Node,
    names: &mut HashMap<String, yaml::Position>,
    case_sensitive: bool,
    addresses: &ClientAddresses,
    warnings: &mut Vec<Fault>,
) -> Read<Rule> {
    let [name, conditions, key, on_missing, limit, overrides, cost, mode, policy, own_case] =
        node.fields("a rule", &RULE_FIELDS)?;
    let name_node = name.ok_or_else(|| node.fault("this rule has no name; add one, such as \"name: api\""))?;
    let name = name_node.parsed("name", rule_name)?;
    if let Some(first) = names.insert(name.clone(), name_node.at) {
        return Err(
            name_node.fault(format_args!("duplicate name \"{name}\": line {} has it too; rename one", first.line))
        );
    }
    let case_sensitive = optional(own_case, |it| it.flag("case_sensitive"))?.unwrap_or(case_sensitive);
    let conditions = Conditions::read(conditions, case_sensitive, warnings)?;
    let keying = Keying::read([key, on_missing], &conditions, addresses)?;
    let limit = limit.ok_or_else(|| node.fault("this rule has no limit; add one, such as \"limit: 100/min\""))?;
    let policies = [("local", FailurePolicy::Local), ("allow", FailurePolicy::Allow), ("deny", FailurePolicy::Deny)];
    let rule = Rule {
        origin: Origin::new(&name, optional(policy, |it| it.choice("on_store_failure", &policies))?),
        limits: Limits::read(&name, limit, overrides, &keying)?,
        cost: optional(cost, |it| it.whole_number("cost", MAX_UNITS))?.unwrap_or(1),
        mode: optional(mode, |it| it.choice("mode", &[("enforce", Mode::Enforce), ("shadow", Mode::Shadow)]))?
            .unwrap_or(Mode::Enforce),
        conditions,
        keying,
    };
    if let Some(cost) = cost.filter(|_| rule.limits.usual.iter().any(|it| it.limit.capacity() < rule.cost)) {
        warnings.push(cost.fault("the cost is above the limit, so no request can pass; lower it, or raise the burst"));
    }
    Ok(rule)
}

fn rule_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    match is_plain && (1..=MAX_NAME_BYTES).contains(&text.len()) {
        true => Ok(text.into()),
        false => Err(format!("name {}: write 1 to {MAX_NAME_BYTES} ASCII letters, digits, _, . and -", quoted(text))),
    }
}

fn any_number<'a>(node: &'a Node, field: &str) -> &'a [Node] {
    node.list(field).unwrap_or(std::slice::from_ref(node))
}

fn ip_set(node: &Node, field: &str) -> Read<IpSet> {
    let checked = |entry| Node::parsed(entry, field, |text| IpSet::parse([text])).and(Node::text(entry, field));
    let entries = any_number(node, field).iter().map(checked).collect::<Read<Vec<_>>>()?;
    IpSet::parse(entries).map_err(|error| node.fault(error))
}

fn header_style(node: &Node) -> Read<HeaderStyle> {
    let mut wanted = [false; 2];
    for family in any_number(node, "headers") {
        wanted[family.choice("headers", &[("x-ratelimit", 0), ("draft-10", 1)])?] = true;
    }
    Ok(match wanted {
        [true, true] => HeaderStyle::ALL,
        [true, false] => HeaderStyle::X_RATELIMIT,
        [false, true] => HeaderStyle::DRAFT_10,
        [false, false] => HeaderStyle::NONE,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_has_the_fields_that_the_loader_takes() {
        let schema: serde_json::Value = serde_json::from_str(super::super::SCHEMA).unwrap();
        let objects = [
            ("", &FILE_FIELDS[..]),
            ("/$defs/rule", &RULE_FIELDS),
            ("/$defs/match", &super::super::conditions::FIELDS),
            ("/$defs/limit/anyOf/1", &crate::limit_spec::LimitSpec::FIELDS),
        ];
        for (pointer, fields) in objects {
            let mut fields = fields.to_vec();
            fields.sort_unstable();
            let mut described: Vec<_> =
                schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys().collect();
            described.sort_unstable();
            assert_eq!(described, fields);
        }
    }
}
