//! Who a process or a server is, and what it is built with: from command lines, variables and introductions.
//!
//! All of this is shown to users, so each reader takes only what it knows to be a name or a version.

pub mod agent_card;
pub mod command;
pub mod introductions;
mod options;
pub mod test_marker;
#[cfg(test)]
mod tests;
pub mod user_agent;
