//! The decoder, driven by the events that capture would give it.

mod bad_input;
mod http;
mod lines;
mod order;
mod properties;
mod samples;
mod wire;
