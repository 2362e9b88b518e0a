//! correlator finds stale trace context in the traffic of AI agents.
//!
//! `capture` takes events from the kernel, the `correlator-engine` crate turns them into records, and
//! `output` writes those. `gate` receives spans, `keeper` holds the privilege apart, and `cli` joins it all.
//!
//! The public interface is the command line: see `docs/interface.md`.

mod capture;
mod cli;
mod gate;
mod keeper;
mod output;

fn main() -> std::process::ExitCode {
    cli::main()
}
