//! The timelines and trees of findings.

use correlator_tests::{Browser, Collector, Sdk, python};
use serde_json::json;

use super::page::Page;
use crate::{spans::exporting, workloads::agent};

/// For each trace of a tree in the first finding: its letter, and how deep each marked call hangs.
fn marked_calls(browser: &mut Browser, tree: &str) -> serde_json::Value {
    browser.ask(&format!(
        "$$('.finding:first-of-type .{tree} .root').map((root) => [root.firstChild.textContent, \
         ...[...root.querySelectorAll('.faulty, .mended')].map((it) => it.matches('li li *') ? 2 : 1)])"
    ))
}

/// In a window of 800 px, the marked calls and the table's findings are in sight, and the labels legible.
#[track_caller]
fn assert_fits_a_narrow_window(browser: &mut Browser, marks: usize) {
    browser.ask(":width 800");
    let is_in_sight =
        "(it) => it.getBoundingClientRect().right <= it.closest('.scroll').getBoundingClientRect().right";
    let in_sight = browser.ask(&format!("$$('.bar.faulty, #calls .verdict').map({is_in_sight})"));
    assert_eq!(in_sight, json!(vec![true; marks]));
    let too_wide = "$$(':root, .scroll').filter((it) => it.scrollWidth > it.clientWidth).length";
    assert_eq!(browser.ask(too_wide), 0);
    let scale = browser.ask("Math.min(...$$('.timeline').map((it) => it.getScreenCTM().a))");
    assert!(scale.as_f64().unwrap() > 0.9, "{scale}");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_of_the_demo() {
    let page = Page::of(python(Sdk::New, "../../demo/planner.py faulty"));
    page.in_each_browser(|browser| {
        assert_eq!(browser.texts("h2"), ["Findings", "Calls", "Coverage"]);
        assert_eq!(browser.text("#verdict"), "✖ 3 confirmed  in 17 calls. Nothing was lost or unreadable.");
        assert_eq!(
            browser.texts(".where code"),
            ["session_scoped_context", "write_after_cancel", "tainted_read"]
        );
        assert_eq!(
            browser.texts(".bar.faulty .label"),
            ["✖ find_fare", "✖ find_fare", "✖ find_fare", "✖ create_entities", "✖ read_graph"]
        );
        assert_eq!(browser.texts(".finding:first-of-type .lane").len(), 4);
        assert_eq!(browser.texts(".finding:first-of-type .session")[0], "session-1, opened in A");
        assert_eq!(marked_calls(browser, "recorded"), json!([["A", 1, 1, 1], ["B"], ["C"], ["D"]]));
        assert_eq!(marked_calls(browser, "intended"), json!([["A"], ["B", 2], ["C", 2], ["D", 2]]));
        assert_fits_a_narrow_window(browser, 10);

        browser.click(".finding .list");
        assert_eq!(browser.texts("#calls .request"), ["tools/call find_fare"; 3]);
        browser.enter("#filter", "CREATE ok");
        assert_eq!(browser.text("#position"), "1–3 of 3");
        browser.click("#suspect");
        assert_eq!(browser.texts("#calls .verdict"), ["✖ write_after_cancel"]);

        // The table shortens the id of a task.
        browser.ask(":open #calls&filter=CancelTask");
        let task = browser.text("#calls td:nth-child(5)");
        browser.enter("#filter", &task);
        assert_eq!(browser.texts("#calls .request"), ["SendMessage", "CancelTask"]);
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_draws_the_chain_from_a_request_to_its_call() {
    let page = Page::of(python(Sdk::New, "../../demo/users.py faulty"));
    page.in_each_browser(|browser| {
        assert_eq!(browser.text("#operations"), "2 operations: 1 right, 1 wrong, 0 not judged.");
        assert_eq!(browser.texts(".chain .label"), ["POST", "asks for find_fare", "✖ find_fare", "POST"]);
        let traces = browser.texts(".chain .letter");
        assert!(traces[0] == traces[1] && traces[1] != traces[2] && traces[2] == traces[3], "{traces:?}");
        assert_eq!(browser.texts(".intended .mended").len(), 1);
        assert_fits_a_narrow_window(browser, 2);
    });
}

/// The first two calls ended before the fault was known.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_places_calls_by_the_carrier_at_fault() {
    let page = Page::of(agent(Sdk::Old, "--transport http --meta --header"));
    let mut browser = page.open();
    assert_eq!(marked_calls(&mut browser, "recorded"), json!([["A", 1, 1, 1, 1]]));
    assert_eq!(marked_calls(&mut browser, "intended"), json!([["A"], ["B", 2, 2], ["C", 2, 2]]));
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_shows_the_parents_that_spans_reveal() {
    let collector = Collector::start("http/protobuf");
    let page_of = |program| Page::of(exporting(program, &collector.url, "http/protobuf"));

    let page = page_of(agent(Sdk::Old, "--transport http --header --jobs own-trace"));
    let mut browser = page.open();
    assert_eq!(marked_calls(&mut browser, "recorded"), json!([["A", 1, 1, 1, 1]]));
    assert_eq!(marked_calls(&mut browser, "intended"), json!([["A"], ["B", 2, 2], ["C", 2, 2]]));
    browser.close();

    let page = page_of(agent(Sdk::New, "--transport http").env("SERVER_IGNORES_CONTEXT", "1"));
    let mut browser = page.open();
    assert_eq!(browser.texts(".where code"), ["misparented_span"]);
    assert_eq!(browser.texts(".recorded .root").len(), 2);
    assert_eq!(browser.texts(".intended .root").len(), 1);
    assert_eq!(browser.texts(".intended li li .mended").len(), 1);
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn plain_request_is_drawn_where_it_went_and_where_it_belongs() {
    let page = Page::of(python(Sdk::New, "sdk/order_agent.py lost"));
    let mut browser = page.open();
    assert_eq!(browser.texts(".where code"), ["context_dropped"]);
    let depths = |roots: serde_json::Value| {
        roots.as_array().unwrap().iter().map(|it| it[1].as_u64()).collect::<Vec<_>>()
    };
    assert_eq!(depths(marked_calls(&mut browser, "recorded")), [None, Some(1)]);
    assert_eq!(depths(marked_calls(&mut browser, "intended")), [Some(2)]);
    browser.close();
}
