//! The API's routes. The router and the OpenAPI document both read this table.

use ratewell::Operation;

use crate::front::playground;

#[derive(Clone, Copy)]
pub(super) enum Route {
    Operation(Operation),
    Rules,
    Health,
    Readiness,
    Metrics,
    OpenApi,
    RulesSchema,
    Playground(Playground),
}

/// The playground's own routes. They change with the page, and so are left out of the documented API.
#[derive(Clone, Copy)]
pub(super) enum Playground {
    File(&'static playground::File),
    Try,
    Compare,
}

pub(super) const ROUTES: &[(&str, Route, &str)] = &[
    ("/v1/check", Route::Operation(Operation::Check), "Charge the cost if it fits. A denial changes nothing"),
    ("/v1/peek", Route::Operation(Operation::Peek), "Say whether a check would be allowed, and change nothing"),
    ("/v1/record", Route::Operation(Operation::Record), "Charge even past the limit, for a cost known only afterwards"),
    ("/v1/refund", Route::Operation(Operation::Refund), "Give usage back"),
    ("/v1/reset", Route::Operation(Operation::Reset), "Forget the key"),
    ("/v1/rules", Route::Rules, "The loaded rules, their counts and the store's health"),
    ("/healthz", Route::Health, "Whether the process is alive"),
    ("/readyz", Route::Readiness, "Whether the store answers"),
    ("/metrics", Route::Metrics, "Metrics for Prometheus"),
    ("/openapi.json", Route::OpenApi, "This document"),
    ("/rules.schema.json", Route::RulesSchema, "The JSON Schema of a rules file"),
];

impl Route {
    pub(super) fn find(path: &str) -> Option<Self> {
        ROUTES.iter().find(|(known, ..)| *known == path).map(|(_, route, _)| *route).or_else(|| {
            Some(Self::Playground(match path {
                "/playground/try" => Playground::Try,
                "/playground/compare" => Playground::Compare,
                _ => Playground::File(playground::find(path)?),
            }))
        })
    }

    pub(super) fn takes_post(self) -> bool {
        matches!(self, Self::Operation(_) | Self::Playground(Playground::Try | Playground::Compare))
    }

    pub(super) fn is_public(self) -> bool {
        matches!(self, Self::Health | Self::Readiness | Self::Playground(Playground::File(_)))
    }
}
