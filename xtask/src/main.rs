//! Development tasks; `cargo xtask --help` lists them.

mod apt;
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
    /// Run the linters, the unit tests, the live tests (as root), then `dist` and `vm`
    Test {
        /// Run only the live tests whose names contain one of these, and neither `dist` nor `vm`
        filters: Vec<String>,
    },
    /// Run the capture tests on Linux 6.1 and 6.12, under QEMU
    Vm(vm::Options),
    /// Build a tarball and a Debian package in target/dist
    Dist(workspace::Binary),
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
        Task::Demo => demo::run(&sh),
    }
}
