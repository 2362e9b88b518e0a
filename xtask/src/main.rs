//! Development tasks; `cargo xtask --help` lists them.

mod apt;
mod bench;
mod conda;
mod demo;
mod dist;
mod fuzz;
mod imports;
mod java;
mod lint;
mod node;
mod python;
mod release;
mod runtimes;
mod setup;
mod stamp;
mod test;
mod vm;
mod workspace;

use anyhow::Result;
use clap::Parser;
use workspace::build_correlator;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build target/release/correlator, and install only what that needs
    Build,
    /// Install what the build and the demo need; no system package is among it
    Setup,
    /// Run the linters, the unit tests and the live tests (as root)
    Test {
        /// Run only the tests whose names contain one of these, and no linter
        filters: Vec<String>,
    },
    /// Run the slow checks, as root: the full matrices, packages, other kernels, the soak and fuzzing
    ReleaseCheck,
    /// Run the capture tests and the Debian package on other kernels and on arm64, under QEMU
    Vm(vm::Options),
    /// Fuzz the parsers
    Fuzz(fuzz::Options),
    /// Build a tarball, a Debian package and an OCI image in target/dist
    Dist(workspace::Binary),
    /// Build target/java/correlator-agent.jar, which lets correlator read a JVM's TLS
    JavaAgent,
    /// Measure what correlator costs, as root
    Bench {
        /// `--rounds N`, and any of: engine, scaling, causes, unpaced, large, daemon, ping-pong, python, tls, bystanders, gate
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Watch two small systems of agents, each faulty and then fixed
    Demo,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    match task {
        Task::Build | Task::Dist(_) | Task::Fuzz(_) => setup::for_building(&sh)?,
        Task::JavaAgent => {}
        _ => setup::for_running(&sh)?,
    }
    match task {
        Task::Build => build_correlator(&sh).map(|path| println!("{}", path.display())),
        Task::Setup => Ok(()),
        Task::Test { filters } => test::run(&sh, &filters),
        Task::ReleaseCheck => release::check(&sh),
        Task::Vm(options) => vm::run(&sh, &options),
        Task::Fuzz(options) => fuzz::run(&sh, &options),
        Task::Dist(binary) => dist::run(&sh, &binary),
        Task::JavaAgent => java::build(&sh).map(|path| println!("{}", path.display())),
        Task::Bench { arguments } => bench::run(&sh, &arguments),
        Task::Demo => demo::run(&sh),
    }
}
