//! JUnit XML, SARIF and Markdown, as real parsers read them.

use correlator_tests::{
    Program, Sdk, correlator, in_checkout, plain, python, read_document, sequence, shell,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// JUnit, SARIF and Markdown, in that order.
#[track_caller]
fn documents_of(correlator: Program, program: Program, code: i32) -> [Value; 3] {
    let (directory, formats) = (TempDir::new().unwrap(), ["junit", "sarif", "markdown"]);
    let with_files = formats
        .iter()
        .fold(correlator, |it, name| it.arg(format!("--{name}")).arg(directory.path().join(name)));
    with_files.wrapping(program).run().has_code(code);
    formats.map(|name| read_document(name, &directory.path().join(name)))
}

fn each(list: &Value, field: impl Fn(&Value) -> Value) -> Value {
    list.as_array().unwrap().iter().map(field).collect()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn each_defect_is_told_once_and_only_a_new_one_is_a_failure() {
    let directory = TempDir::new().unwrap();
    let baseline = directory.path().join("baseline.json");
    let known = plain("client.py pipe initialize token");
    correlator("run --write-baseline").arg(&baseline).wrapping(known.clone()).run().has_code(0);
    let run = correlator("run --fail-on suspected --baseline").arg(baseline);
    let [junit, sarif, markdown] = documents_of(run, sequence([known, plain("many_sessions.py 50")]), 3);

    assert_eq!(
        json!([junit["tests"], junit["failures"], junit["skipped"], junit["errors"]]),
        json!(["6", "3", "2", "0"])
    );
    let failed = junit["cases"].as_array().unwrap().iter().filter(|case| case["failure"].is_object());
    let names: Vec<_> =
        failed.map(|case| case["name"].as_str().unwrap().split(" [").next().unwrap()).collect();
    assert_eq!(
        names,
        ["stock", "orders", "refunds"].map(|server| format!("many_sessions.py, server {server}"))
    );

    let brief = |it: &Value| {
        json!([it["ruleId"], it["level"], it["occurrenceCount"], it["suppressions"] != json!([])])
    };
    let expected = json!([
        ["invalid_context", "error", 1, true],
        ["invalid_context", "error", 1, false],
        ["session_scoped_context", "warning", 50, false],
        ["session_scoped_context", "warning", 1, false],
        ["no_context", "note", 1, false],
    ]);
    assert_eq!(each(&sarif["results"], brief), expected);
    assert_eq!(sarif["tool"]["driver"]["rules"].as_array().unwrap().len(), 3);

    let text = markdown["text"].to_string();
    for words in
        ["2 confirmed, 2 suspected, 1 notice", "100 calls in 50 occurrences", "confirmed, in the baseline"]
    {
        assert!(text.contains(words), "`{words}` in {text}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_run_that_proves_nothing_is_no_success_in_any_of_them() {
    for (program, is_sound) in [(plain("client.py pipe initialize call"), true), (shell("true"), false)] {
        let [junit, sarif, markdown] = documents_of(correlator("run"), program, 0);
        assert_eq!(json!([junit["tests"], junit["errors"]]), json!(["1", if is_sound { "0" } else { "1" }]));
        assert_eq!(
            json!([sarif["results"], sarif["invocations"][0]["executionSuccessful"]]),
            json!([[], is_sound])
        );
        assert_eq!(markdown["text"].to_string().contains("no call was seen"), !is_sound);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn text_from_the_wire_stays_text() {
    let markup = "]]></failure><img src=x>&amp; \"' [a](http://x) {0} `` | **b** \\| ~~c~~";
    let name = format!("{markup}\n```\n# d\u{1b}\u{ffff}\u{202e}");
    let program = python(Sdk::New, "ci/hostile_names.py").arg(&name).env("OTEL_SERVICE_NAME", &name);
    let program =
        program.env("PYTHONPATH", in_checkout("tests/programs/plain")).env("TEST_SECRET", "hunter2");
    let documents = documents_of(correlator("run --strict"), program, 0);
    assert!(!json!(documents).to_string().contains("hunter2"));
    let [junit, sarif, markdown] = documents;

    let shown = format!("{markup}\\n```\\n# d\\u{{1b}}\\u{{ffff}}\\u{{202e}}");
    assert!(
        junit["cases"][0]["name"].as_str().unwrap().starts_with(&format!("{shown}, server the {shown} ["))
    );
    assert!(junit["cases"][0]["failure"]["text"].as_str().unwrap().contains(&format!("tools/call {shown}")));

    let result = &sarif["results"][0];
    assert_eq!(
        json!([result["properties"]["service"], result["properties"]["tests"]]),
        json!([name, [name]])
    );
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.contains(r"\[a\](http://x) {{0}}") && !message.contains(" [a]("), "{message}");
    let uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap();
    assert!(uri.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'%'), "{uri}");

    let count = |kind: &str| markdown[kind].as_array().map_or(0, Vec::len);
    let kinds = ["link_open", "html_inline", "s_open", "strong_open", "heading_open", "td_open", "fence"];
    assert_eq!(kinds.map(count), [0, 0, 0, 1, 2, 6, 3], "{markdown:#}");
    assert!(
        !markdown["text"].to_string().contains("img") && !markdown["html_block"].to_string().contains("img")
    );
}
