//! Output files over a long run: rotation by size and by logrotate, a full disk, and the report of a running `watch`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use correlator_tests::{Browser, Process, Program, logrotate, plain, shell};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::files::Directory;
use crate::loss::{obedient, order};

/// The names of an output's present file and of its earlier ones.
fn parts(directory: &Directory, name: &str) -> Vec<String> {
    let entries = fs::read_dir(directory.path("")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|it| it == name || it.starts_with(&format!("{name}."))).collect()
}

/// Each part must be private, begin with `start`, and have whole lines.
#[track_caller]
fn calls_in(directory: &Directory, parts: &[String]) -> usize {
    let count = |name: &String| {
        let types = directory.types(name);
        assert_eq!(types[0], "start", "{name}");
        assert_eq!(fs::metadata(directory.path(name)).unwrap().mode() & 0o777, 0o600, "{name}");
        types.iter().filter(|it| *it == "call").count()
    };
    parts.iter().map(count).sum()
}

/// Gives what it says.
#[track_caller]
fn replay(directory: &Directory, options: &str, parts: &[String]) -> String {
    let exit = directory.correlator(&format!("replay {options} {}", parts.join(" "))).run();
    exit.has_code(0).stderr.clone()
}

fn end(target: Process, watch: Process) {
    target.finish().has_code(0);
    watch.finish().has_code(0);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn rotated_parts_hold_every_call_and_replay_alone_and_together() {
    let directory = Directory::new();
    let (mut target, watch) =
        directory.watching("--json json --record tape --rotate-size 32KiB --rotate-total off");
    order(&mut target, "calls 100 0");
    order(&mut target, "stale");
    end(target, watch);

    let (json, tape) = (parts(&directory, "json"), parts(&directory, "tape"));
    assert!(json.len() > 1 && tape.len() > 2, "{json:?} {tape:?}");
    assert!(json.iter().chain(&tape).all(|name| directory.read(name).len() <= 32 << 10));
    assert_eq!(calls_in(&directory, &json), 102);
    let said = replay(&directory, "", &tape);
    assert!(said.contains("102 calls seen") && said.contains("session_scoped_context"), "{said}");
    assert!(
        !said.contains("warning") && !said.contains("pids of") && !said.contains("earlier parts"),
        "{said}"
    );
    for part in tape.chunks(1) {
        let said = replay(&directory, "--json alone", part);
        assert!(!said.contains("warning") && said.contains("no findings"), "{part:?}: {said}");
        assert_eq!(said.contains("lacks its earlier parts"), directory.read(&part[0]).contains(r#""part":"#));
        let has_request = directory.read(&part[0]).contains("tools/call");
        assert!(!has_request || directory.read("alone").contains(r#"_service":"#), "{part:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_total_counts_the_files_of_earlier_starts_and_spares_all_others() {
    let directory = Directory::new();
    let (oldest, old, foreign) = ("json.20200101T000000Z", "json.20210101T000000Z", "notes.20200101T000000Z");
    [oldest, old, foreign].iter().for_each(|name| fs::write(directory.path(name), [b'x'; 20_000]).unwrap());
    directory.correlator("run --json json --rotate-size 4KiB -- true").run().has_code(0);
    assert!(directory.path(oldest).exists());

    let (mut target, watch) = directory.watching("--json json --rotate-size 4KiB");
    assert_eq!([oldest, old].map(|name| directory.path(name).exists()), [false, true]);
    order(&mut target, "calls 200 0");
    end(target, watch);
    let json = parts(&directory, "json");
    let total: usize = json.iter().map(|name| directory.read(name).len()).sum();
    assert!((30 << 10..=40 << 10).contains(&total) && directory.path(foreign).exists(), "{total}");
    let ids = json.iter().flat_map(|name| directory.read(name).lines().map(String::from).collect::<Vec<_>>());
    let mut ids: Vec<_> =
        ids.filter_map(|it| serde_json::from_str::<Value>(&it).unwrap()["id"].as_u64()).collect();
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(ids[0]..=201), "the newest are kept");
}

/// Rotates twice, with calls before, between and after. Gives the parts of the recording.
fn under_logrotate(directory: &Directory, directives: &str) -> Vec<String> {
    let (mut target, mut watch) = directory.watching("--json json --record tape");
    let paths = ["json", "tape"].map(|name| directory.path(name).display().to_string()).join(" ");
    let directives = directives.replace("PID", &watch.pid().to_string());
    fs::write(directory.path("rotate.conf"), format!("{paths} {{\nrotate 5\n{directives}\n}}\n")).unwrap();
    for last in [6, 11] {
        order(&mut target, "calls 5 0");
        directory.wait_until_it_has(&mut watch, "json", &format!(r#""id":{last},"#));
        // `copytruncate` loses what is written between its two steps, so the recording must have come to rest.
        let length = || fs::metadata(directory.path("tape")).unwrap().len();
        let (mut seen, mut looks) = (length(), 0);
        watch.wait_for("a recording at rest", || {
            looks = if std::mem::replace(&mut seen, length()) == seen { looks + 1 } else { 0 };
            (looks > 20 && directory.read("tape").contains(&format!(r#""id":{last},"#))).then_some(())
        });
        let rotate = logrotate().arg("--force").arg("--state").arg(directory.path("state"));
        rotate.arg(directory.path("rotate.conf")).run().has_code(0);
        if directives.contains("HUP") {
            directory.wait_until_it_has(&mut watch, "json", "start");
            directory.wait_until_it_has(&mut watch, "tape", "found");
        }
    }
    order(&mut target, "calls 5 0");
    end(target, watch);
    let (json, tape) = (parts(directory, "json"), parts(directory, "tape"));
    assert_eq!((json.len(), tape.len(), calls_in(directory, &json)), (3, 3, 16));
    let said = replay(directory, "", &tape);
    assert!(said.contains("16 calls seen") && !said.contains("pids of"), "{said}");
    replay(directory, "--json alone", &["tape".into()]);
    assert_eq!(directory.read("alone").matches(r#""client_service":"obedient.py""#).count(), 5);
    tape
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn logrotate_renames_the_files_and_sends_a_hangup() {
    for create in ["nocreate", "create 644"] {
        let directory = Directory::new();
        let tape = under_logrotate(
            &directory,
            &format!("{create}\nsharedscripts\npostrotate\nkill -HUP PID\nendscript"),
        );
        tape.chunks(1)
            .chain([&tape[..]])
            .for_each(|parts| drop(replay(&directory, "--fail-on confirmed", parts)));
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn logrotate_copies_and_truncates_the_files() {
    under_logrotate(&Directory::new(), "copytruncate");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_link_that_is_left_in_a_rotated_files_place_is_not_followed() {
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching("--json json");
    fs::rename(directory.path("json"), directory.path("moved")).unwrap();
    std::os::unix::fs::symlink("earlier", directory.path("json")).unwrap();
    std::os::unix::fs::lchown(directory.path("json"), Some(4242), None).unwrap();
    watch.signal(Signal::SIGHUP);
    assert!(watch.wait_until_it_says("the old file stays open").contains("another user's symbolic link"));
    order(&mut target, "calls 1 0");
    end(target, watch);
    directory.is_untouched();
    assert_eq!(directory.types("moved"), ["start", "call", "call", "summary"]);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_files_and_the_report_recover_from_a_full_disk() {
    let (directory, mut target) = (Directory::new(), obedient());
    fs::create_dir(directory.path("disk")).unwrap();
    let mount =
        shell(r#"mount -t tmpfs -o size=2m none "$1" && shift && exec "$@""#).arg(directory.path("disk"));
    let options = "--json disk/json --html disk/html --rotate-size 16KiB --update-every 1";
    let watch = directory.service(&format!("watch --pid {} {options}", target.pid()));
    let mut watch = Program::new("unshare").arg("--mount").followed_by(mount).followed_by(watch).start();
    watch.wait_until_it_says("watching");
    let disk = format!("/proc/{}/root{}", watch.pid(), directory.path("disk").display());
    let has = |name: &str, text: &str| fs::read_to_string(format!("{disk}/{name}")).ok()?.find(text);
    watch.wait_for("the first report", || has("html", "\"as_of\":\"2"));

    fs::write(format!("{disk}/filler"), vec![0; 2 << 20]).unwrap_err();
    order(&mut target, "initialize");
    order(&mut target, "calls 100 0");
    watch.wait_until_it_says("cannot write to disk/json");
    assert!(watch.wait_until_it_says("is not current").contains("No space left"));
    assert!(has("html", "]}</script>").is_some(), "the last report stays whole");

    fs::remove_file(format!("{disk}/filler")).unwrap();
    order(&mut target, "calls 100 0");
    watch.wait_for("the last call", || has("json", r#""id":201,"#));
    watch.wait_for("a current report", || has("html", r#""calls":201"#));
    assert_eq!(has("json", r#"{"type":"start""#), Some(0));
    target.finish().has_code(0);
    assert!(watch.finish().has_code(125).stderr.contains("disk/json lacks up to"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_report_of_a_running_watch_shows_its_findings_and_changes_only_with_them() {
    let directory = Directory::new();
    let (mut target, mut watch) = directory.watching("--html report.html --strict --update-every 1");
    order(&mut target, "stale");
    directory.wait_until_it_has(&mut watch, "report.html", r#""calls":2,"#);
    let mut browser = Browser::open(&directory.path("report.html"));
    assert!(browser.text("#verdict").contains("1 confirmed"));
    assert!(browser.text("#top .title").contains("while correlator was running"));
    browser.close();

    // Another `watch` has the same rhythm, so two of its reports span a turn of the first.
    let page = directory.read("report.html");
    let mut busy = obedient();
    let mut clock =
        directory.service(&format!("watch --pid {} --html clock --update-every 1", busy.pid())).start();
    clock.wait_until_it_says("watching");
    for calls in 1..=2 {
        order(&mut busy, "calls 1 0");
        directory.wait_until_it_has(&mut clock, "clock", &format!(r#""calls":{calls},"#));
    }
    assert!(page == directory.read("report.html"), "it was written again with nothing new");
    end(busy, clock);

    directory.refuses("run --html report.html -- true", 125, "in use by another correlator");
    end(target, watch);
    assert!(directory.read("report.html").contains(r#""as_of":null"#));
    assert_eq!(parts(&directory, "report"), ["report.html"]);
    assert_eq!(fs::metadata(directory.path("report.html")).unwrap().mode() & 0o777, 0o600);
    assert!(!directory.path(".report.html.new").exists());
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_run_that_is_told_to_rotate_keeps_every_part() {
    let directory = Directory::new();
    let run = directory.correlator("run --json json --rotate-size 4KiB");
    run.wrapping(plain("named_calls.py echo 200")).run().has_code(0);
    let json = parts(&directory, "json");
    assert!(json.len() > 10 && calls_in(&directory, &json) >= 200, "{json:?}");
    directory.refuses("run --json new --rotate-size 1MiB --rotate-total 1MiB -- true", 2, "at least twice");
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn files_that_are_mounted_by_themselves_are_rotated_and_kept_current_in_place() {
    let (directory, mut target) = (Directory::new(), obedient());
    ["json", "html", "outer-json", "outer-html"]
        .iter()
        .for_each(|name| fs::write(directory.path(name), "").unwrap());
    let mount =
        r#"cd "$1" && shift && mount --bind outer-json json && mount --bind outer-html html && exec "$@""#;
    let options = "--json json --html html --rotate-size 16KiB --update-every 1";
    let watch = directory.service(&format!("watch --pid {} {options}", target.pid()));
    let mount = shell(mount).arg(directory.path(""));
    let mut watch = Program::new("unshare").arg("--mount").followed_by(mount).followed_by(watch).start();
    watch.wait_until_it_says("watching");
    order(&mut target, "calls 100 0");
    directory.wait_until_it_has(&mut watch, "outer-html", r#""calls":100,"#);
    end(target, watch);
    let mut json = parts(&directory, "json");
    json.retain(|name| name != "json");
    json.push("outer-json".into());
    assert!(json.len() > 2 && calls_in(&directory, &json) == 100, "{json:?}");
    assert_eq!(directory.read("outer-html").matches(r#""as_of":null"#).count(), 1);
}
