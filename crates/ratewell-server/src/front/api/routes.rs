//! The API's routes. The router and the OpenAPI document both read this table.

use http::Method;
use ratewell_rules::wire::Verb;

use super::access::Role;
use crate::front::playground;

#[derive(Clone, Copy)]
pub(super) enum Route {
    Action(Verb),
    Settle,
    Renew,
    Usage,
    Accounts,
    Grant,
    ListOverrides,
    SetOverride,
    RemoveOverride,
    Rules,
    Health,
    Readiness,
    Metrics,
    OpenApi,
    RulesSchema,
    Playground(Playground),
}

/// The playground's own routes. They change with the page, and so are left out of the documented
/// API.
#[derive(Clone, Copy)]
pub(super) enum Playground {
    File(&'static playground::File),
    Find,
    Search,
    Preview,
    Try,
    Compare,
}

pub(super) const ROUTES: &[(&str, Route, &str)] = &[
    (
        "/v1/check",
        Route::Action(Verb::Check),
        "Charge the cost if it fits. A denial charges nothing",
    ),
    (
        "/v1/peek",
        Route::Action(Verb::Peek),
        "Say whether a check would be allowed, and change nothing",
    ),
    (
        "/v1/record",
        Route::Action(Verb::Record),
        "Charge even past the limit, for a cost known only afterwards",
    ),
    ("/v1/refund", Route::Action(Verb::Refund), "Give usage back"),
    ("/v1/reset", Route::Action(Verb::Reset), "Forget the key"),
    (
        "/v1/reserve",
        Route::Action(Verb::Reserve),
        "Charge an estimate and take slots, until settled",
    ),
    (
        "/v1/admit",
        Route::Action(Verb::Admit),
        "Reserve if a limit is concurrent, and otherwise check",
    ),
    (
        "/v1/settle",
        Route::Settle,
        "End a reservation at its actual cost. It is safe to repeat",
    ),
    ("/v1/renew", Route::Renew, "Make a reservation last longer"),
    (
        "/v1/pause",
        Route::Action(Verb::Pause),
        "Hold back the key's waiters",
    ),
    (
        "/v1/usage",
        Route::Usage,
        "Say how a key stands under a rule, and where its limits come from",
    ),
    (
        "/v1/usage/all",
        Route::Accounts,
        "A page of the keys that have usage or credits under a rule's calendar quotas",
    ),
    (
        "/v1/grant",
        Route::Grant,
        "Add to a key's credits under a calendar quota. It is safe to repeat",
    ),
    (
        "/v1/overrides",
        Route::ListOverrides,
        "The run-time overrides and blocks, newest first",
    ),
    (
        "/v1/overrides",
        Route::SetOverride,
        "Block a key, or give it other limits or a plan",
    ),
    (
        "/v1/overrides/{id}",
        Route::RemoveOverride,
        "Remove an override or a block",
    ),
    (
        "/v1/rules",
        Route::Rules,
        "The loaded rules, the fleet's counts and the store's health",
    ),
    ("/healthz", Route::Health, "Whether the process is alive"),
    ("/readyz", Route::Readiness, "Whether the store answers"),
    ("/metrics", Route::Metrics, "Metrics for Prometheus"),
    ("/openapi.json", Route::OpenApi, "This document"),
    (
        "/rules.schema.json",
        Route::RulesSchema,
        "The JSON Schema of a rules file",
    ),
];

impl Route {
    /// The routes at this path, one for each method.
    pub(super) fn at(path: &str) -> impl Iterator<Item = Self> {
        let path = if path.starts_with("/v1/overrides/") {
            "/v1/overrides/{id}"
        } else {
            path
        };
        let of_playground = std::iter::once_with(move || match path {
            "/playground/try" => Some(Playground::Try),
            "/playground/compare" => Some(Playground::Compare),
            "/playground/find" => Some(Playground::Find),
            "/playground/search" => Some(Playground::Search),
            "/playground/preview" => Some(Playground::Preview),
            _ => playground::find(path).map(Playground::File),
        });
        let documented = ROUTES
            .iter()
            .filter(move |(known, ..)| *known == path)
            .map(|(_, route, _)| *route);
        documented.chain(of_playground.flatten().map(Self::Playground))
    }

    pub(super) fn method(self) -> Method {
        match self {
            Self::Action(_) | Self::Settle | Self::Renew | Self::Usage | Self::SetOverride => {
                Method::POST
            }
            Self::Accounts | Self::Grant => Method::POST,
            Self::Playground(Playground::File(_)) => Method::GET,
            Self::Playground(_) => Method::POST,
            Self::RemoveOverride => Method::DELETE,
            _ => Method::GET,
        }
    }

    /// The roles besides admin that may use this route. A try in the playground also needs the role
    /// for its operation.
    pub(super) fn roles(self) -> &'static [Role] {
        match self {
            Self::Action(Verb::Peek) | Self::Usage => &[Role::App, Role::Read],
            Self::Playground(Playground::Try | Playground::Compare) => &[Role::App, Role::Read],
            Self::Action(
                Verb::Check | Verb::Record | Verb::Admit | Verb::Reserve | Verb::Pause,
            ) => &[Role::App],
            Self::Settle | Self::Renew => &[Role::App],
            Self::Accounts | Self::Playground(Playground::Find | Playground::Search) => {
                &[Role::Read]
            }
            _ if self.method() == Method::GET => &[Role::Read],
            _ => &[],
        }
    }

    pub(super) fn is_public(self) -> bool {
        matches!(
            self,
            Self::Health | Self::Readiness | Self::Playground(Playground::File(_))
        )
    }
}
