//! Development tasks: `cargo xtask setup`, `cargo xtask test` and `cargo xtask demo`.

mod demo;
mod node;
mod python;
mod setup;
mod stamp;
mod test;
mod workspace;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what the build, the tests and the demo need
    Setup,
    /// Run the linters, the unit tests and, as root, the live tests
    Test {
        /// Run only the live tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Watch a small pipeline of agents, faulty and then fixed
    Demo,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = workspace::shell()?;
    setup::run(&sh)?;
    match task {
        Task::Setup => Ok(()),
        Task::Test { filters } => test::run(&sh, &filters),
        Task::Demo => demo::run(&sh),
    }
}
