//! A real OTLP collector, rotel, which prints all that it receives.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::program::interpreter;
use crate::{Process, Program};

pub struct Collector {
    pub url: String,
    process: Process,
    _directory: TempDir,
}

impl Collector {
    /// Starts a collector whose `url` speaks this value of `--otlp-protocol`.
    pub fn start(protocol: &str) -> Self {
        let (wanted, unused) = if protocol == "grpc" { ("grpc", "http") } else { ("http", "grpc") };
        let directory = TempDir::new().unwrap();
        // rotel always opens both listeners and needs two distinct addresses, even with port 0.
        let mut process = Program::new(executable())
            .args("start --exporter blackhole --debug-log traces --debug-log logs")
            .args(&format!("--otlp-{wanted}-endpoint 127.0.0.1:0 --otlp-{unused}-endpoint 127.0.0.2:0"))
            .args("--debug-log-verbosity detailed --pid-file")
            .arg(directory.path().join("pid"))
            .start();
        let pid = process.pid();
        let port = process.wait_for("the collector's listener", || listening_port(pid));
        Self { url: format!("http://127.0.0.1:{port}"), process, _directory: directory }
    }

    /// Waits for a log record and this many spans, and returns the printed lines with single spaces.
    pub fn finish_after(self, spans: usize) -> Vec<String> {
        self.finish_after_all(1, spans)
    }

    pub fn finish_after_all(self, logs: usize, spans: usize) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        let count = |lines: &[String], prefix| lines.iter().filter(|line| line.starts_with(prefix)).count();
        while count(&lines, "LogRecord #") < logs || count(&lines, "Span #") < spans {
            lines.push(self.process.read_line());
        }
        self.process.signal(Signal::SIGTERM);
        lines.extend(self.process.finish().stdout);
        lines.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }
}

/// The package keeps its binary beside its modules.
fn executable() -> PathBuf {
    let query = "import sysconfig; print(sysconfig.get_path('platlib'))";
    let packages = interpreter("tools").arg("-c").arg(query).run().stdout.concat();
    PathBuf::from(packages).join("rotel/rotel-agent")
}

/// The port on which a process listens at 127.0.0.1, for rotel does not print it.
pub(crate) fn listening_port(pid: u32) -> Option<u16> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    let open: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    fs::read_to_string(format!("/proc/{pid}/net/tcp")).ok()?.lines().find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields[1].strip_prefix("0100007F:")?, 16).ok()?;
        open.contains(&format!("socket:[{}]", fields[9]).into()).then_some(port)
    })
}
