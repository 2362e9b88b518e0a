//! The filter of the table of calls.

use correlator_tests::{Browser, Observer, plain};
use serde_json::json;

use super::page::Page;

#[track_caller]
fn found(browser: &mut Browser, filter: &str) -> Vec<String> {
    browser.enter("#filter", filter);
    browser.texts("#calls td:first-child")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn filter_finds_what_the_table_shows_and_ids_only_by_their_beginning() {
    Page::of(plain("varied_calls.py")).in_each_browser(|browser| {
        for (filter, expected) in [
            ("add", &["call-2"][..]),
            ("FEED", &["call-3"]),
            ("none", &["call-4"]),
            ("malformed", &["call-5"]),
            ("invalid_context", &["call-5"]),
            ("error", &["call-6"]),
            ("call-6", &["call-6"]),
            ("varied_calls initialize", &["call-1"]),
            ("4bf92f3577b34da6a3ce929d0e0e4736", &["call-7"]),
            ("4bf92f35", &["call-7"]),
            ("4bf92f3", &[]),
            ("77b34da6a3ce", &[]),
            ("00f067aa0ba902b7", &["call-7"]),
            ("00f067aa", &["call-7"]),
            ("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", &["call-7"]),
            ("stdio", &[]),
            ("transport:stdio protocol:mcp program:python add", &["call-2"]),
            ("transport:http", &[]),
        ] {
            assert_eq!(found(browser, filter), expected, "{filter}");
        }

        // The letter of a trace is left out: it is part of nearly every row's text.
        for call in ["call-1", "call-4", "call-5", "call-6"] {
            found(browser, call);
            browser.ask("$$('#calls .chip').forEach((it) => it.remove())");
            let cells = browser.texts("#calls td");
            assert_eq!(cells.len(), 9);
            for cell in cells.iter().filter(|cell| !cell.is_empty()) {
                assert_eq!(found(browser, &format!("{call} {cell}")), [call], "{cell}");
            }
            let times = json!([cells[1]]);
            found(browser, &cells[1]);
            assert_eq!(
                browser.ask("[...new Set($$('#calls td:nth-child(2)').map((it) => it.textContent))]"),
                times
            );
        }
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_of_100_000_calls_draws_one_page_and_finds_any_call() {
    let page = Page::new();
    let run = page.written_by("run --ring-size 256MiB");
    Observer::run(run, plain("named_calls.py echo 99998")).finish();
    let mut browser = page.open();
    assert_eq!(browser.texts("#position"), ["1–50 of 100,000"]);
    assert!(browser.ask("$$('*').length").as_u64().unwrap() < 2000);
    browser.click("#next");
    assert_eq!(browser.texts("#calls td:first-child")[0], "call-51");
    browser.enter("#filter", &format!("{:032x}", 77_777));
    assert_eq!(browser.texts("#calls td:first-child"), ["call-77778"]);
    browser.enter("#filter", "call-7");
    assert_eq!(browser.texts("#position"), ["1–1 of 1"]);
    assert_eq!(browser.texts(".bar.faulty .label"), ["▲ echo"]);
    browser.close();
}
