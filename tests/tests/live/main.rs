//! Black-box tests on the real kernel. They need root, so plain `cargo test` passes over them.

mod capture;
mod cli;
mod errors;
mod otlp;
mod process_context;
mod protocol;
mod respawn;
mod session_context;
mod targets;
mod workloads;
