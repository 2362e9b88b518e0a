//! Task states, in every spelling of A2A and MCP.

use crate::wire::TaskState;

pub fn parse(text: &[u8]) -> TaskState {
    let text = text[..text.len().min(32)].to_ascii_lowercase();
    match text.strip_prefix(b"task_state_").unwrap_or(&text) {
        b"submitted" | b"working" | b"1" | b"2" => TaskState::Active,
        b"input-required" | b"input_required" | b"auth-required" | b"auth_required" | b"6" | b"8" => {
            TaskState::Interrupted
        }
        b"completed" | b"3" => TaskState::Completed,
        b"failed" | b"4" => TaskState::Failed,
        b"canceled" | b"cancelled" | b"5" => TaskState::Cancelled,
        b"rejected" | b"7" => TaskState::Rejected,
        _ => TaskState::Unknown,
    }
}
