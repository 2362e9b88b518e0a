//! JSON that is safe inside a `<script>` element.

use std::io::{self, Write};

use serde::Serialize;

pub fn write_json(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, ScriptSafe))?)
}

/// Without `<`, no text can end the element that holds it.
struct ScriptSafe;

impl serde_json::ser::Formatter for ScriptSafe {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.contains('<') {
            return out.write_all(fragment.replace('<', "\\u003c").as_bytes());
        }
        out.write_all(fragment.as_bytes())
    }
}
