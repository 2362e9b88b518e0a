//! A real Prometheus, with the example alerts loaded.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::collector::listening_port;
use crate::program::root;
use crate::{Process, Program};

fn unpacked(command: &str) -> Program {
    let path = root().join("target/debian/prometheus/usr/bin").join(command);
    assert!(path.exists(), "{} is missing: run `cargo xtask test`", path.display());
    Program::new(path)
}

/// Runs in the root of the workspace.
pub fn promtool(arguments: &str) -> Process {
    let mut command = unpacked("promtool").args(arguments).command();
    command.current_dir(root());
    Process::spawn(command)
}

/// Gives the status and the body.
pub fn http_get(address: &str, path: &str) -> (u16, String) {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

pub struct Prometheus {
    address: String,
    process: Process,
    _directory: TempDir,
}

impl Prometheus {
    pub fn scraping(target: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [root().join("packaging/alerts.yml")],
            "scrape_configs": [{ "job_name": "correlator", "static_configs": [{ "targets": [target] }] }],
        });
        fs::write(directory.path().join("prometheus.yml"), config.to_string()).unwrap();
        let options =
            "--web.listen-address=127.0.0.1:0 --config.file=prometheus.yml --storage.tsdb.path=data";
        let mut command = unpacked("prometheus").args(options).command();
        command.current_dir(directory.path());
        let mut process = Process::spawn(command);
        let pid = process.pid();
        let port = process.wait_for("the listener of Prometheus", || listening_port(pid));
        Self { address: format!("127.0.0.1:{port}"), process, _directory: directory }
    }

    /// Waits until a query has a result, and gives the labels of each series in it.
    #[track_caller]
    pub fn wait_for(&mut self, query: &str) -> Vec<Value> {
        self.process.wait_for(query, || labels(&self.address, query).filter(|series| !series.is_empty()))
    }

    /// The labels of each series in the result, or `None` if the query is refused.
    pub fn ask(&self, query: &str) -> Option<Vec<Value>> {
        labels(&self.address, query)
    }
}

fn labels(address: &str, query: &str) -> Option<Vec<Value>> {
    let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let answer: Value =
        serde_json::from_str(&http_get(address, &format!("/api/v1/query?query={encoded}")).1).ok()?;
    Some(answer["data"]["result"].as_array()?.iter().map(|series| series["metric"].clone()).collect())
}
