//! The Java agent by itself, with no probes: what it announces, and that it harms no program.
//!
//! The tests use the JDK on `PATH`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use correlator_tests::{Certificates, Exit, Program, in_checkout, shell};
use tempfile::NamedTempFile;

const READ: u64 = 0;
const WRITE: u64 = 1;

fn agent() -> PathBuf {
    in_checkout("target/java/correlator-agent.jar").canonicalize().expect("run `cargo xtask test`")
}

fn with_agent() -> Program {
    Program::new("java").arg(format!("-javaagent:{}", agent().display()))
}

fn running(java: Program, command_line: &str) -> Program {
    java.arg("-cp").arg(in_checkout("target/java/programs.jar")).args(command_line)
}

#[track_caller]
fn is_quiet(exit: &Exit) {
    assert_eq!(exit.has_code(0).stderr, "");
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

struct Note {
    cipher: u64,
    sequence: u64,
    data: Vec<u8>,
}

/// By the end of the record, and its flow.
type Notes = HashMap<(Vec<u8>, u64), Note>;

/// Logs each of the program's writes to /dev/null.
fn traced(program: Program, log: &Path) -> Program {
    let strace = Program::new("strace").args("-f --seccomp-bpf -qq -e trace=write -e signal=none");
    strace.args("-P /dev/null -xx -s 65536 -o").arg(log).wrapping(program)
}

fn notes_in(log: &Path) -> Notes {
    let mut notes = Notes::new();
    for written in fs::read_to_string(log).unwrap().lines().filter_map(|line| line.split('"').nth(1)) {
        let bytes = from_hex(&written.replace("\\x", ""));
        assert_eq!(&bytes[..8], b"corrTLS1");
        let number = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
        let note = Note { cipher: number(8), sequence: number(16), data: bytes[40..].to_vec() };
        assert!(notes.insert((bytes[24..32].to_vec(), number(32)), note).is_none(), "announced twice");
    }
    notes
}

/// Compares the notes with what `Records.java` saw on the wire.
fn are_the_records(mut notes: Notes, directions: &[String]) {
    // Five cipher suites, three kinds of connection and two directions.
    assert_eq!(directions.len(), 30);
    let mut ciphers = HashSet::from([0]);
    for (direction, flow) in directions.iter().flat_map(|it| [(it, READ), (it, WRITE)]) {
        let words: Vec<_> = direction.split(' ').collect();
        let (name, sent, tails) = (words[0], from_hex(words[1]), &words[2..]);
        let (mut data, mut next, earlier_ciphers) = (Vec::new(), None, ciphers.len());
        for tail in tails {
            let note = notes.remove(&(from_hex(tail), flow));
            let note = note.unwrap_or_else(|| panic!("{name}: no note of {tail} with flow {flow}"));
            if note.sequence == 0 {
                assert!(ciphers.insert(note.cipher), "{name}: the id is 0, or another cipher's");
            } else {
                assert_eq!(Some((note.cipher, note.sequence)), next, "{name}");
            }
            next = Some((note.cipher, note.sequence + 1));
            data.extend(note.data);
        }
        assert!(data == sent, "{name}: the notes with flow {flow} hold other data");
        assert!(ciphers.len() >= earlier_ciphers + 2, "{name}: the keys never changed");
    }
    assert_eq!(notes.len(), 0, "DTLS, or a record in the clear, was announced");
}

#[test]
#[ignore = "needs a JDK: cargo xtask test"]
fn each_encrypted_record_is_announced_with_only_its_application_data() {
    let (certificates, log) = (Certificates::make(), NamedTempFile::new().unwrap());
    // The JDK's own classes, and so the hook and its callers, are otherwise taken on trust.
    let records = running(with_agent().arg("-Xverify:all"), "Records");
    let exit = certificates.given_to(traced(records, log.path())).run();
    is_quiet(&exit);
    are_the_records(notes_in(log.path()), &exit.stdout);
}

#[test]
#[ignore = "needs a JDK: cargo xtask test"]
fn running_jvm_takes_the_agent_once_and_shows_that_it_has_it() {
    let (certificates, log) = (Certificates::make(), NamedTempFile::new().unwrap());
    let records = running(Program::new("java"), "Records pause");
    let records = shell(r#"echo $$; exec "$@""#).followed_by(records);
    let mut jvm = certificates.given_to(traced(records, log.path())).start();
    let pid = jvm.read_line();
    assert_eq!(jvm.read_line(), "paused");
    let has_agent = || {
        let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        descriptors.any(|entry| fs::read_link(entry.unwrap().path()).is_ok_and(|file| file == agent()))
    };
    assert!(!has_agent());
    for _ in 0..2 {
        Program::new("jcmd").arg(&pid).arg("JVMTI.agent_load").arg(agent()).run().has_code(0);
    }
    assert!(has_agent());
    jvm.write_line("");
    let exit = jvm.finish();
    // From version 21 the JVM itself warns of an agent that comes late.
    assert!(!exit.has_code(0).stderr.contains("correlator-agent:"), "{}", exit.stderr);
    are_the_records(notes_in(log.path()), &exit.stdout);
}

#[test]
#[ignore = "needs a JDK: cargo xtask test"]
fn programs_work_with_the_agent_while_nobody_observes() {
    let certificates = Certificates::make();
    for (server, client, version) in [
        ("Program", "Program", "http1"),
        ("Program", "-Dsockets=true Program", "http1"),
        ("JettyProgram", "Program", "http2"),
    ] {
        let server = certificates.given_to(running(with_agent(), server).arg("server")).start();
        let client = running(with_agent(), client).arg("client").arg(server.read_line()).arg(version);
        is_quiet(&certificates.given_to(client.args("stale fresh large parallel")).run());
        is_quiet(&server.finish());
    }
}

#[test]
#[ignore = "needs root and a JDK: cargo xtask test"]
fn plaintext_never_goes_to_a_file_in_the_place_of_dev_null() {
    let (certificates, file) = (Certificates::make(), NamedTempFile::new().unwrap());
    let replace = shell(r#"mount --bind "$1" /dev/null && shift && exec "$@""#).arg(file.path());
    let records = Program::new("unshare").arg("--mount").wrapping(replace);
    let exit = certificates.given_to(records.followed_by(running(with_agent(), "Records"))).run();
    assert_eq!(exit.has_code(0).stdout.len(), 30);
    assert_eq!(exit.stderr.lines().count(), 1, "{}", exit.stderr);
    assert!(exit.stderr.contains("/dev/null is not a device"), "{}", exit.stderr);
    assert_eq!(fs::read(file.path()).unwrap(), b"");
}

#[test]
#[ignore = "needs a JDK: cargo xtask test"]
fn patcher_changes_only_calls_of_ciphers_and_survives_damaged_classes() {
    let class_path = format!("{}:{}", agent().display(), in_checkout("target/java/programs.jar").display());
    let exit =
        Program::new("java").arg("-cp").arg(class_path).args("correlator.agent.Mutations 1 10000").run();
    is_quiet(&exit);
    // A JDK that used a cipher in one more class would have records that the agent misses.
    let of_tls: Vec<_> = exit.stdout.iter().filter(|name| !name.starts_with("DTLS")).collect();
    assert_eq!(of_tls, ["OutputRecord.class", "SSLEngineInputRecord.class", "SSLSocketInputRecord.class"]);
}
