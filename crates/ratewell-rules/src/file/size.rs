//! Limits on what a whole file holds. With aliases, a small file can stand for more than fits in
//! memory, so it is measured before anything is built.

use crate::yaml::{Node, Read};

const MAX_LIMITS: usize = 250_000;
const MAX_PATHS: usize = 100_000;
const MAX_OVERRIDES: usize = 1_000_000;

pub(super) fn refuse_too_large(rules: &[Node]) -> Read<()> {
    refuse_over(MAX_LIMITS, "limits, with those of plans", rules, limits_in)?;
    refuse_over(MAX_PATHS, "paths", rules, paths_in)?;
    refuse_over(MAX_OVERRIDES, "overrides", rules, overrides_in)
}

fn refuse_over(most: usize, what: &str, rules: &[Node], count: fn(&Node) -> usize) -> Read<()> {
    let mut total = 0;
    for rule in rules {
        total += count(rule);
        if total > most {
            return Err(rule.fault(format_args!(
                "the file has too many {what}; the most is {most}, with its aliases written out"
            )));
        }
    }
    Ok(())
}

fn limits_in(rule: &Node) -> usize {
    rule.values_of("limit").len() + values_in(rule.entries_of("plans"))
}

fn paths_in(rule: &Node) -> usize {
    let conditions = rule
        .values_of("match")
        .iter()
        .chain(rule.values_of("except"));
    conditions.map(|it| it.values_of("path").len()).sum()
}

fn overrides_in(rule: &Node) -> usize {
    values_in(rule.entries_of("overrides"))
}

fn values_in(entries: &[(Node, Node)]) -> usize {
    entries
        .iter()
        .map(|(_, value)| value.one_or_list().len())
        .sum()
}
