//! Exchanges with a model: OpenAI's Chat Completions and Responses, Anthropic, Gemini, Bedrock Converse and Ollama.
//!
//! They are known by their shape, since many hosts and gateways serve each of them.

mod asks;
mod dialogue;
mod exchange;
pub mod items;
mod prompt;
mod reply;

pub use dialogue::Dialogue;
pub use exchange::ModelExchange;
pub use prompt::{is_poll, may_be_prompt};
