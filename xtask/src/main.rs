//! Development tasks; `cargo xtask --help` lists them.

mod apt;
mod bench;
mod demo;
mod dist;
mod node;
mod python;
mod setup;
mod stamp;
mod test;
mod vm;
mod workspace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what the build, the tests and the demo need
    Setup,
    /// Run the linters, the unit tests, the live tests (as root), then `dist`, `vm` and the soak
    Test {
        /// Run only the live tests whose names contain one of these, and nothing after them
        filters: Vec<String>,
    },
    /// Run the capture tests on Linux 6.1 and 6.12, under QEMU
    Vm(vm::Options),
    /// Build a tarball and a Debian package in target/dist
    Dist(workspace::Binary),
    /// Measure what correlator costs, as root
    Bench {
        /// `--rounds N`, and any of: ping-pong, large, python, bystanders, engine, daemon
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Watch a small pipeline of agents, faulty and then fixed
    Demo,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    match task {
        Task::Setup | Task::Test { .. } => setup::run(&sh)?,
        Task::Dist(_) => setup::for_building(&sh)?,
        _ => setup::for_running(&sh)?,
    }
    match task {
        Task::Setup => Ok(()),
        Task::Test { filters } => test::run(&sh, &filters),
        Task::Vm(options) => vm::run(&sh, &options),
        Task::Dist(binary) => dist::run(&sh, &binary),
        Task::Bench { arguments } => bench::run(&sh, &arguments),
        Task::Demo => demo::run(&sh),
    }
}
