//! What is valid in a rules file, and yet probably not what was meant.

use ratewell::Mode;
use ratewell::spec::{LimitSpec, LimitValue};
use ratewell::text::unknown;

use super::literals::{
    doubt_header_name, doubt_header_value, doubt_host, doubt_key, doubt_override, doubt_path,
};
use crate::keying::KeyPart;
use crate::rule::Rule;
use crate::rule_limit::{RuleLimit, first_with_period_of};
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
        if values(root.field("trusted_proxies")).is_empty() {
            warnings.push(header.fault(
                "this header is never believed; list your CDN's addresses in trusted_proxies",
            ));
        }
    }
    let is_address_cap =
        |rule: &&Rule| rule.keying.parts == [KeyPart::Ip] && rule.mode == Mode::Enforced;
    let address_caps: Vec<_> = set.rules.iter().filter(is_address_cap).collect();
    for (rule, node) in set.rules.iter().zip(values(root.field("rules"))) {
        warnings.extend(doubtful_text(node));
        if let Some(cost) = node.field("cost")
            && rule
                .limits
                .usual
                .rates()
                .any(|it| it.limit.capacity() < rule.cost)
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
            entries(node.field("plans"))
                .iter()
                .filter_map(|(name, _)| doubt_plan(rule, name)),
        );
        if rule
            .limits
            .usual
            .limits
            .iter()
            .any(has_anchor_in_another_zone)
        {
            let message =
                "this anchor is converted to UTC, where it may be another day; add the timezone";
            warnings.push(node.field_or_self("limit").fault(message));
        }
        warnings.extend(
            entries(node.field("overrides"))
                .iter()
                .find_map(|(_, value)| doubt_own_limits(rule, value)),
        );
        if excepts_all_of(rule, rule) {
            warnings.push(
                node.field_or_self("except")
                    .fault("this leaves out all that the rule matches; narrow it"),
            );
        }
        let is_capped_by =
            |cap: &&Rule| cap.conditions.cover(&rule.conditions) && !excepts_all_of(cap, rule);
        if keys_can_be_invented(rule) && !address_caps.iter().any(is_capped_by) {
            warnings.push(node.field_or_self("name").fault(format_args!(
                "clients can invent keys for rule \"{}\"; add a rule with key: ip for the same \
                 requests",
                rule.source.name
            )));
        }
    }
    warnings
}

fn values(node: Option<&Node>) -> &[Node] {
    node.map_or(&[], Node::one_or_list)
}

fn entries(node: Option<&Node>) -> &[(Node, Node)] {
    node.and_then(|map| map.entries("").ok())
        .unwrap_or_default()
}

/// The warnings that `doubt` gives for one value, or for each value of a list.
fn doubts(node: Option<&Node>, doubt: fn(&str) -> Option<String>) -> impl Iterator<Item = Fault> {
    values(node)
        .iter()
        .filter_map(move |value| Some(value.fault(doubt(value.text("").ok()?)?)))
}

fn doubtful_text(rule: &Node) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for conditions in values(rule.field("match"))
        .iter()
        .chain(values(rule.field("except")))
    {
        warnings.extend(doubts(conditions.field("method"), doubt_method));
        warnings.extend(doubts(conditions.field("host"), doubt_host));
        warnings.extend(doubts(conditions.field("path"), doubt_path));
        for (name, value) in entries(conditions.field("header")) {
            warnings.extend(doubts(Some(name), doubt_header_name));
            warnings.extend(doubts(Some(value), doubt_header_value));
        }
    }
    warnings.extend(doubts(rule.field("key"), doubt_key));
    for (key, _) in entries(rule.field("overrides")) {
        warnings.extend(doubts(Some(key), doubt_override));
    }
    warnings
}

fn has_anchor_in_another_zone(RuleLimit { spec, .. }: &RuleLimit) -> bool {
    spec.timezone.is_none()
        && spec
            .anchor
            .as_ref()
            .is_some_and(|anchor| anchor.0.has_offset())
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
            "usage starts afresh on a change to this plan; to keep it, use a period and algorithm \
             of the rule's limit",
        )
    })
}

/// Unlike a plan, an override takes nothing from the rule's limit.
fn doubt_own_limits(rule: &Rule, written: &Node) -> Option<Fault> {
    let usual = &rule.limits.usual.limits;
    if !usual
        .iter()
        .any(|it| lacks(&it.spec.bare(), &it.spec).is_some())
    {
        return None;
    }
    written.one_or_list().iter().find_map(|node| {
        let LimitValue(spec) = node.read("limit").ok()?;
        let named_algorithm = || {
            usual.iter().find(|it| {
                it.spec.algorithm.is_some()
                    && !spec.is_calendar_quota()
                    && spec.concurrent.is_none()
            })
        };
        let field = lacks(
            &spec,
            &first_with_period_of(&spec, usual)
                .or_else(named_algorithm)?
                .spec,
        )?;
        Some(node.fault(format_args!(
            "an override does not take the rule's {field}; write the algorithm and options that \
             you mean, or use a plan"
        )))
    })
}

/// The first option that `model` has and `spec` lacks, unless `spec` names its own algorithm.
fn lacks(spec: &LimitSpec, model: &LimitSpec) -> Option<&'static str> {
    let lacking = [
        (
            "algorithm",
            spec.algorithm_in_force() != model.algorithm_in_force(),
        ),
        (
            "timezone",
            spec.timezone.is_none() && model.timezone.is_some(),
        ),
        ("anchor", spec.anchor.is_none() && model.anchor.is_some()),
        ("lockout", spec.lockout.is_none() && model.lockout.is_some()),
    ];
    lacking
        .into_iter()
        .find(|(_, is_lacking)| *is_lacking && spec.algorithm.is_none())
        .map(|(field, _)| field)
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
