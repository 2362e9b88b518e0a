//! The cards of findings, and the names of services.

use std::fs;

use correlator_tests::{Collector, Sdk, correlator, plain, shell};
use serde_json::{Value, json};

use super::page::Page;
use crate::{spans::exporting, workloads::agent};

const MARKUP: &str = "</script><!--<img src=x onerror=alert(1)>\"'&amp;";

/// As the page shows our own prose.
fn shown(prose: &Value) -> String {
    prose.as_str().unwrap().replace('`', "")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn fault_of_500_sessions_is_one_card_and_buries_no_other() {
    Page::of(plain("many_sessions.py 500")).in_each_browser(|browser| {
        assert_eq!(browser.texts("#verdict .badge"), ["✖ 1 confirmed", "▲ 2 suspected", "● 1 notice"]);
        let places = browser.texts(".where");
        assert_eq!(
            places.iter().map(|it| it.split(" · pid").next().unwrap()).collect::<Vec<_>>(),
            [
                "invalid_context · 1 call from many_sessions.py to stock",
                "session_scoped_context · 1,000 calls from many_sessions.py to orders · 500 occurrences",
                "session_scoped_context · 1 call from many_sessions.py to refunds",
                "no_context · 30 calls from many_sessions.py to billing",
            ]
        );
        assert!(browser.text(".sample").starts_with("This is one of its 500 occurrences: pid "));
        assert!(browser.text(".finding:nth-of-type(2) figcaption").contains("2 of 1,000 shown"));

        browser.click(".finding.notice summary");
        assert_eq!(
            browser.texts(".list"),
            ["List its call", "List its 1,000 calls", "List its call", "List its 30 calls"]
        );
        browser.click(".finding:nth-of-type(2) .list");
        assert_eq!(browser.text("#position"), "1–50 of 1,000");
        browser.click(".finding.notice .list");
        assert_eq!(browser.text("#position"), "1–30 of 30");
        assert_eq!(browser.texts("#calls .verdict"), ["● no_context"; 30]);
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn card_gives_the_harm_the_known_cause_the_tests_and_an_example() {
    let marker =
        r#"echo '{"jsonrpc":"2.0","method":"correlator/test","params":{"name":"test_fares"}}' | cat; "$@""#;
    let page = Page::of(shell(marker).followed_by(agent(Sdk::Old, "--transport http --meta --header")));
    let run = &page.data()["run"];
    let (line, rule) = (&run["defects"][0]["sample"]["line"], &run["rules"]["session_scoped_context"]);
    page.in_each_browser(|browser| {
        assert_eq!(browser.text(".harm"), format!("Harm: {}.", shown(&line["harm"])));
        assert_eq!(browser.text(".fix"), format!("Fix: {}.", shown(&line["fix"])));
        let cause = shown(&line["advisory"]["cause"]);
        assert!(cause.starts_with("mcp 1.30") && browser.text(".advisory").contains(&cause), "{cause}");
        assert_eq!(browser.text(".advisory > code:last-of-type"), line["advisory"]["id"]);
        assert_eq!(browser.ask("$('.advisory a')?.href"), line["advisory"]["report"]);
        assert!(browser.text(".libraries").contains("mcp 1.30"));
        assert_eq!(browser.text(".tests"), "test_fares");

        browser.click(".examples summary");
        let example = |kind| format!("{}\n", rule["examples"]["python"][kind].as_str().unwrap().trim_end());
        assert_eq!(browser.texts(".examples pre"), [example("faulty"), example("fixed")]);

        browser.click(".about summary");
        let sections = rule["sections"].as_array().unwrap();
        let texts: Vec<_> = sections.iter().map(|section| shown(&section[1])).collect();
        let lines = texts.iter().flat_map(|text| text.lines()).filter(|line| !line.is_empty());
        let expected: Vec<_> = lines.map(|line| line.trim_start_matches("- ")).collect();
        assert!(expected.len() > sections.len());
        assert_eq!(browser.texts(".about p, .about li"), expected);
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn service_has_the_name_of_its_spans_even_in_calls_before_them() {
    let collector = Collector::start("http/protobuf");
    let page = Page::of(plain("renamed_service.py").arg(&collector.url));
    assert_eq!(page.data()["calls"][0][3][2], "renamed_service.py");
    let mut browser = page.open();
    assert_eq!(browser.texts("#calls .service"), ["travel-desk", "plain"].repeat(3));
    assert_eq!(browser.texts(".lane .name title"), ["travel-desk", "plain"]);
    assert!(browser.text(".where").contains("1 call from travel-desk"));
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn servers_that_share_a_process_keep_their_own_names() {
    let page = Page::of(plain("many_sessions.py 1"));
    page.edit(|data| data["calls"].as_array_mut().unwrap().iter_mut().for_each(|row| row[4][0] = json!(7)));
    let mut browser = page.open();
    let mut servers = browser.texts("#calls .end:last-child .service");
    servers.dedup();
    assert_eq!(servers, ["orders", "refunds", "billing", "stock"]);
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn finding_in_the_baseline_is_marked_and_closed() {
    let page = Page::new();
    let baseline = page.file("baseline.json");
    let (known, with_another) = ("client.py pipe initialize stale", "client.py pipe initialize stale token");
    correlator("run --write-baseline").arg(&baseline).wrapping(plain(known)).run().has_code(0);
    page.written_by("run").arg("--baseline").arg(&baseline).wrapping(plain(with_another)).run();
    let mut browser = page.open();
    assert!(browser.text("#verdict").contains("1 finding is in the baseline."));
    assert_eq!(browser.texts(".finding:has(.known):not([open]) .where code"), ["session_scoped_context"]);
    assert_eq!(browser.texts(".finding[open] .where code"), ["invalid_context"]);
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn calls_of_a_withdrawn_finding_are_not_marked() {
    let collector = Collector::start("http/protobuf");
    let program = agent(Sdk::Old, "--meta --jobs startup-span");
    let page = Page::of(exporting(program, &collector.url, "http/protobuf"));
    let marks = || {
        let mut browser = page.open();
        let marks = browser.texts("#calls td:last-child *");
        browser.close();
        marks
    };
    assert_eq!(marks(), [""; 0]);
    // A report that has lost count of findings must take each row at its word.
    page.edit(|data| data["run"]["has_all_fingerprints"] = json!(false));
    assert_eq!(marks(), ["session_scoped_context"; 4]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_keeps_wire_text_as_text_and_holds_no_payload() {
    let (sent, shown) = (format!("{MARKUP}\u{202e}"), format!("{MARKUP}\\u{{202e}}"));
    let page = Page::of(plain("named_calls.py").arg(&sent).arg("1").env("TEST_SECRET", "hunter2"));
    assert!(!fs::read_to_string(page.path()).unwrap().contains("hunter2"));
    // These come from the observed programs too.
    page.edit(|data| {
        let defect = &mut data["run"]["defects"][0];
        defect["tests"] = json!([sent]);
        let line = &mut defect["sample"]["line"];
        line["service"] = json!(sent);
        line["libraries"] = json!({ "mcp": sent });
        line["advisory"] =
            json!({ "id": "id", "cause": sent, "otherwise": sent, "report": "javascript:alert(1)" });
        line["language"] = Value::Null;
    });
    page.in_each_browser(|browser| {
        let request = format!("tools/call {shown}");
        assert_eq!(browser.texts("#calls .request"), ["initialize", &request, &request]);
        assert!(browser.texts(".evidence dd")[1].contains(&request));
        for selector in [".where", ".tests", ".libraries", ".advisory", ".otherwise"] {
            assert!(browser.text(selector).contains(&shown), "{selector}");
        }
        assert_eq!(
            browser.texts(".examples h4"),
            ["Python, faulty", "Python, fixed", "Node, faulty", "Node, fixed"]
        );
        browser.enter("#filter", &shown);
        browser.ask(":reload");
        assert_eq!(browser.text("#position"), "1–2 of 2");
        assert_eq!((browser.texts("img, .advisory a").len(), browser.texts("script").len()), (0, 2));
    });
}
