//! What is kept of a malformed context. A whole carrier or a token lands in these fields by mistake,
//! so the text stays only if it cannot be anything but a context.

use std::ops::RangeInclusive;

/// Of a version, a trace id, a parent id and flags: wide enough for ids that are cut short or in decimal,
/// and too narrow for a UUID or a key in hexadecimal.
const FIELD_LENGTHS: [RangeInclusive<usize>; 4] = [1..=2, 1..=40, 1..=20, 0..=3];
const MAX_SHOWN: usize = 512;

/// The value of a `traceparent` or `tracestate` field.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub kind: ValueKind,
    pub bytes: &'a [u8],
}

/// A header or a variable is always a string. A member of `_meta` is any JSON value.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueKind {
    String,
    Object,
    Array,
    Number,
    Boolean,
    Null,
}

impl ValueKind {
    const NAMES: [&str; 6] = ["string", "object", "array", "number", "boolean", "null"];
}

impl<'a> Raw<'a> {
    pub fn string(bytes: &'a [u8]) -> Self {
        Self { kind: ValueKind::String, bytes }
    }

    /// What the outputs show in its place.
    pub fn description(self) -> Box<str> {
        format!("<{} of {} bytes>", ValueKind::NAMES[self.kind as usize], self.bytes.len()).into()
    }

    /// Itself, if it has the shape of a `traceparent` or of several joined by commas.
    pub fn as_traceparent(self) -> Box<str> {
        let has_shape = |text: &str| text.is_empty() || text.split(',').all(has_traceparent_shape);
        match str::from_utf8(self.bytes) {
            Ok(text) if self.kind == ValueKind::String && text.len() <= MAX_SHOWN && has_shape(text) => {
                text.into()
            }
            _ => self.description(),
        }
    }
}

pub fn is_description(text: &str) -> bool {
    let parts = text.strip_prefix('<').and_then(|text| text.strip_suffix(" bytes>")?.split_once(" of "));
    parts.is_some_and(|(kind, length)| ValueKind::NAMES.contains(&kind) && length.parse::<u32>().is_ok())
}

/// The flags may be missing.
fn has_traceparent_shape(value: &str) -> bool {
    let fields: Vec<_> = value.trim_ascii().splitn(FIELD_LENGTHS.len(), '-').collect();
    let fits = |(field, lengths): (&&str, RangeInclusive<usize>)| {
        lengths.contains(&field.len()) && field.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    fields.len() >= 3 && fields.iter().zip(FIELD_LENGTHS).all(fits)
}
