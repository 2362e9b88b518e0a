//! correlator finds stale trace context in the traffic of AI agents.
//!
//! Data flows one way: `capture`, `decode`, `model`, `rules`, `output`. The middle three
//! make up the `engine`, which does no I/O and reads no clock.
//!
//! This library is internal. The public interface is the command line: see `docs/interface.md`.

mod capture;
mod cli;
mod context;
mod decode;
mod engine;
mod event;
#[doc(hidden)]
pub mod feed;
#[doc(hidden)]
pub mod fuzz;
mod gate;
mod model;
mod observation;
mod output;
mod place;
mod record;
mod recording;
mod rules;
#[cfg(test)]
mod scenario;
mod span;
mod table;
mod time;

#[doc(hidden)]
pub use cli::main;
