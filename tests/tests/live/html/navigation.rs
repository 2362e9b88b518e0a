//! The URL, the history and the keyboard's focus.

use correlator_tests::{Browser, plain};
use serde_json::json;

use super::page::Page;

/// The filter, "suspect only", the order and the rows on show.
#[track_caller]
fn assert_table(browser: &mut Browser, expected: (&str, bool, &str, &str)) {
    let controls =
        "[$('#filter').value, $('#suspect').checked, $('#order').value, $('#position').textContent]";
    assert_eq!(browser.ask(controls), json!(expected));
}

/// The element has the focus, and is in the window.
#[track_caller]
fn assert_focus(browser: &mut Browser, selector: &str) {
    let focused = browser.ask("document.activeElement.outerHTML.slice(0, 200)");
    assert_eq!(
        browser.ask(&format!("document.activeElement.matches({})", json!(selector))),
        true,
        "{focused}"
    );
    let is_in_sight =
        "((box) => box.bottom > 0 && box.top < innerHeight)(document.activeElement.getBoundingClientRect())";
    assert_eq!(browser.ask(is_in_sight), true, "{focused}");
}

fn entries(browser: &mut Browser) -> u64 {
    browser.ask("history.length").as_u64().unwrap()
}

fn fragment(browser: &mut Browser) -> String {
    browser.ask("location.hash").as_str().unwrap().into()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn controls_of_the_table_are_in_the_url() {
    Page::of(plain("varied_calls.py")).in_each_browser(|browser| {
        let before = entries(browser);
        browser.click("#filter");
        browser.ask(":type tools/call echoo");
        browser.ask(":press Backspace");
        assert_eq!(entries(browser), before + 1);
        assert_eq!(fragment(browser), "#calls&filter=tools%2Fcall+echo");

        browser.click("#order + .pager #next");
        browser.ask(":press Enter");
        assert_focus(browser, "#next");
        assert_table(browser, ("tools/call echo", false, "earliest", "51–61 of 61"));
        browser.ask("$('#order').focus()");
        browser.ask(":type l");
        browser.click("#next");
        let link = fragment(browser);
        assert_eq!(link, "#calls&filter=tools%2Fcall+echo&order=latest&page=2");
        browser.click("#suspect");
        browser.ask(":reload");
        assert_table(browser, ("tools/call echo", true, "latest", "No call matches"));

        for expected in [
            ("tools/call echo", false, "latest", "51–61 of 61"),
            ("tools/call echo", false, "latest", "1–50 of 61"),
            ("tools/call echo", false, "earliest", "51–61 of 61"),
            ("tools/call echo", false, "earliest", "1–50 of 61"),
            ("", false, "earliest", "1–50 of 67"),
        ] {
            browser.ask(":back");
            assert_table(browser, expected);
        }
        browser.ask(":forward");
        assert_table(browser, ("tools/call echo", false, "earliest", "1–50 of 61"));

        browser.ask(&format!(":open {link}"));
        assert_table(browser, ("tools/call echo", false, "latest", "51–61 of 61"));
        assert_eq!(browser.texts("#calls td:first-child").last().unwrap(), "call-7");
        assert_focus(browser, "#calls h2");
        browser.ask(":open #calls&order=constructor&page=99&filter=%");
        assert_table(browser, ("%", false, "earliest", "No call matches"));
        browser.ask(":open #calls&page=99");
        assert_table(browser, ("", false, "earliest", "51–67 of 67"));
    });
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn open_finding_is_in_the_url_and_the_focus_follows_the_view() {
    let page = Page::of(plain("many_sessions.py 2"));
    // The last is a notice, which is closed at first.
    let fingerprint = page.data()["run"]["defects"][3]["fingerprint"].as_str().unwrap().to_owned();
    let card = format!("#finding-{fingerprint}");
    let (summary, list) = (format!("{card} > summary"), format!("{card} .list"));
    let is_open = |browser: &mut Browser| browser.ask(&format!("$('{card}').open")) == true;
    page.in_each_browser(|browser| {
        assert!(!is_open(browser));
        browser.click(&summary);
        let link = fragment(browser);
        assert_eq!(link, format!("#finding={fingerprint}"));
        browser.ask(":back");
        assert!(!is_open(browser));
        browser.ask(":forward");
        assert!(is_open(browser));
        browser.ask(":reload");
        assert!(is_open(browser));

        browser.ask(&format!("$('{list}').focus()"));
        browser.ask(":press Enter");
        assert_focus(browser, "#calls h2");
        browser.ask(":press Tab");
        assert_focus(browser, "#filter");
        assert_table(browser, (&format!("finding:{fingerprint}"), false, "earliest", "1–30 of 30"));
        let verdict = "#calls tr:last-child .verdict";
        browser.click(verdict);
        assert_focus(browser, &summary);
        browser.ask(":back");
        assert_focus(browser, verdict);
        browser.ask(":back");
        assert_focus(browser, &list);
        assert_table(browser, ("", false, "earliest", "1–41 of 41"));
        browser.ask(":forward");
        assert_focus(browser, verdict);

        browser.click("nav a:last-of-type");
        assert_focus(browser, "#coverage h2");
        browser.ask(":back");
        assert_focus(browser, "nav a:last-of-type");

        browser.ask(&format!(":open {link}"));
        assert!(is_open(browser));
        assert_focus(browser, &summary);
        browser.ask(":press Enter");
        assert!(!is_open(browser));
        browser.ask(":reload");
        assert!(!is_open(browser));
        browser.ask(":back");
        assert!(is_open(browser));

        browser.ask(":open #finding=0123456789abcdef");
        assert_eq!(
            browser.text("#findings .warning"),
            "The link names the finding 0123456789abcdef, which is not in this report."
        );
    });
}
