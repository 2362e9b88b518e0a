//! Memory operations, known by tool name, and digests of the entries that they write and return.

use smallvec::SmallVec;

use super::jsonrpc::ResultFields;
use crate::{
    decode::{
        digest::Digester,
        framing::json::{Cursor, Value},
    },
    wire::{Digest, Entries, Fact, MemoryAccess, MemoryKind, Request},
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

const NAME_KEYS: &[&str] = &["name", "entityName", "title", "identifier", "names", "entityNames"];
const CONTENT_KEYS: &[&str] =
    &["observations", "addedObservations", "contents", "content", "text", "memory", "episode_body", "fact"];

const MAX_DEPTH: u32 = 8;
/// Of one message. A graph read whole can be large; this bounds what is held of it.
const MAX_FACTS: usize = 100_000;

pub fn tool_call(tool: &str, arguments: Option<Value>, digester: &Digester) -> Option<Box<MemoryAccess>> {
    let (name, kind) = classify(tool)?;
    let entries = entries_of(arguments, digester);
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
    let Some(tool) = request.tool.as_ref().filter(|_| !tools.is_empty()) else { return };
    if let Some((name, &kind)) = unprefixed(tool).find_map(|name| tools.get_key_value(name)) {
        let (is_echoed, entries) = (ECHOED.contains(&name.as_str()), entries_of(arguments, digester));
        request.memory = Some(MemoryAccess { kind, is_generic: false, is_echoed, entries }.into());
    }
}

fn entries_of(arguments: Option<Value>, digester: &Digester) -> Entries {
    let mut walk = Walk { digester, entries: Entries::default() };
    if let Some(arguments) = arguments {
        walk.value(&mut arguments.cursor(), 0);
    }
    walk.entries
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

/// The entries in a result. Nothing if it is neither structured nor holds any text.
pub fn result(result: &ResultFields, is_read: bool, digester: &Digester) -> Option<Box<Entries>> {
    let mut walk = Walk { digester, entries: Entries::default() };
    let mut is_listing = false;
    let mut read = |text: &[u8]| {
        let text = Value(text.trim_ascii());
        if matches!(text.0.first(), Some(b'{' | b'[')) && walk.value(&mut text.cursor(), 0).is_some() {
            is_listing |= !text.is_object()
                || text.fields(["entities", "relations", "results"]).iter().any(Option::is_some);
        } else if is_read {
            walk.prose(text.0);
        }
    };
    if let Some(structured) = result.structured {
        read(structured.0);
    }
    if let Some(content) = result.content {
        content.cursor().array(|cursor| {
            if let Some(text) = cursor.value()?.field("text").and_then(Value::bytes) {
                read(&text);
            }
            Some(())
        });
    }
    (is_read || is_listing).then(|| walk.entries.into())
}

struct Walk<'a> {
    digester: &'a Digester,
    entries: Entries,
}

impl Walk<'_> {
    fn value(&mut self, cursor: &mut Cursor, depth: u32) -> Option<()> {
        match cursor.peek()? {
            b'{' if depth < MAX_DEPTH => self.object(cursor, depth),
            b'[' if depth < MAX_DEPTH => cursor.array(|cursor| self.value(cursor, depth + 1)),
            _ => cursor.skip(),
        }
    }

    fn object(&mut self, cursor: &mut Cursor, depth: u32) -> Option<()> {
        let [mut names, mut contents] = [(); 2].map(|()| SmallVec::<[Digest; 4]>::new());
        let mut relation = [None; 3];
        cursor.object(|cursor, key| {
            let is_among = |keys: &[&str]| keys.iter().position(|known| known.as_bytes() == key);
            if is_among(NAME_KEYS).is_some() {
                self.strings(cursor, depth, &mut names)
            } else if is_among(CONTENT_KEYS).is_some() {
                self.strings(cursor, depth, &mut contents)
            } else if let Some(part) = is_among(&["from", "relationType", "to"]) {
                relation[part] = Some(self.digester.json(cursor)?);
                Some(())
            } else {
                self.value(cursor, depth + 1)
            }
        })?;
        if relation.iter().all(Option::is_some) {
            self.fact(None, self.digester.of(relation));
        }
        for content in contents {
            self.fact(names.first().copied(), content);
        }
        self.entries.names.extend(names.into_iter().take(MAX_FACTS - self.entries.names.len()));
        Some(())
    }

    /// Collects a string, or those of an array, and walks anything else.
    fn strings(&mut self, cursor: &mut Cursor, depth: u32, found: &mut SmallVec<[Digest; 4]>) -> Option<()> {
        match cursor.peek()? {
            b'"' if found.len() < MAX_FACTS => {
                found.push(self.digester.of(cursor.value()?.bytes()?.trim_ascii()));
            }
            b'[' if depth < MAX_DEPTH => cursor.array(|cursor| self.strings(cursor, depth + 1, found))?,
            _ => self.value(cursor, depth + 1)?,
        }
        Some(())
    }

    /// A note comes back as Markdown: whole, or below its front matter.
    fn prose(&mut self, text: &[u8]) {
        let body = text
            .strip_prefix(b"---\n")
            .and_then(|rest| Some(&rest[memchr::memmem::find(rest, b"\n---\n")? + 5..]));
        self.fact(None, self.digester.of(body.unwrap_or(text).trim_ascii()));
    }

    fn fact(&mut self, name: Option<Digest>, content: Digest) {
        if self.entries.facts.len() < MAX_FACTS {
            self.entries.facts.push(Fact { name, content });
        }
    }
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
