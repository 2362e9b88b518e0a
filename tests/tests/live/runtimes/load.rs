//! A busy client and its server come to no harm while correlator attaches and detaches.

use std::thread::sleep;
use std::time::{Duration, Instant};

use correlator_tests::{Certificates, Observer, Process, Runtime, watch};
use nix::sys::signal::Signal;

const DURATION: Duration = Duration::from_secs(60);
/// Of each of the two ways to detach.
const FEWEST_ROUNDS: usize = 3;

/// The clients check every reply, and fail on the first that is wrong or missing.
#[track_caller]
pub fn assert_unharmed(runtime: &Runtime) {
    let certificates = Certificates::make();
    let server = certificates.given_to(runtime.server()).start();
    let url = server.read_line();
    let start = |version: &&str| certificates.given_to(runtime.client(&url)).arg(version).arg("load").start();
    let clients: Vec<_> = runtime.server_versions.iter().map(start).collect();
    for client in &clients {
        assert_eq!(client.read_line(), "loading");
    }

    let began = Instant::now();
    for round in 0.. {
        if round >= FEWEST_ROUNDS && began.elapsed() > DURATION {
            break;
        }
        attach_and_detach(&server, &clients);
    }
    for client in clients {
        let calls: u64 = client.finish().has_code(0).stdout.concat().parse().unwrap();
        assert!(calls > 100, "only {calls} calls were made");
    }
    server.finish().has_code(0);
}

/// It waits for a call from each process, since probes that were never hit would prove nothing.
#[track_caller]
fn attach_and_detach(server: &Process, clients: &[Process]) {
    let command = watch(clients.iter().chain([server]));
    let mut observer = Observer::watch(command.clone());
    observer.wait_for_records(&format!(r#""server_pid":{},"#, server.pid()), 1);
    for client in clients {
        observer.wait_for_records(&format!(r#""client_pid":{},"#, client.pid()), 1);
    }
    observer.interrupt_with_gaps().has_findings(&[]);

    let killed = Observer::watch(command);
    sleep(Duration::from_millis(500));
    killed.process.signal(Signal::SIGKILL);
    assert_eq!(killed.process.finish().code, None, "correlator ended before it was killed");
}
