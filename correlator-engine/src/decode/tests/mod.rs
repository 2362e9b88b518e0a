//! The decoder, driven by the events that capture would give it.

mod bad_input;
mod encrypted;
mod framing;
mod grpc;
mod grpc_shapes;
mod http;
mod http2;
mod json;
mod lines;
mod models;
mod order;
mod properties;
mod samples;
mod shared_writes;
mod translation;
mod untied;
mod websocket;
mod websocket_frames;
mod websocket_models;
mod websocket_others;
mod wire;
