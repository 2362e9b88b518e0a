//! correlator finds stale trace context in the traffic of AI agents.
//!
//! Data flows one way: [`capture`], [`decode`], [`model`], [`rules`], [`output`]. The middle three
//! make up the [`engine`], which does no I/O and reads no clock.

mod capture;
mod cli;
mod context;
mod decode;
mod engine;
mod event;
mod model;
mod observation;
mod output;
mod record;
mod rules;
#[cfg(test)]
mod scenario;
mod table;
mod time;

fn main() -> std::process::ExitCode {
    cli::main()
}
