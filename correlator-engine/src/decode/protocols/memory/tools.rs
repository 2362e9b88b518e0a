//! Knows a memory operation by the name of its tool.

use super::entries;
use crate::{
    decode::{digest::Digester, framing::json::Value},
    wire::{Entries, MemoryAccess, MemoryKind, Request},
};

const WRITES: &[&str] = &[
    "add_memories",
    "add_memory",
    "add_observations",
    "add_triplet",
    "archival_memory_insert",
    "build_communities",
    "core_memory_append",
    "core_memory_replace",
    "create_entities",
    "create_memory_project",
    "create_relations",
    "edit_note",
    "memory_apply_patch",
    "memory_ingest",
    "memory_insert",
    "memory_replace",
    "memory_rethink",
    "memory_store",
    "memory_update",
    "move_note",
    "store_memory",
    "summarize_saga",
    "update_memory",
    "write_note",
];
const DELETES: &[&str] = &[
    "clear_graph",
    "delete_all_memories",
    "delete_entities",
    "delete_entity_edge",
    "delete_episode",
    "delete_memories",
    "delete_memory",
    "delete_note",
    "delete_observations",
    "delete_project",
    "delete_relations",
    "memory_cleanup",
    "memory_delete",
];
const READS: &[&str] = &[
    "archival_memory_search",
    "build_context",
    "conversation_search",
    "get_entity_edge",
    "get_episode_entities",
    "get_episodes",
    "get_memories",
    "get_memory",
    "list_entities",
    "list_memories",
    "memory_list",
    "memory_search",
    "open_nodes",
    "read_graph",
    "read_note",
    "recall_memory",
    "recent_activity",
    "retrieve_memory",
    "search_by_tag",
    "search_memories",
    "search_memory",
    "search_memory_facts",
    "search_nodes",
    "search_notes",
    "view_note",
];
const GENERIC_READS: &[&str] =
    &["cat", "fetch", "find", "grep", "list_directory", "ls", "read_content", "search"];
/// The reference server ignores what it holds already, and answers with the rest.
const ECHOED: &[&str] = &["add_observations", "create_entities", "create_relations"];

pub fn tool_call(tool: &str, arguments: Option<Value>, digester: &Digester) -> Option<Box<MemoryAccess>> {
    let (name, kind) = classify(tool)?;
    let entries = entries::of_arguments(arguments, digester);
    let names_server = || tool[..tool.len() - name.len()].to_ascii_lowercase().contains("memory");
    let is_generic = GENERIC_READS.contains(&name) && !names_server();
    Some(MemoryAccess { kind, is_generic, is_echoed: ECHOED.contains(&name), entries }.into())
}

/// Tools that the user has named.
pub type ExtraTools = std::collections::BTreeMap<String, MemoryKind>;

pub fn recognise_extra(
    tools: &ExtraTools,
    request: &mut Request,
    arguments: Option<Value>,
    digester: &Digester,
) {
    if tools.is_empty() {
        return;
    }
    let Some(tool) = &request.tool else { return };
    if let Some((name, &kind)) = unprefixed(tool).find_map(|name| tools.get_key_value(name)) {
        let (is_echoed, entries) =
            (ECHOED.contains(&name.as_str()), entries::of_arguments(arguments, digester));
        request.memory = Some(MemoryAccess { kind, is_generic: false, is_echoed, entries }.into());
    }
}

pub fn resource_read(uri: Value) -> Option<Box<MemoryAccess>> {
    let access = MemoryAccess {
        kind: MemoryKind::Read,
        is_generic: false,
        is_echoed: false,
        entries: Entries::default(),
    };
    uri.bytes()?.starts_with(b"memory://").then(|| access.into())
}

/// The whole name, then what follows each separator, since gateways prefix their servers' tools.
fn unprefixed(tool: &str) -> impl Iterator<Item = &str> {
    std::iter::once(tool).chain(tool.match_indices(['_', '-', '.', ':', '/']).map(|(at, _)| &tool[at + 1..]))
}

fn classify(tool: &str) -> Option<(&str, MemoryKind)> {
    use MemoryKind::*;
    // Every other name has an underscore, so most tools need no search.
    if !tool.contains('_') && !GENERIC_READS.iter().any(|name| tool.ends_with(name)) {
        return None;
    }
    let lists = [(WRITES, Write), (DELETES, Delete), (READS, Read), (GENERIC_READS, Read)];
    unprefixed(tool).find_map(|name| {
        lists.iter().find(|(names, _)| names.binary_search(&name).is_ok()).map(|&(_, kind)| (name, kind))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_tool_is_known_alone_and_behind_a_prefix() {
        for tool in [WRITES, DELETES, READS, GENERIC_READS].concat() {
            for prefix in ["", "kb__", "kb.", "my-kb-", "mcp__kb__"] {
                assert_eq!(classify(&format!("{prefix}{tool}")).unwrap().0, tool);
            }
        }
        assert_eq!(classify("preadd_memory").or(classify("add_memory_limit")), None);
    }
}
