//! Measures what correlator costs. `docs/performance.md` has the method and the figures.

mod cgroup;
mod cluster;
mod feed;
mod figures;
mod floor;
mod footprint;
mod groups;
mod join_records;
mod link;
mod loads;
mod messages;
mod observers;
mod runtimes;
mod setup;
mod soak;
mod users;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Print the figures as a Markdown table
    Measure {
        #[command(flatten)]
        setup: setup::Setup,
        /// All of them, if none is named
        groups: Vec<groups::Group>,
    },
    /// Fail unless memory stays flat and bounded
    Soak {
        #[arg(default_value_t = 10_000_000)]
        calls: u64,
    },
    /// Give the engine one load, and print the seconds of CPU that it took
    Profile {
        #[command(subcommand)]
        load: loads::Load,
        /// Do so this many times, for a profiler
        #[arg(long, global = true, default_value_t = 1)]
        repeat: u32,
    },
    #[command(subcommand, hide = true)]
    Workload(workload::Workload),
    #[command(hide = true)]
    Floor { object: PathBuf, ready: PathBuf, pids: Vec<u32> },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Measure { setup, groups } => groups::measure(&setup, &groups),
        Task::Soak { calls } => soak::run(calls),
        Task::Profile { load, repeat } => {
            (0..repeat).try_for_each(|_| load.run().map(|seconds| println!("{seconds:.6}")))
        }
        Task::Workload(workload) => workload.run(),
        Task::Floor { object, ready, pids } => floor::run(&object, &ready, &pids),
    }
}
