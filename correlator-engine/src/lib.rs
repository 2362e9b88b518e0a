//! Events in, records out: the part of correlator that has no I/O and no clock.
//!
//! Data flows from `decode` through `model` to `rules`, and [`Engine`] joins the three.
//! `docs/architecture.md` follows one call through them.
//!
//! This library is internal. The public interface is the command line: see `docs/interface.md`.

pub mod decode;
mod engine;
pub mod fuzz;
mod junction;
mod model;
pub mod record;
pub mod recording;
pub mod replay;
pub mod rules;
#[cfg(any(test, feature = "scenario"))]
pub mod scenario;
pub mod table;
mod wall_clock;
pub mod wire;

pub use engine::Engine;
