//! What a person sees while it runs: the status line, `--calls` and colour.

use correlator_tests::{Observer, Process, binary, correlator, plain};
use serde_json::Value;

const STATUS: &str = "3 calls, 1 session, 0 confirmed, 1 suspected, 0 notices, 0 B lost";

fn paused_agent() -> Process {
    let agent = plain("client.py pipe pause initialize stale call pause").start();
    assert_eq!(agent.read_line(), "paused");
    agent
}

fn watch_on_a_terminal(no_color: &str) -> Value {
    let mut agent = paused_agent();
    let watch = plain("on_terminal.py")
        .arg(STATUS)
        .arg(binary())
        .args(&format!("watch --calls --pid {}", agent.pid()));
    let terminal = watch.env("TERM", "xterm").env("NO_COLOR", no_color).start();
    assert_eq!(terminal.read_line(), "ready");
    agent.write_line("");
    let shown = serde_json::from_str(&terminal.read_line()).unwrap();
    terminal.finish().has_code(0);
    shown
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn status_line_stays_at_the_foot_with_colour_or_without() {
    for no_color in ["", "1"] {
        let shown = watch_on_a_terminal(no_color);
        let lines = |when: &str| serde_json::from_value::<Vec<String>>(shown[when].clone()).unwrap();
        let (mut before, after) = (lines("before"), lines("after"));
        assert_eq!(before.pop().unwrap(), STATUS);
        assert_eq!(before.iter().filter(|line| line.contains("] -> plain")).count(), 3, "{before:#?}");
        assert!(
            !before.iter().chain(&after).any(|line| line.contains("B lost") || line.contains("^C")),
            "{after:#?}"
        );
        assert_eq!(shown["written"].as_str().unwrap().contains('\x1b'), no_color.is_empty());
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn piped_output_is_plain_lines_and_calls_are_printed_only_if_asked() {
    for (option, lines) in [("--calls", 3), ("", 0)] {
        let mut agent = paused_agent();
        let observer = Observer::watch(
            correlator(&format!("watch {option} --pid {}", agent.pid())).env("TERM", "xterm"),
        );
        agent.write_line("");
        agent.finish().has_code(0);
        let text = observer.finish().exit.stderr;
        assert!(!text.contains(['\x1b', '\r']) && !text.contains("B lost"), "{text:?}");
        assert_eq!(text.matches("] -> plain").count(), lines, "{text}");
        assert_eq!(text.matches("suspect: session_scoped_context").count(), lines / 3, "{text}");
    }
}
