//! Reads a rule's `limit`, `plans` and `overrides`.

use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;
use ratewell::http::Key;
use ratewell::spec::Parsed;

use super::spec::{MAX_PLANS, OnPlan, RuleSpec};
use super::values::{PlanName, Unlimited};
use crate::allowance::{Allowance, Amendment};
use crate::calendar::OwnCalendar;
use crate::keying::{KeyPart, KeyValue, Keying};
use crate::limit_change::{LimitChange, LimitChanges};
use crate::limits::{FileOverride, Limits};
use crate::rule_limit::{LimitList, RuleLimit, build_list};
use crate::yaml::{Node, Read, optional};

/// Reads all the limits of the rule at `node`.
pub(super) fn read_limits(spec: &RuleSpec, node: &Node, keying: &Keying) -> Read<Limits> {
    let rule = &spec.name.0.0;
    let mut limits = Limits::new(build(rule, &spec.limit, node.field_or_self("limit"), &[])?);
    read_plans(rule, node, &mut limits)?;
    if let Some(Parsed(header)) = &spec.plan {
        if limits.plans.is_empty() {
            return Err(node
                .field_or_self("plan")
                .fault("plan picks one of the rule's plans; add plans, or remove it"));
        }
        limits.plan_header = Some(header.0.clone());
    }
    read_overrides(rule, node, keying, &mut limits)?;
    Ok(limits)
}

fn read_plans(rule: &str, node: &Node, limits: &mut Limits) -> Read<()> {
    if let Some(list) = node.field("plans").filter(|plans| plans.is_list()) {
        return Err(
            list.fault("plans must be a map of \"name: limit\", with no dash before a name")
        );
    }
    let entries = optional(node.field("plans"), |it| it.entries("plans"))?.unwrap_or_default();
    if let Some((extra, _)) = entries.get(MAX_PLANS) {
        return Err(extra.fault(format_args!("too many plans; the most is {MAX_PLANS}")));
    }
    for (name, value) in entries {
        let Parsed(PlanName(name)) = name.read("a plan's name")?;
        let own = match word_in(value) {
            Some(word) if Unlimited::is(word) => Vec::new(),
            Some(word) if !LimitChange::is_lift(word) => {
                return Err(
                    value.fault("a plan is a rate such as 100/min, a list of them, or unlimited")
                );
            }
            _ => build(rule, &value.read("a plan")?, value, &limits.usual.limits)?,
        };
        limits.has_concurrent |= own.iter().any(|it| it.limit.is_concurrent());
        limits
            .plans
            .insert(name.clone(), Allowance::new(Some(name), own).into());
    }
    Ok(())
}

/// The value's text, if that cannot be the start of a rate.
fn word_in(value: &Node) -> Option<&str> {
    value.text("").ok().filter(|text| {
        text.trim_start()
            .starts_with(|c: char| c.is_alphabetic() || c == '-')
    })
}

fn read_overrides(rule: &str, node: &Node, keying: &Keying, limits: &mut Limits) -> Read<()> {
    // Many overrides have the same few limits, which are kept once.
    let mut known = HashMap::<LimitChanges, Arc<Amendment>>::default();
    for (name, value) in
        optional(node.field("overrides"), |it| it.entries("overrides"))?.unwrap_or_default()
    {
        let key = override_key(name, keying)?;
        if word_in(value).is_some_and(|word| !LimitChange::is_lift(word)) {
            return Err(
                value.fault("an override is a rate such as 100/min, {plan: NAME}, or unlimited")
            );
        }
        let own = if value.field("plan").is_some() {
            FileOverride::Plan(plan_of_override(value, limits)?)
        } else {
            let id = known.len() as u128;
            let amendment = match known.entry(value.read("limit")?) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let new = Amendment {
                        id,
                        changes: entry.key().0.clone(),
                        calendar: OwnCalendar::default(),
                        is_in_file: true,
                    };
                    limits
                        .usual
                        .amended(rule, &new, &limits.usual)
                        .map_err(|(place, why)| value.one_or_list()[place].fault(why))?;
                    limits.has_concurrent |= new.has_concurrent();
                    entry.insert(new.into())
                }
            };
            FileOverride::Limits(amendment.clone())
        };
        if limits.overrides.insert(key, own).is_some() {
            return Err(name.fault("an earlier override means the same key; remove one of the two"));
        }
    }
    Ok(())
}

fn plan_of_override(value: &Node, limits: &Limits) -> Read<Arc<Allowance>> {
    if value.entries("")?.len() > 1 {
        return Err(value
            .fault("plan stands alone here; for other settings, write the key's limits in full"));
    }
    let OnPlan {
        plan: Parsed(PlanName(name)),
    } = value.read("an override")?;
    let plan = limits.plan_named(&name).cloned();
    plan.map_err(|why| value.field_or_self("plan").fault(why))
}

fn build(rule: &str, specs: &LimitList, list: &Node, models: &[RuleLimit]) -> Read<Vec<RuleLimit>> {
    let (specs, models) = (specs.0.iter().map(|it| &it.0), Vec::from_iter(models));
    build_list(rule, specs, list.is_list(), &models)
        .map_err(|(place, why)| list.one_or_list()[place].fault(why))
}

/// The values of a key of several parts are a list, or are joined by `|`. Errors do not repeat
/// them: they may be secrets.
fn override_key(name: &Node, keying: &Keying) -> Read<Key> {
    const FIELD: &str = "an override's key";
    if keying.parts.is_empty() {
        return Err(
            name.fault("a global rule has one key; change its limit in place of an override")
        );
    }
    let texts: Vec<&str> = if name.is_list() {
        name.one_or_list()
            .iter()
            .map(|value| value.text(FIELD))
            .collect::<Read<_>>()?
    } else {
        name.text(FIELD)?.splitn(keying.parts.len(), '|').collect()
    };
    let values: Vec<_> = texts
        .iter()
        .map(|&text| KeyValue::Value(text.into()))
        .collect();
    let is_network = |(part, text): (&KeyPart, &&str)| {
        *part == KeyPart::Ip
            && text
                .split_once('/')
                .is_some_and(|(start, _)| start.parse::<IpAddr>().is_ok())
    };
    if keying.parts.iter().zip(&texts).any(is_network)
        && keying.addresses_in(&values).next().is_none()
    {
        return Err(
            name.fault("an override is for one address; list each, or put the network in exempt")
        );
    }
    keying
        .key_of(&values)
        .map_err(|why| name.fault(format_args!("{why}; join them with |")))
}
