//! What the head of the report says of a run.

use std::fs;

use correlator_tests::{Collector, Program, Sdk, plain, python, sequence, shell};
use nix::sys::signal::Signal;

use super::page::Page;
use crate::spans::exporting;

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_tells_a_sound_run_from_one_that_proves_nothing() {
    let incomplete = |calls, why| format!("? no findings in {calls}. Coverage is incomplete: {why}.");
    let sound = python(Sdk::New, "../../demo/users.py fixed");
    let crashed = sequence([plain("client.py pipe initialize"), shell("exit 1")]);
    let no_tool = "the command failed with exit code 1, no tool call or other operation was seen";
    for (program, settings, verdict) in [
        (sound.clone(), "", "✔ no findings in 5 calls. Nothing was lost or unreadable.".into()),
        (plain("client.py pipe initialize call"), "", incomplete("2 calls", "no operation could be judged")),
        (shell("true"), "", incomplete("0 calls", "no MCP or A2A call was seen")),
        (crashed, "", incomplete("1 call", no_tool)),
        (sound, "rules.ghost_call = 'off'", incomplete("5 calls", "1 rule switched off")),
    ] {
        let page = Page::new();
        let config = page.file("config");
        fs::write(&config, settings).unwrap();
        page.written_by("run").arg("--config").arg(config).wrapping(program).run();
        let mut browser = page.open();
        assert_eq!(browser.texts("#verdict"), [verdict]);
        assert_eq!(browser.texts("#coverage td").contains(&"ghost_call".into()), !settings.is_empty());
        browser.close();
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_of_a_killed_watch_says_that_it_has_no_data() {
    let (page, target) = (Page::new(), Program::new("cat").start());
    let mut watch = page.written_by(&format!("watch --pid {}", target.pid())).start();
    watch.wait_until_it_says("watching");
    watch.signal(Signal::SIGKILL);
    watch.finish();
    let mut browser = page.open();
    assert!(browser.texts(".warning")[0].starts_with("This report has no data"));
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_of_the_gate_shows_spans() {
    let (page, collector) = (Page::new(), Collector::start("http/protobuf"));
    let mut gate = page.written_by("gate --listen 0").arg("--otlp-endpoint").arg(&collector.url).start();
    let url = format!("http://{}", gate.wait_until_it_says("the gate listens on "));
    exporting(python(Sdk::New, "sdk/cancelled_task.py"), &url, "http/protobuf").run().has_code(0);
    gate.signal(Signal::SIGTERM);
    gate.finish().has_code(0);
    let mut browser = page.open();
    assert_eq!(browser.texts("h2"), ["Findings", "Coverage"]);
    assert_eq!(browser.texts(".where code"), ["write_after_cancel"]);
    browser.close();
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn report_has_the_systems_theme_until_it_is_switched() {
    let page = Page::of(shell("true"));
    let mut browser = page.open();
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.ask(background);
    browser.ask(":scheme dark");
    assert_ne!(browser.ask(background), light);
    browser.click("#theme");
    assert_eq!(browser.ask(background), light);
    browser.close();
}
