//! Task states and reports, in every spelling of A2A and MCP.

use super::jsonrpc::TaskFields;
use crate::{
    decode::{digest::Digester, framing::json::Value},
    wire::{TaskReport, TaskState},
};

pub fn state(text: &[u8]) -> TaskState {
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

/// A task or an update to one: bare, or under the one key that A2A 1.0 and MCP wrap it in.
pub fn report(fields: &TaskFields, digester: &Digester) -> Option<TaskReport> {
    match fields.task.or(fields.status_update).or(fields.artifact_update) {
        Some(wrapped) => bare(&TaskFields::of(wrapped), fields.artifact_update.is_some(), digester),
        None => bare(fields, fields.kind.is_some_and(|kind| kind.is("artifact-update")), digester),
    }
}

fn bare(fields: &TaskFields, is_artifact: bool, digester: &Digester) -> Option<TaskReport> {
    let id = fields.task_id.or(fields.id)?.name()?;
    if is_artifact {
        return Some(TaskReport {
            id,
            state: TaskState::Unknown,
            is_snapshot: false,
            status: Default::default(),
        });
    }
    // A2A has `status.state`, and names a task `id` where an update says `taskId`. MCP has a bare `status`.
    let status = fields.status?;
    let word: Value =
        if status.is_object() { status.field("state")? } else { fields.task_id.and(Some(status))? };
    Some(TaskReport {
        id,
        state: state(&word.bytes().unwrap_or(word.0.into())),
        is_snapshot: fields.task_id.is_none() || !status.is_object(),
        status: digester.value(status),
    })
}
