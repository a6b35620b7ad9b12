//! The packages keep a limit as text: a rate, or a JSON object with the fields of a rules file's
//! limit.

use ratewell::http::{HeaderStyle, Verdict};
use ratewell::spec::{FromText, LimitSpec};
use ratewell::{Decision, Decisions, Limit};
use ratewell_rules::json;
use ratewell_rules::wire::inline_limit;
use serde_json::{Map, Value};

use crate::error::Error;

/// Gives the limit's text as requests must carry it, how it is shown to people, and whether it is
/// concurrent.
pub fn read_limit(text: &str) -> Result<(String, String, bool), Error> {
    let text = if text.starts_with('{') {
        with_concurrent_field(text)?
    } else {
        text.into()
    };
    let limit = inline_limit(&text)?;
    Ok((text, limit.to_string(), limit.is_concurrent()))
}

/// The packages' `Limit` takes "3 concurrent" in the place of a rate, where JSON has a field of its
/// own.
fn with_concurrent_field(text: &str) -> Result<String, Error> {
    let mut fields: Map<String, Value> = json::object(text)?;
    if let Some(Value::String(rate)) = fields.get("rate")
        && let Some(count) = LimitSpec::from_text(rate)
            .map_err(Error::Invalid)?
            .concurrent
    {
        fields.remove("rate");
        fields.insert("concurrent".into(), count.0.into());
    }
    Ok(Value::from(fields).to_string())
}

pub(crate) fn limits_in(texts: &[String]) -> Result<Vec<Limit>, Error> {
    texts.iter().map(|text| Ok(inline_limit(text)?)).collect()
}

/// Builds the verdict of a plain check on demand, since such a check returns only its decision.
pub fn verdict_of_one(limit: &str, decision: Decision) -> Result<Verdict, Error> {
    let limit = inline_limit(limit)?;
    let item = limit.on("");
    let decisions = Decisions::combine([(item, decision)]).expect("there is one item");
    Ok(Verdict::new([item], &decisions, HeaderStyle::ALL))
}
