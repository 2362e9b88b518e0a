//! Digests of the entries that a memory operation writes or returns.

use smallvec::SmallVec;

use crate::{
    decode::{
        digest::Digester,
        framing::json::{Cursor, Value},
        protocols::jsonrpc::ResultFields,
    },
    wire::{Digest, Entries, Fact},
};

const NAME_KEYS: &[&str] = &["name", "entityName", "title", "identifier", "names", "entityNames"];
const CONTENT_KEYS: &[&str] =
    &["observations", "addedObservations", "contents", "content", "text", "memory", "episode_body", "fact"];

const MAX_DEPTH: u32 = 8;
/// Of one message. A graph read whole can be large; this bounds what is held of it.
const MAX_FACTS: usize = 100_000;

pub fn of_arguments(arguments: Option<Value>, digester: &Digester) -> Entries {
    let mut walk = Walk { digester, entries: Entries::default() };
    if let Some(arguments) = arguments {
        walk.value(&mut arguments.cursor(), 0);
    }
    walk.entries
}

/// The entries in a result. Nothing if it is neither structured nor holds any text.
pub fn of_result(result: &ResultFields, is_read: bool, digester: &Digester) -> Option<Box<Entries>> {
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
