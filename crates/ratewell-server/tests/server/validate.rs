//! What `ratewell validate` says about a rules file.

use std::fs;

use testkit::repository;

use crate::ratewell;

/// Whether the file is valid, and all that the command printed.
pub(crate) fn validate(content: impl AsRef<[u8]>) -> (bool, String) {
    let folder = tempfile::TempDir::new().unwrap();
    fs::write(folder.path().join("r.yaml"), &content).unwrap();
    let output = ratewell(&["validate", "r.yaml"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    let (valid, said) = (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    );
    testkit::assert_schema_agrees(content.as_ref(), (!valid).then_some(&said));
    (valid, said)
}

#[test]
fn each_mistake_gets_its_place_and_a_fix() {
    let cases = [
        ("    limt: 1/s", "3:5", "did you mean \"limit\"?"),
        (
            "    limit: 1/s\n  - name: a\n    limit: 1/s",
            "4:11",
            "line 2 has it too; rename",
        ),
        ("    limit: 10 a month", "3:12", "COUNT/PERIOD"),
        ("    limit: 100", "3:12", "100/"),
        ("\tlimit: 1/s", "3:1", "replace it with spaces"),
        ("    limit: 1/s\n    limit: 2/s", "4:5", "also on line 3"),
        (
            "    limit: {rate: 1/s, algorithm: slidng-log}",
            "3:35",
            "did you mean \"sliding-log\"?",
        ),
        ("    limit: [1/s, 5/s]", "3:18", "same algorithm and period"),
        (
            "    limit: {rate: 1/s, algorithm: sliding-log, burst: 2}",
            "3:12",
            "burst is for",
        ),
        (
            "    limit: 1/s\n    key: headr:x",
            "4:10",
            "did you mean \"header\"?",
        ),
        (
            "    limit: 1/s\n    key: param:id",
            "4:10",
            "put {name} in match.path",
        ),
        (
            "    limit: 1/s\n    match: {path: /a/{id}}",
            "4:",
            "put quotes",
        ),
        (
            "    limit: 1/s\n    match: {path: /a**}",
            "4:19",
            "whole segments",
        ),
        (
            "    limit: 1/s\n    match:\n    cost: 1",
            "4:",
            "indent its fields",
        ),
        ("    limit: 1/s\n    cost: -1", "4:11", "whole number"),
        (
            "    limit: 1/s\n    mode: shadw",
            "4:11",
            "did you mean \"shadow\"?",
        ),
        (
            "    limit: 1/s\n    overrides: {10.0.0.0/8: 5/s}",
            "4:17",
            "one address",
        ),
        (
            "    limit: 1/s\nexempt: [10.0.0.0/8, 10.0.0/8]",
            "4:22",
            "10.0.0/8",
        ),
        ("    limit: 1/s\n---\nrules: []", "5:1", "second document"),
        (
            "    limit: 1/s\n    match: {path: '/a/.*'}",
            "4:19",
            "no regular expression",
        ),
        (
            "    limit: 1/s\n    match: {path: '/{a}{b}'}",
            "4:19",
            "between two wildcards",
        ),
        (
            "    limit: 1/s\n    match: {path: '/{id:[0-9]+}'}",
            "4:19",
            "write {name}",
        ),
        (
            "    limit: 1/s\n    match: {path: '/{a}/x.{a}'}",
            "4:19",
            "one name",
        ),
        (
            "    limit: 1/s\n    match: {path: '/${ROOT}/**'}",
            "4:19",
            "no variables",
        ),
        ("    limit: 1/s\n    except:", "4:", "except is empty"),
        (
            "    limit: 1/s\n    except: [{path: /a}, ~]",
            "4:26",
            "entry of except is empty",
        ),
        (
            "    limit: 1/s\n    except: /healthz",
            "4:13",
            "except: {path: /a}",
        ),
        (
            "    limit: 1/s\n    except: {paths: /a}",
            "4:14",
            "did you mean \"path\"?",
        ),
        (
            "    limit: 1/s\nclient_ip_header: CF Connecting IP",
            "4:19",
            "no header name",
        ),
        (
            "    limit: 1/s\n    match: {path: '/a/{*rest}'}",
            "4:19",
            "write **",
        ),
        (
            "    limit: 1/s\n    match: {path: '/a/{id?}'}",
            "4:19",
            "optional",
        ),
        (
            "    limit: 1/s\n    match: {path: POST /a}",
            "4:19",
            "method: POST",
        ),
        ("    limit: ${LIMIT}", "3:12", "looks like a variable"),
        (
            "    limit: {rate: ${LIMIT}}",
            "3:19",
            "looks like a variable",
        ),
        (
            "    limit: {{ .Values.limit }}",
            "3:12",
            "looks like a variable",
        ),
        ("    limit: \u{201c}1/s\u{201d}", "3:12", "curly quote"),
        ("    limit:\u{a0}1/s", "3:11", "non-breaking space"),
        (
            "\u{a0}\u{a0}\u{a0}\u{a0}limit: 1/s",
            "3:1",
            "non-breaking space",
        ),
        ("    key: ip", "2:5", "limit: 100/min"),
    ];
    for (rest, place, fix) in cases {
        let (valid, said) = validate(format!("rules:\n  - name: a\n{rest}\n"));
        assert!(
            !valid && said.contains(&format!("r.yaml:{place}")) && said.contains(fix),
            "{rest}\n{said}"
        );
    }
    assert_eq!(
        validate("rules:\n- {name: a}\n- {name: b}")
            .1
            .lines()
            .count(),
        2
    );
    assert!(validate("# nothing\n").1.contains("empty"));
}

#[test]
fn the_example_loads_however_it_is_saved() {
    let text = fs::read_to_string(repository().join("examples/rules.yaml")).unwrap();
    let saved = [
        text.clone().into_bytes(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("---\n{}\n...\n---\n", text.replace('\n', "  \n")).into_bytes(),
        text.trim_end().replace('\n', "\r").into_bytes(),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    ];
    for bytes in saved {
        assert_eq!(validate(bytes), (true, "r.yaml is valid: 4 rules\n".into()));
    }
    assert!(
        validate(
            "{\n\t\"rules\": [\n\t\t{\"name\": \"a\", \"limit\": \"1/s\", \"cost\": 1}\n\t]\n}"
        )
        .0
    );
    assert!(
        validate("rules:\n- &a {name: a, limit: 1/s}\n- {<<: *a, name: b}")
            .1
            .contains("2 rules")
    );
}

#[test]
fn doubtful_rules_get_a_warning() {
    let (valid, said) =
        validate("rules:\n- {name: a, key: header:k, match: {method: PSOT}, limit: 1/s, cost: 2}");
    assert!(
        valid
            && ["key: ip", "did you mean \"post\"", "no request can pass"]
                .iter()
                .all(|it| said.contains(it)),
        "{said}"
    );
}

#[test]
fn runaway_files_are_refused() {
    let levels = |each: &dyn Fn(usize) -> String| {
        (1..200)
            .map(|level| format!("a{level}: &a{level} [{}]\n", each(level - 1)))
            .collect::<String>()
    };
    let cases = [
        (
            format!(
                "a0: &a0 [x]\n{}",
                levels(&|below| format!("*a{below},").repeat(9))
            ),
            "aliases",
        ),
        (
            format!("a0: &a0 [x]\n{}", levels(&|below| format!("*a{below}"))),
            "deep",
        ),
        ("a: &a [*a]".into(), "inside its anchor"),
        ("- ".repeat(100_000), "deep"),
        ("#".repeat(17 << 20), "16 MiB"),
    ];
    for (content, cause) in cases {
        let (valid, said) = validate(content);
        assert!(!valid && said.contains(cause), "{said}");
    }
    assert!(!validate("[".repeat(100_000)).0);
}

#[test]
fn an_address_rule_helps_only_where_it_applies() {
    let warns = |path: &str| {
        let rules = "rules:\n- {name: a, key: header:k, match: {path: /api/v1/**}, limit: 1/s}";
        validate(format!(
            "{rules}\n- {{name: b, match: {{path: {path}}}, limit: 1/s}}"
        ))
        .1
        .contains("invent")
    };
    assert_eq!(["/login", "/api/**"].map(warns), [true, false]);
}

#[test]
fn no_message_repeats_a_secret() {
    let mistakes = [
        "overrides:\n    sk_SECRET1:5/s",
        "overrides:\n  sk_SECRET1: 5/s",
        "match: {header: 'authorization: SECRET'}",
    ];
    for mistake in mistakes {
        let (valid, said) = validate(format!("rules:\n- name: a\n  limit: 1/s\n  {mistake}"));
        assert!(!valid && !said.contains("SECRET"), "{said}");
    }
}

#[test]
fn a_wrapper_round_the_rules_is_named() {
    let rules = "rules: [{name: a, limit: 1/s}]";
    let manifest =
        format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  rules.yaml: |\n    {rules}\n");
    let cases = [
        (manifest.clone(), "ConfigMap"),
        (format!("{manifest}---\n{manifest}"), "ConfigMap"),
        (format!("```yaml\n{rules}\n```\n"), "Markdown fence"),
        (
            format!("Use this:\n\n```\n{rules}\n```\n"),
            "Markdown fence",
        ),
    ];
    for (content, cause) in cases {
        let (valid, said) = validate(content);
        assert!(
            !valid && said.lines().next().unwrap().contains(cause),
            "{said}"
        );
    }
}

#[test]
fn a_rule_that_cannot_work_as_meant_gets_a_warning_that_says_what_to_write() {
    let said_of = |field: &str| {
        let (valid, said) = validate(format!("rules:\n- name: a\n  limit: 1/s\n  {field}\n"));
        assert!(valid && !said.contains("SECRET"), "{field}\n{said}");
        said
    };
    let cases = [
        ("match: {host: '${HOST}'}", "no variables"),
        ("match: {host: '<your-host>'}", "api.example.com"),
        ("match: {host: .example.com}", "*.example.com"),
        ("match: {path: /$ROOT/**}", "no variables"),
        ("match: {path: /x/<id>}", "write {name}"),
        ("match: {path: '/x/[id]'}", "write {name}"),
        ("match: {path: '/a, /b'}", "[/a, /b]"),
        ("match: {path: '/(a|b)$'}", "no regular expression"),
        ("match: {path: '/a\u{a0}'}", "non-breaking space"),
        ("match: {header: {user-agent: SECRET/*}}", "no wildcard"),
        ("match: {header: {x-a: '${SECRET}'}}", "no variables"),
        ("match: {header: {x_plan: free}}", "write \"x-plan\""),
        ("except: [{path: /a}, {path: /x/<id>}]", "write {name}"),
        ("except: {path: /**}\n  match: {path: /a}", "leaves out all"),
        ("except: {path: /**}", "leaves out all"),
        ("match: {path: /files/*path}", "write **"),
        ("match: {method: ANY}", "leave method out"),
        ("except: {}", "leaves out all"),
        ("overrides: {'${SECRET}': 5/s}", "no variables"),
        ("overrides: {'SECRET-*': 5/s}", "no wildcard"),
        ("key: header:api_key", "write \"api-key\""),
        (
            "key: header:CF-Connecting-IP",
            "client_ip_header: cf-connecting-ip",
        ),
        ("key: [ip, method]", "invent"),
        ("key: [ip, host]\n  match: {host: '*.a.test'}", "invent"),
        ("cost: 1\nclient_ip_header: x-real-ip", "trusted_proxies"),
    ];
    for (field, fix) in cases {
        let said = said_of(field);
        assert!(
            said.contains("warning: r.yaml:") && said.contains(fix),
            "{field}\n{said}"
        );
    }
    for field in [
        "match: {path: [/odata/$metadata, '/a,b', '/c++', '/login*'], host: ['[::1]:80', \
         '*.a.test'], header: {accept: '*/*'}}",
        "key: [ip, method]\n  match: {method: [GET, POST]}",
        "match: {path: /api/**}\n  except: {path: /api/*} # caf\u{e9}\u{a0}",
    ] {
        assert!(!said_of(field).contains("warning"), "{field}");
    }
}

/// `validate` compares each verdict with the schema's.
#[test]
fn loose_spellings_are_valid_and_wrong_values_are_not() {
    let is_valid = |field: &&str| validate(format!("rules:\n- name: 404\n  {field}\n")).0;
    let valid = [
        "limit: {rate: 100 per minute, algorithm: GCRA, burst: 1_000}",
        "limit: [10r/s, {rate: 5/min, algorithm: sliding_slices, slices: 10, name: slow}]",
        "limit: 1/s\n  cost: '1'\n  mode: SHADOW\n  case_sensitive: yes\n  overrides:",
        "limit: 1/s\n  key: Header:X-Key\n  match: {method: post, path: '**/a', header: {x-v: [1, \
         true]}}",
    ];
    let invalid = [
        "limit: []",
        "limit: {rate: 1/s, slices: 0, algorithm: sliding-slices}",
        "limit: {rate: 1/s, align: left, algorithm: fixed-window}",
        "limit: 1/s\n  cost: 1.5",
        "limit: 1/s\n  key: header",
        "limit: 1/s\n  match: {path: a}",
        "limit: 1/s\n  match: {host: a/b}",
        "limit: 1/s\n  match: {method: 'GET, POST'}",
        "limit: 1/s\n  match: {header: {x y: 1}}",
        "limit: 1/s\n  except: []",
    ];
    assert!(valid.iter().all(is_valid) && !invalid.iter().any(is_valid));
}
