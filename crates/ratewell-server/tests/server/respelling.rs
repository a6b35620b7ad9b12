//! A request that is spelled otherwise, and that some backend still reads as the same, meets the
//! same limit.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::ruled::Ruled;

fn for_all<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Each letter as it is, in upper case, or escaped.
fn respelled_word(word: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec(0..6, word.len()).prop_map(move |choices| {
        let spell = |(c, choice): (char, i32)| match choice {
            0 => c.to_ascii_uppercase().to_string(),
            1 => format!("%{:02x}", c as u8),
            _ => c.to_string(),
        };
        word.chars().zip(choices).map(spell).collect()
    })
}

/// Detours may pass through the excepted `/public`.
fn respelled_path(segments: &[&'static str]) -> impl Strategy<Value = String> + use<> {
    let detours = [
        "/",
        "/",
        "/",
        "//",
        "/./",
        "/public/../",
        "/public/%2e%2E/",
        "/public/..;/",
        "/;a/",
        "/public%2F..%2F",
        "/public\\..\\",
    ];
    let segment = |word| {
        (
            select(detours.to_vec()),
            respelled_word(word),
            select(&["", "", ";a", ";a=b;c", "%3Ba"][..]),
        )
    };
    (
        segments.iter().copied().map(segment).collect::<Vec<_>>(),
        select(&["", "/", "/."][..]),
    )
        .prop_map(|(parts, end)| {
            parts
                .into_iter()
                .map(|(detour, word, parameter)| format!("{detour}{word}{parameter}"))
                .collect::<String>()
                + end
        })
}

/// Where a request may say something: as its method, in its query, or in headers.
#[derive(Debug, Clone, Copy)]
struct Extra {
    method: &'static str,
    query: &'static str,
    headers: &'static [&'static str],
}

const fn extra(
    method: &'static str,
    query: &'static str,
    headers: &'static [&'static str],
) -> Extra {
    Extra {
        method,
        query,
        headers,
    }
}

const DELETES: &[Extra] = &[
    extra("DELETE", "", &[]),
    extra("delete", "", &[]),
    extra("POST", "_method=DELETE", &[]),
    extra("GET", "_method=GET&.method=%64elete", &[]),
    extra("GET", "", &["X-HTTP-Method-Override: GET, delete"]),
    extra("POST", "", &["X_HTTP_METHOD: DELETE"]),
    extra(
        "GET",
        "_method=a&_method=b&_method=c&_method=d&_method=e&_method=DELETE",
        &[],
    ),
    extra(
        "OPTIONS",
        "",
        &[
            "Origin: a",
            "Access-Control-Request-Method: PUT",
            "X-Method-Override: DELETE",
        ],
    ),
];

/// For each kind of key, the usual spelling and then the others.
const KEYS: [(&str, &[Extra]); 5] = [
    (
        "header:authorization",
        &[
            extra("", "", &["Authorization: Bearer t1"]),
            extra("", "", &["authorization: bearer t1"]),
            extra("", "", &["Authorization: BEARER \t t1"]),
            extra(
                "",
                "",
                &["Authorization: junk", "Authorization: Bearer  t1"],
            ),
        ],
    ),
    (
        "header:x-api-key",
        &[
            extra("", "", &["X-Api-Key: A"]),
            extra("", "", &["X-Api-Key: junk", "X_Api_Key: A"]),
            extra("", "", &["x.api_key: A", "X-API-KEY:"]),
            extra("", "", &["x-api-key: junk", "x-api-key:   A"]),
        ],
    ),
    (
        "query:api_key",
        &[
            extra("", "api_key=A", &[]),
            extra("", "api_key=junk&api.key=A", &[]),
            extra("", "api_key=junk&+api+key=%41", &[]),
            extra("", "api%5Bkey=A&api_key=junk", &[]),
            extra("", "API_KEY=A", &[]),
            extra("", "api_key[]=A", &[]),
            extra("", "api_key=junk&[api_key]=A", &[]),
            extra("", "api_key[0]x=A", &[]),
            extra("", "api_key%00x=A", &[]),
            extra("", "x=1;api_key=A", &[]),
        ],
    ),
    (
        "cookie:session_id",
        &[
            extra("", "", &["Cookie: session_id=A"]),
            extra("", "", &["Cookie: session_id=junk; session.id=A"]),
            extra(
                "",
                "",
                &["Cookie: session_id=junk", "Cookie: session%5Fid=\"A\""],
            ),
            extra("", "", &["Cookie: Session Id=%41"]),
        ],
    ),
    ("param:id", &[extra("", "", &[])]),
];

#[test]
fn no_respelling_escapes_a_rule_or_gains_from_an_exception() {
    for (key, spellings) in KEYS {
        let ruled = Ruled::start(&format!(
            "rules:
  - name: a
    match: {{method: DELETE, path: '/users/{{id}}/keys*'}}
    except: [{{path: /public/**}}, {{method: [GET, POST]}}]
    key: '{key}'
    limit: 1/d"
        ));
        let status = |path: &str, delete: Extra, spelling: Extra| {
            let request = format!(
                "{} {path}?{}&{}",
                delete.method, delete.query, spelling.query
            );
            ruled
                .visit(&request, &[delete.headers, spelling.headers].concat())
                .status
        };
        assert_eq!(status("/users/ab/keys", DELETES[0], spellings[0]), 204);
        let requests = (
            respelled_path(&["users", "ab", "keys"]),
            select(DELETES),
            select(spellings),
        );
        for_all(requests, |(path, delete, spelling)| {
            assert_eq!(status(&path, delete, spelling), 429)
        });
        // Another caller still gets in, so the denials were this key's.
        assert_eq!(
            ruled
                .visit(
                    "DELETE /users/other/keys",
                    &["X-Forwarded-For: 203.0.113.7"]
                )
                .status,
            204
        );
    }
}

#[test]
fn only_the_plain_spelling_of_an_excepted_path_is_left_out() {
    let ruled =
        Ruled::start("rules: [{name: all, except: {path: [/status/live, /public/x]}, limit: 0/s}]");
    assert_eq!(ruled.visit("GET /status/live?a=b", &[]).status, 204);
    for_all(respelled_path(&["status", "live"]), |path| {
        assert_eq!(
            ruled.visit(&format!("GET {path}"), &[]).status == 204,
            path == "/status/live"
        );
    });
}

#[test]
fn a_value_under_another_name_alone_may_also_be_no_value() {
    let rules = |on_missing| {
        format!("rules: [{{name: a, key: header:x-key, on_missing_key: {on_missing}, limit: 2/d}}]")
    };
    for (on_missing, expected) in [
        ("ip", [204, 204, 429]),
        ("skip", [204; 3]),
        ("deny", [429; 3]),
    ] {
        let ruled = Ruled::start(&rules(on_missing));
        assert_eq!(
            ["x_key: 1", "x_key: 2", "x_key: 3"].map(|line| ruled.visit("GET /", &[line]).status),
            expected
        );
    }
}

#[test]
fn a_credential_keeps_its_override_and_its_usage_through_the_api() {
    let ruled = Ruled::start(
        "rules: [{name: a, key: header:authorization, limit: 3/d, overrides: {ApiKey big: 50/d}}]",
    );
    assert_eq!(
        ruled.left("GET /", &["Authorization: ApiKey big"]),
        Some(49)
    );
    let call = |route: &str, key| {
        ruled
            .server
            .client()
            .post(route, json!({"rule": "a", "key": key}))
            .json()
    };
    assert_eq!(ruled.left("GET /", &["Authorization: Token t1"]), Some(2));
    let answer = call("/v1/check", "token t1");
    assert_eq!(
        (&answer["remaining"], answer.get("results")),
        (&json!(1), None)
    );
    let listed = ruled
        .server
        .client()
        .post(
            "/v1/peek",
            json!({"checks": [{"rule": "a", "key": "TOKEN t1"}]}),
        )
        .json();
    assert_eq!(
        (&listed["results"][0]["remaining"], listed["results"].get(1)),
        (&json!(1), None)
    );
    call("/v1/reset", "token t1");
    assert_eq!(ruled.left("GET /", &["Authorization: token t1"]), Some(2));
}

#[test]
fn a_reset_or_a_raise_reaches_a_credential_in_every_spelling() {
    let ruled = Ruled::start("rules: [{name: a, key: header:authorization, limit: 2/d}]");
    let status = || ruled.visit("GET /", &["Authorization: bearer r"]).status;
    assert_eq!([(); 3].map(|()| status()), [204, 204, 429]);
    ruled.post("reset", json!({"rule": "a", "key": "Bearer r"}));
    assert_eq!([(); 3].map(|()| status()), [204, 204, 429]);
    ruled.post(
        "overrides",
        json!({"rule": "a", "key": "Bearer r", "limit": "3/d"}),
    );
    assert_eq!([(); 2].map(|()| status()), [204, 429]);
}

#[test]
fn a_header_matches_in_any_spelling_and_is_excepted_in_one() {
    let ruled = Ruled::start(
        "rules: [{name: a, match: {header: {x-plan: free, authorization: Bearer t1}}, except: \
         {header: {x-inside: yes}}, limit: 0/s}]",
    );
    let status = |more: &[&str]| {
        ruled
            .visit(
                "GET /",
                &[&["X_Plan: free", "Authorization: bearer  t1"], more].concat(),
            )
            .status
    };
    assert_eq!(status(&["X-Inside: yes"]), 204);
    for lines in [
        &[][..],
        &["X_Inside: yes"],
        &["X-Inside: yes", "X-Inside: no"],
        &["X-Inside: yes", "X_Inside: no"],
    ] {
        assert_eq!(status(lines), 429, "{lines:?}");
    }
}

#[test]
fn a_path_with_too_many_readings_is_denied() {
    let ruled = Ruled::start("rules: [{name: a, match: {path: /login}, limit: 9/d}]");
    let status = |length| {
        ruled
            .visit(&format!("GET /{};a", "x".repeat(length)), &[])
            .status
    };
    assert_eq!([60_000, 70_000].map(status), [204, 429]);
}

#[test]
fn the_fields_of_a_parameter_are_not_its_values() {
    let ruled = Ruled::start("rules: [{name: a, key: query:user, limit: 1/d}]");
    assert_eq!(
        ["a", "b"].map(|user| ruled
            .visit(&format!("GET /?user={user}&user[lang]=en"), &[])
            .status),
        [204; 2]
    );
}
