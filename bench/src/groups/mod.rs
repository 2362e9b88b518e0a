//! The rows of the table, in groups that can be measured alone.

mod agent;
mod daemon;
mod engine;
mod fleet;
mod gate;
mod kept;
mod pods;
mod tls;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::{figures, setup::Setup};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Group {
    Engine,
    Scaling,
    Causes,
    Unpaced,
    Large,
    Daemon,
    PingPong,
    Python,
    Tls,
    Bystanders,
    Gate,
    Fleet,
    Pods,
}

/// Measures all groups if none is chosen. One that fails does not stop the others.
pub fn measure(setup: &Setup, chosen: &[Group]) -> Result<()> {
    figures::print_head(&setup.released);
    let mut failed = Vec::new();
    for group in if chosen.is_empty() { Group::value_variants() } else { chosen } {
        let outcome = match group {
            Group::Engine => engine::speed(setup),
            Group::Scaling => engine::scaling(setup),
            Group::Causes => engine::causes(setup),
            Group::Unpaced => kept::unpaced(setup),
            Group::Large => kept::large(setup),
            Group::Daemon => daemon::measure(setup),
            Group::PingPong => agent::ping_pong(setup),
            Group::Python => agent::python(setup),
            Group::Tls => tls::measure(setup),
            Group::Bystanders => agent::bystanders(setup),
            Group::Gate => gate::measure(setup),
            Group::Fleet => fleet::measure(setup),
            Group::Pods => pods::measure(setup),
        };
        if let Err(error) = outcome {
            eprintln!("{group:?}: {error:#}");
            failed.push(group);
        }
    }
    ensure!(failed.is_empty(), "the table lacks rows of {failed:?}");
    Ok(())
}
