//! Hands a request to the engine, and its answer to the package.

use std::sync::Arc;

use ratewell::http::Answer;
use ratewell_rules::engine::{Engine, Request};
use ratewell_rules::json;
use ratewell_rules::wire::{RequestBody, Verb};

use crate::connection::Connection;
use crate::error::Error;
use crate::handle::Returned;
use crate::reservation::ReservationHandle;

/// `body` is what the HTTP API's route of this verb takes.
pub(crate) async fn run(
    connection: &Arc<Connection>,
    engine: &Engine,
    verb: Verb,
    body: &str,
) -> Result<Returned, Error> {
    let body: RequestBody = json::object(body)?;
    let (action, rules) = (body.action(verb)?, engine.rules());
    let checks = body.checks(action, engine, &rules, &|_| None)?;
    let checks = &checks[..];
    // The rarer calls are boxed, so that the future of a check stays small.
    let verdict = match verb {
        Verb::Usage => Box::pin(engine.usage(checks)).await?,
        Verb::Grant => {
            let granting = engine.grant(checks, body.name.as_deref(), body.grant()?);
            Box::pin(granting).await?.1
        }
        _ => {
            return Ok(returned(
                connection,
                engine.run(Request { action, checks }).await?,
            ));
        }
    };
    Ok(Returned {
        verdict: Some(verdict),
        ..Returned::default()
    })
}

pub(crate) fn returned(connection: &Arc<Connection>, answer: Answer) -> Returned {
    let held = answer
        .reservation
        .map(|reservation| Returned::of_handle(ReservationHandle::new(connection, reservation)));
    Returned {
        verdict: Some(answer.verdict),
        ..held.unwrap_or_default()
    }
}
