//! What is valid in a rules file, and yet probably not what was meant.

use ratewell::Mode;

use ratewell::text::unknown;

use super::literals::{
    doubt_header_name, doubt_header_value, doubt_host, doubt_key, doubt_override, doubt_path,
};
use crate::keying::KeyPart;
use crate::rule::Rule;
use crate::rule_limit::RuleLimit;
use crate::rule_set::RuleSet;
use crate::yaml::{Fault, Node};

const USUAL_METHODS: [&str; 9] = [
    "get", "head", "post", "put", "patch", "delete", "options", "connect", "trace",
];

/// `root` is the file that the set was read from.
pub(super) fn warnings(set: &RuleSet, root: &Node) -> Vec<Fault> {
    let mut warnings = Vec::new();
    if let Some(header) = root.field("client_ip_header") {
        warnings.extend(doubts(Some(header), doubt_header_name));
        if root.values_of("trusted_proxies").is_empty() {
            warnings.push(header.fault(
                "this header is never believed; list your CDN's addresses in trusted_proxies",
            ));
        }
    }
    let is_address_cap = |rule: &&Rule| {
        rule.keying.parts == [KeyPart::Ip] && rule.mode == Mode::Enforced && !rule.matches_none
    };
    let address_caps: Vec<_> = set.rules.iter().filter(is_address_cap).collect();
    for (rule, node) in set.rules.iter().zip(root.values_of("rules")) {
        warnings.extend(doubtful_text(node));
        if let Some(cost) = node.field("cost")
            && rule
                .limits
                .usual
                .rates()
                .any(|it| it.limit.capacity() < rule.cost && !is_sold(&it.limit))
        {
            warnings.push(cost.fault(
                "the cost is above the limit, so no request can pass; lower it, or raise the burst",
            ));
        }
        if let Some(header) = &rule.limits.plan_header {
            warnings.push(node.field_or_self("plan").fault(format_args!(
                "a client can send {header} too, and so choose its plan; make sure that your \
                 gateway overwrites it"
            )));
        }
        warnings.extend(
            node.entries_of("plans")
                .iter()
                .filter_map(|(name, _)| doubt_plan(rule, name)),
        );
        if excepts_all_of(rule, rule) {
            warnings.push(
                node.field_or_self("except")
                    .fault("this leaves out all that the rule matches; narrow it"),
            );
        }
        let is_capped_by =
            |cap: &&Rule| cap.conditions.cover(&rule.conditions) && !excepts_all_of(cap, rule);
        if !rule.matches_none
            && keys_can_be_invented(rule)
            && !address_caps.iter().any(is_capped_by)
        {
            warnings.push(node.field_or_self("name").fault(format_args!(
                "clients can invent keys for rule \"{}\"; add a rule with key: ip for the same \
                 requests",
                rule.source.name
            )));
        }
    }
    warnings
}

/// The warnings that `doubt` gives for one value, or for each value of a list.
fn doubts(node: Option<&Node>, doubt: fn(&str) -> Option<String>) -> impl Iterator<Item = Fault> {
    node.map_or(&[][..], Node::one_or_list)
        .iter()
        .filter_map(move |value| Some(value.fault(doubt(value.text("").ok()?)?)))
}

fn doubtful_text(rule: &Node) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for conditions in rule
        .values_of("match")
        .iter()
        .chain(rule.values_of("except"))
    {
        warnings.extend(doubts(conditions.field("method"), doubt_method));
        warnings.extend(doubts(conditions.field("host"), doubt_host));
        warnings.extend(doubts(conditions.field("path"), doubt_path));
        for (name, value) in conditions.entries_of("header") {
            warnings.extend(doubts(Some(name), doubt_header_name));
            warnings.extend(doubts(Some(value), doubt_header_value));
        }
    }
    warnings.extend(doubts(rule.field("key"), doubt_key));
    for (key, _) in rule.entries_of("overrides") {
        warnings.extend(doubts(Some(key), doubt_override));
    }
    warnings
}

fn doubt_plan(rule: &Rule, name: &Node) -> Option<Fault> {
    let own = &rule.limits.plans.get(name.text("").ok()?)?.limits;
    let carries_over = |it: &RuleLimit| {
        rule.limits
            .usual
            .limits
            .iter()
            .any(|usual| usual.limit.shares_usage_with(&it.limit))
    };
    (!own.is_empty() && !own.iter().any(carries_over)).then(|| {
        name.fault(
            "usage starts from zero on a change to this plan; to keep it, use a period and algorithm \
             of the rule's limit",
        )
    })
}

fn doubt_method(name: &str) -> Option<String> {
    if ["any", "all"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(name))
    {
        return Some("no request has this method; to match every method, leave method out".into());
    }
    let is_usual = USUAL_METHODS
        .iter()
        .any(|usual| usual.eq_ignore_ascii_case(name));
    (!is_usual).then(|| unknown("method", name, &USUAL_METHODS))
}

/// Whether one of a rule's exceptions takes in every request that `other` matches.
fn excepts_all_of(rule: &Rule, other: &Rule) -> bool {
    rule.exceptions
        .iter()
        .any(|exception| exception.cover(&other.conditions))
}

/// Whether a client can get a fresh allowance by sending another value.
fn keys_can_be_invented(rule: &Rule) -> bool {
    let parts = &rule.keying.parts;
    let conditions = &rule.conditions;
    parts.iter().any(|part| match part {
        KeyPart::Ip => false,
        KeyPart::Method => conditions.methods.is_empty(),
        KeyPart::Host => {
            conditions.hosts.is_empty() || conditions.hosts.iter().any(|host| host.starts_with('*'))
        }
        // Together with the address, these parts mean a limit for each resource.
        KeyPart::Path | KeyPart::Param(_) => !parts.contains(&KeyPart::Ip),
        KeyPart::Header(_) | KeyPart::Query(_) | KeyPart::Cookie(_) => true,
    })
}

/// Whether a key is meant to pass by overage, or by the credits of a prepaid account.
fn is_sold(limit: &ratewell::Limit) -> bool {
    limit.keep().is_some() && (limit.overage() > 0 || limit.capacity() == 0)
}
