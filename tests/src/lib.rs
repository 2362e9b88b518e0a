//! The harness of the live tests, which run the `correlator` binary on real programs and a real kernel.
//!
//! `cargo xtask test FILTER` sets everything up and runs them. Once it has, as root:
//! `cargo test -p correlator-tests --test live -- --ignored FILTER`.

mod browser;
mod certificates;
mod cgroup;
mod cluster;
mod collector;
mod guest;
mod network;
mod observer;
mod process;
mod program;
mod prometheus;
mod report;
mod runtime;
mod tools;
mod unprivileged;

pub use browser::Browser;
pub use certificates::Certificates;
pub use cgroup::Cgroup;
pub use cluster::Cluster;
pub use collector::Collector;
pub use guest::assert_in_guest;
pub use network::Network;
pub use observer::{Observer, observe};
pub use process::{Exit, Process, poll};
pub use program::{
    Program, Sdk, binary, correlator, node, plain, python, sequence, shell, traceparent, watch,
};
pub use prometheus::{Prometheus, http_get, promtool};
pub use report::Report;
pub use runtime::{Runtime, bun, deno, installed};
pub use tools::{actionlint, code_in_manual, in_checkout, logrotate, pytest, read_document};
pub use unprivileged::{Unprivileged, as_observer, kernel_version};
