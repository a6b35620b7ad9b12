//! From what an operator asks for to a valid override, and why one that is set has no effect.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use ratewell::Mode;
use ratewell::http::{Key, unmapped};
use ratewell::text::{quoted, rates_in};
use serde_json::Value;

use crate::keying::{KeyPart, KeyValue, Keying};
use crate::overrides::{Draft, Override, Target, Terms, network_of};
use crate::request::Client;
use crate::rule::Rule;
use crate::rule_set::{NamedKey, RuleSet};

const MAX_NOTE_BYTES: usize = 1_000;
const MAX_TERMS_BYTES: usize = 4_096;
const LONGEST_TTL: Duration = Duration::from_secs(3_660 * 86_400);

/// Checks what an operator asks for. The error says what to change.
pub fn draft_override(
    rule: &Rule,
    key: &NamedKey,
    mut terms: Terms,
    ttl: Option<Duration>,
    note: String,
) -> Result<Draft, String> {
    if [terms.limit.is_some(), terms.plan.is_some(), terms.blocked]
        .into_iter()
        .filter(|given| *given)
        .count()
        != 1
    {
        return Err("give one of limit, plan and \"blocked\": true".into());
    }
    if terms.blocked && terms.has_calendar() {
        return Err("timezone and anchor go with a limit or a plan, and not with a block".into());
    }
    if ttl.is_some_and(|ttl| !(Duration::from_millis(1)..=LONGEST_TTL).contains(&ttl)) {
        return Err("ttl must be 1ms to 3660d; leave it out for an override that lasts".into());
    }
    if note.len() > MAX_NOTE_BYTES {
        return Err(format!("note must be at most {MAX_NOTE_BYTES} bytes"));
    }
    if serde_json::json!(terms).to_string().len() > MAX_TERMS_BYTES {
        return Err(format!("limit must be at most {MAX_TERMS_BYTES} bytes"));
    }
    terms.limit = terms.limit.map(with_rates_apart);
    if !terms.blocked {
        rule.limits.validate(&rule.source.name, &terms)?;
    }
    refuse_lookalike(rule, key)?;
    refuse_network_as_value(rule, key)?;
    let target = match key {
        NamedKey::Values(values) => target_of(rule, values)?,
        NamedKey::Whole(key) => Target::of(key),
    };
    let entry = Override {
        rule: rule.source.name.clone(),
        target,
        terms_id: terms.id(),
        terms,
        note,
        id: 0,
        written_at: 0,
        expires_at: None,
    };
    Ok(Draft { entry, ttl })
}

/// People type several limits as one text, such as `500/s, 90000/month`.
fn with_rates_apart(limit: Value) -> Value {
    let was_list = limit.is_array();
    let written = match limit {
        Value::Array(list) => list,
        one => vec![one],
    };
    let mut apart = Vec::new();
    for limit in written {
        match limit.as_str().filter(|text| !text.trim().is_empty()) {
            Some(text) => apart.extend(rates_in(text).map(Value::from)),
            None => apart.push(limit),
        }
    }
    if was_list || apart.len() != 1 {
        return apart.into();
    }
    apart.remove(0)
}

/// Whether a text has a key as it is shown when it is a secret.
pub fn is_masked(text: &str) -> bool {
    text.contains("***#")
}

/// The key whose handle this is. Only handles that no real key would be mistaken for count.
pub fn pasted_handle(text: &str) -> Option<Key> {
    Key::from_handle(text).filter(|key| is_masked(&key.shown()) || key.client().is_some())
}

/// Under a rule that is keyed by a header, a network would be that header's text, and match nobody.
fn refuse_network_as_value(rule: &Rule, key: &NamedKey) -> Result<(), String> {
    if let NamedKey::Values(values) = key
        && let [KeyValue::Value(text)] = &values[..]
        && !rule.keying.parts.contains(&KeyPart::Ip)
        && text.trim().parse::<IpNet>().is_ok()
    {
        return Err("a network needs a rule that is keyed by address alone".into());
    }
    Ok(())
}

/// What `status` shows of a key is easily pasted in the key's place, where it would name some other
/// key.
fn refuse_lookalike(rule: &Rule, key: &NamedKey) -> Result<(), String> {
    match key {
        NamedKey::Whole(key)
            if is_masked(&key.shown()) && matches!(rule.keying.parts[..], [KeyPart::Ip]) =>
        {
            Err("this handle is of another rule's key; this rule is keyed by address".into())
        }
        NamedKey::Whole(_) => Ok(()),
        NamedKey::Values(values) => values.iter().try_for_each(|value| {
            let KeyValue::Value(text) = value else {
                return Ok(());
            };
            if is_masked(text) || pasted_handle(text).is_some() {
                return Err(
                    "that is a masked key or a handle; give the handle as --id, or as {\"id\": \
                     HANDLE}"
                        .into(),
                );
            }
            Ok(())
        }),
    }
}

/// Refuses a network, a masked key or a misplaced handle, whose usage would always read as none.
pub fn require_one_key(rule: &Rule, key: &NamedKey) -> Result<(), String> {
    if let NamedKey::Values(values) = key
        && let Ok(Target::Network(_)) = target_of(rule, values)
    {
        return Err("a network has no usage of its own; give an address in it".into());
    }
    refuse_lookalike(rule, key)
}

/// The key or the network that these values name.
pub fn target_of(rule: &Rule, values: &[KeyValue]) -> Result<Target, String> {
    let keying = &rule.keying;
    values.iter().try_for_each(KeyValue::validate)?;
    if keying.parts.is_empty() && !values.is_empty() {
        return Err(
            "this rule is global, so an override would be for everyone; if you mean that, give no \
             key"
            .into(),
        );
    }
    let key = keying.key_of(values)?;
    for (part, value) in keying.parts.iter().zip(values) {
        let text = match (part, value) {
            (KeyPart::Ip, KeyValue::Value(text)) if looks_like_address(text) => text,
            (_, KeyValue::Address(text) | KeyValue::Missing(text)) => text,
            _ => continue,
        };
        // A network or a mistyped address would be accepted as a name, and match nobody.
        if keying.address_in(text).is_none() {
            return network(keying, text);
        }
    }
    Ok(Target::of(&key))
}

/// Code that names a rule may give any text for the part `ip`, such as the id `18` or `acme/web`.
/// This tells those from an address or a network, even a mistyped one.
fn looks_like_address(text: &str) -> bool {
    let (host, is_network) = text
        .split_once('/')
        .map_or((text, false), |it| (it.0, true));
    let has_no_letters = !host.contains(char::is_alphabetic);
    let (dots, colons) = (host.matches('.').count(), host.matches(':').count());
    let is_like_ipv4 = has_no_letters && (dots >= 2 || dots == 1 && is_network);
    let is_like_ipv6 = colons >= 2 && (is_network || has_no_letters && host.contains("::"));
    is_like_ipv4 || is_like_ipv6 || has_no_letters && host.contains('*')
}

fn network(keying: &Keying, text: &str) -> Result<Target, String> {
    let network = text
        .trim()
        .parse::<IpNet>()
        .ok()
        .filter(|it| it.addr() == unmapped(it.addr()));
    let network = network.ok_or_else(|| {
        format!(
            "{} is no address or network; write one such as 192.0.2.7 or 10.0.0.0/8",
            quoted(text)
        )
    })?;
    if keying.parts.len() > 1 {
        return Err("a network needs a rule that is keyed by address alone".into());
    }
    let key = keying.key_of_client(Client::Address(network.addr()));
    let one_client = network_of(&key).map_or(0, |own| own.prefix_len());
    match network.prefix_len() {
        length if length < one_client => Ok(Target::Network(network.trunc())),
        length if length == one_client || length == network.max_prefix_len() => {
            Ok(Target::of(&key))
        }
        _ => Err(format!(
            "a whole /{one_client} counts as one client; give that, or a wider network"
        )),
    }
}

/// Why an override has no effect under these rules, if it has none. It is kept all the same, since
/// the file may change back.
pub fn why_ignored(set: &RuleSet, entry: &Override) -> Option<String> {
    let Some(rule) = set.named(&entry.rule) else {
        return Some("its rule is not in the file".into());
    };
    let ends = |network: IpNet| -> [IpAddr; 2] { [network.network(), network.broadcast()] };
    let addresses = match &entry.target {
        Target::Network(network) => Some(*network),
        keys => keys.keys().next().as_ref().and_then(network_of),
    };
    if addresses.is_some_and(|network| {
        ends(network)
            .into_iter()
            .all(|end| set.exempt.contains(end))
    }) {
        return Some("the file exempts this address".into());
    }
    if entry.terms.blocked {
        return (rule.mode == Mode::Shadow)
            .then(|| "its rule is a shadow, and denies nothing".into());
    }
    if entry
        .terms
        .plan
        .as_ref()
        .is_some_and(|plan| !rule.limits.plans.contains_key(plan))
    {
        return Some("its plan is not in the file".into());
    }
    rule.limits.validate(&entry.rule, &entry.terms).err()
}
