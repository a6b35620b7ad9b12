//! The actions on a reservation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratewell::Reservation;
use ratewell::http::Verdict;
use ratewell::spec::Units;
use ratewell_rules::json;
use serde::Deserialize;

use crate::connection::Connection;
use crate::error::Error;
use crate::handle::{Handle, Pending, Returned};
use crate::process::Owned;

pub(crate) struct ReservationHandle(Owned<(Arc<Connection>, Reservation)>);

#[derive(Deserialize)]
struct Costs {
    cost: Vec<Option<Units>>,
}

impl ReservationHandle {
    pub(crate) fn new(connection: &Arc<Connection>, reservation: Reservation) -> Self {
        Self(Owned::by(
            connection.owner(),
            (connection.clone(), reservation),
        ))
    }

    /// Under a failure policy, a Redis that is down is no error: the value is then null.
    fn unanswered(&self, error: ratewell::Error) -> Result<Returned, Error> {
        let (connection, _) = &*self.0;
        let is_excused = error.is_unavailable() && connection.store().failure_policy().is_some();
        if is_excused {
            Ok(Returned::default())
        } else {
            Err(error.into())
        }
    }

    async fn settle(self: Arc<Self>) -> Result<Returned, Error> {
        let (connection, reservation) = &*self.0;
        if !reservation.is_open() {
            return Ok(Returned::of_value(false));
        }
        let (started, metrics) = (Instant::now(), &connection.engine.metrics);
        let outcome = reservation.finish().await;
        match outcome.inspect(|settlement| metrics.observe_settlement(started, settlement)) {
            Ok(settlement) => Ok(Returned {
                verdict: Some(Verdict::of_settlement(reservation, &settlement)),
                ..Returned::of_value(settlement.has_changed())
            }),
            Err(error) => self.unanswered(error),
        }
    }

    async fn renew(self: Arc<Self>, ttl: Duration) -> Result<Returned, Error> {
        let (_, reservation) = &*self.0;
        if !reservation.is_open() {
            return Ok(Returned::of_value(false));
        }
        reservation
            .renew(ttl)
            .await
            .map(Returned::of_value)
            .or_else(|error| self.unanswered(error))
    }
}

fn micros(json: &str) -> Result<Duration, Error> {
    Ok(Duration::from_micros(json::read(json)?))
}

impl Handle for ReservationHandle {
    fn call(self: Arc<Self>, action: &str, json: &str) -> Result<Pending, Error> {
        // After a fork, only the parent settles the reservation.
        if self.0.is_inherited() {
            return match action {
                "into_token" => Err(Error::invalid(
                    "this reservation is the parent process's; take its token there",
                )),
                _ => Ok(Pending::ready(Returned::of_value(false))),
            };
        }
        let (connection, reservation) = &*self.0;
        match action {
            "settle" => return Ok(connection.clone().run(|_| self.settle())),
            "renew" => {
                let ttl = micros(json)?;
                return Ok(connection.clone().run(move |_| self.renew(ttl)));
            }
            "into_token" if reservation.is_open() => {
                return Ok(Pending::ready(Returned::of_value(reservation.hand_over())));
            }
            "into_token" => return Err(Error::invalid("this reservation is settled or handed on")),
            "release" => reservation.release(),
            "keep_alive" => reservation.keep_alive(micros(json)?)?,
            "set_cost" => {
                let Costs { cost } = json::object(json)?;
                reservation.set_costs(
                    &cost
                        .iter()
                        .map(|cost| cost.map(|it| it.0))
                        .collect::<Vec<_>>(),
                )?;
            }
            _ => return Err(Error::unknown_action(action)),
        }
        Ok(Pending::ready(Returned::default()))
    }
}
