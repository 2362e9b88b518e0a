//! Measures what correlator costs. `docs/performance.md` has the method and the figures.

mod cgroup;
mod engine;
mod feed;
mod figures;
mod floor;
mod live;
mod messages;
mod observers;
mod soak;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
enum Task {
    /// Print the figures as a Markdown table
    Measure {
        #[arg(long)]
        correlator: PathBuf,
        /// The object file of the copy-only probe
        #[arg(long)]
        floor: PathBuf,
        #[arg(long)]
        python: PathBuf,
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
        /// All of them, if none is named
        groups: Vec<Group>,
    },
    /// Fail unless memory stays flat and bounded
    Soak {
        #[arg(default_value_t = 10_000_000)]
        calls: u64,
    },
    /// Run the engine once, for a profiler
    Profile {
        calls: u64,
        #[arg(default_value_t = 512)]
        size: usize,
    },
    #[command(subcommand, hide = true)]
    Workload(workload::Workload),
    #[command(hide = true)]
    Floor { object: PathBuf, ready: PathBuf, pids: Vec<u32> },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    PingPong,
    Large,
    Python,
    Bystanders,
    Engine,
    Daemon,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Measure { correlator, floor, python, rounds, groups } => {
            let live = live::Live { tools: observers::Tools { correlator, floor }, rounds: rounds.into() };
            println!("| Measure | Median (least to greatest) |\n|---|---|");
            let mut chosen =
                Group::value_variants().iter().filter(|group| groups.is_empty() || groups.contains(group));
            chosen.try_for_each(|group| match group {
                Group::PingPong => live.ping_pong(),
                Group::Large => live.large_messages(),
                Group::Python => live.python(&python),
                Group::Bystanders => live.bystanders(),
                Group::Engine => engine::measure(live.rounds),
                Group::Daemon => live.daemon(),
            })
        }
        Task::Soak { calls } => soak::run(calls),
        Task::Profile { calls, size } => {
            let cost = engine::cost(engine::Load { calls, size, ..engine::PLAIN })?;
            println!("{:.2} µs a call", cost * 1e6);
            Ok(())
        }
        Task::Workload(workload) => workload.run(),
        Task::Floor { object, ready, pids } => floor::run(&object, &ready, &pids),
    }
}
