//! One HTTP request and its response, turned into messages.

mod request;
mod response;
mod state;

pub use state::OpenExchange;
