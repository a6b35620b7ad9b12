//! The OpenAPI document, made from the route table and the types of requests and answers.

use ratewell_rules::wire::{DecisionBody, RequestBody};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::accounts::{Accounts, AccountsBody};
use super::actions::{Renewed, Settled};
use super::override_view::OverrideView;
use super::overrides::{Page, Set};
use super::request::{OverrideBody, RenewBody, SettleBody, UsageBody};
use super::routes::{ROUTES, Route};
use super::status::{Readiness, Rules};
use super::usage::Usage;
use crate::front::response::{JSON, PROBLEM_JSON, Problem};

pub(super) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let mut types = settings.clone().for_serialize().into_generator();
    let mut paths = json!({});
    for (path, route, summary) in ROUTES {
        paths[path][route.method().as_str().to_lowercase()] =
            describe(path, *route, summary, &mut types);
    }
    let mut schemas = types.take_definitions(true);
    schemas.extend(request_schemas(settings.for_deserialize().into_generator()));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Ratewell", "version": env!("CARGO_PKG_VERSION"), "description": "An exact rate limiter."},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}, {}],
    })
}

/// The schemas of the request bodies. `Check` is derived from `Request`, without the fields that
/// apply only to a whole request.
fn request_schemas(mut types: SchemaGenerator) -> Map<String, Value> {
    types.subschema_for::<RequestBody>();
    types.subschema_for::<SettleBody>();
    types.subschema_for::<RenewBody>();
    types.subschema_for::<UsageBody>();
    types.subschema_for::<AccountsBody>();
    types.subschema_for::<OverrideBody>();
    let mut schemas = types.take_definitions(true);
    let mut check = schemas["Request"].clone();
    check["description"] = "One entry of checks.".into();
    if let Some(fields) = check["properties"].as_object_mut() {
        let of_whole_request = ["checks", "wait", "ttl", "for", "amount", "id", "name"];
        fields.retain(|name, _| !of_whole_request.contains(&name.as_str()));
    }
    schemas.insert("Check".into(), check);
    schemas["Request"]["properties"]["checks"]["items"] =
        json!({"$ref": "#/components/schemas/Check"});
    schemas
}

fn response(description: &str, content_type: &str, schema: Schema) -> Value {
    json!({"description": description, "content": {content_type: {"schema": schema}}})
}

fn describe(path: &str, route: Route, summary: &str, types: &mut SchemaGenerator) -> Value {
    let problem = types.subschema_for::<Problem>();
    let (content_type, answer) = match route {
        Route::Accounts => (JSON, types.subschema_for::<Accounts>()),
        Route::Action(_) | Route::Grant => (JSON, types.subschema_for::<DecisionBody>()),
        Route::Settle => (JSON, types.subschema_for::<Settled>()),
        Route::Renew => (JSON, types.subschema_for::<Renewed>()),
        Route::Usage => (JSON, types.subschema_for::<Usage>()),
        Route::ListOverrides => (JSON, types.subschema_for::<Page>()),
        Route::SetOverride => (JSON, types.subschema_for::<Set>()),
        Route::RemoveOverride => (JSON, types.subschema_for::<OverrideView>()),
        Route::Rules => (JSON, types.subschema_for::<Rules>()),
        Route::Readiness => (JSON, types.subschema_for::<Readiness>()),
        Route::Metrics => (
            "application/openmetrics-text",
            types.subschema_for::<String>(),
        ),
        _ => (JSON, types.subschema_for::<Map<String, Value>>()),
    };
    let id = match route {
        Route::SetOverride => "set_override".into(),
        Route::RemoveOverride => "remove_override".into(),
        _ => path
            .trim_start_matches("/v1")
            .trim_start_matches('/')
            .replace(['/', '.'], "_"),
    };
    let mut operation = json!({"operationId": id, "summary": summary});
    let mut responses = json!({"200": response("Done", content_type, answer.clone())});
    let mut errors = Vec::new();
    if route.is_public() {
        operation["security"] = json!([]);
    } else {
        errors.extend([
            ("401", "The token is missing or wrong"),
            (
                "403",
                "The token lacks the role, or a web page on another origin asked",
            ),
        ]);
    }
    let parameter = |name, place, kind| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": kind}});
    if matches!(route, Route::ListOverrides) {
        let queries = [
            ("rule", "string"),
            ("cursor", "string"),
            ("limit", "integer"),
        ];
        operation["parameters"] = json!(queries.map(|(name, kind)| parameter(name, "query", kind)));
        errors.extend([
            ("400", "A parameter is wrong"),
            ("503", "The overrides have not been read from Redis"),
        ]);
    } else if matches!(route, Route::RemoveOverride) {
        operation["parameters"] = json!([parameter("id", "path", "string")]);
        errors.extend([
            ("404", "No override has this id"),
            ("503", "The store could not do it"),
        ]);
    }
    let request = match route {
        Route::Action(_) | Route::Grant => Some("Request"),
        Route::Accounts => Some("AccountsRequest"),
        Route::Settle => Some("SettleRequest"),
        Route::Renew => Some("RenewRequest"),
        Route::Usage => Some("UsageRequest"),
        Route::SetOverride => Some("OverrideRequest"),
        _ => None,
    };
    if let Some(name) = request {
        let body = json!({"schema": {"$ref": format!("#/components/schemas/{name}")}});
        operation["requestBody"] = json!({"required": true, "content": {JSON: body}});
        errors.extend([
            ("400", "A field is wrong"),
            ("413", "The body is over 64 KiB"),
        ]);
        errors.extend(
            (!matches!(route, Route::Settle | Route::Renew))
                .then_some(("404", "No rule has this name")),
        );
        if matches!(route, Route::Action(action) if action.admits()) {
            responses["200"]["description"] = "Allowed; with the rate-limit headers".into();
            responses["429"] = response(
                "Denied; with the rate-limit headers and Retry-After",
                JSON,
                answer.clone(),
            );
            responses["503"] = response(
                "The store failed, and the policy deny answered",
                JSON,
                answer,
            );
        } else {
            errors.push(("503", "The store could not do it"));
        }
    }
    for (status, description) in errors {
        responses[status] = response(description, PROBLEM_JSON, problem.clone());
    }
    operation["responses"] = responses;
    operation
}
