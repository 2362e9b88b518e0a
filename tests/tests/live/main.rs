//! Black-box tests on the real kernel. They need root, so plain `cargo test` passes over them.

mod a2a;
mod capture;
mod cli;
mod config;
mod demo;
mod doctor;
mod errors;
mod gate;
mod gateway;
mod ghost;
mod grpc;
mod html;
mod http2;
mod memory;
mod metrics;
mod otlp;
mod privilege;
mod process_context;
mod protocol;
mod respawn;
mod service;
mod session_context;
mod spans;
mod targets;
mod terminal;
mod workloads;
