//! A one-pass reader of JSON that builds no tree. It checks structure and not spelling, since real
//! peers also accept `NaN` and broken UTF-8.

use std::borrow::Cow;

use compact_str::CompactString;

use super::json_scan::{has_backslash, has_optional_escape, short_string_length, value_end};

/// The most that is kept of a name or an id. Longer ones are told apart by a digest.
const MAX_NAME: usize = 256;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

/// The text of one value.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// The first byte of the next value, or nothing at the end of the text.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.get(self.at)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.text.get(self.at) == Some(&byte) || self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    /// Calls `member` with each key; it must consume the value. Anything but an object is passed over.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &[u8]) -> Option<()>) -> Option<()> {
        let mut unescaped = Cow::default();
        self.sequence(b'{', b'}', |cursor| {
            let key = match cursor.short_string() {
                Some(key) => key,
                None => {
                    unescaped = cursor.value()?.bytes()?;
                    &unescaped
                }
            };
            if cursor.eat(b':') { member(cursor, key) } else { None }
        })
    }

    /// Consumes a string and gives its content, if it is short and has no escape.
    #[inline(always)]
    fn short_string(&mut self) -> Option<&'a [u8]> {
        if self.peek()? != b'"' {
            return None;
        }
        let rest = &self.text[self.at + 1..];
        let content = &rest[..short_string_length(rest)?];
        self.at += content.len() + 2;
        Some(content)
    }

    /// Calls `item` at each value, which it must consume. Anything but an array is passed over.
    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(b'[', b']', item)
    }

    #[inline(always)]
    fn sequence(&mut self, open: u8, close: u8, mut each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if !self.eat(open) {
            return self.skip();
        }
        if self.eat(close) {
            return Some(());
        }
        loop {
            each(self)?;
            if !self.eat(b',') {
                return if self.eat(close) { Some(()) } else { None };
            }
        }
    }

    /// Also returns the text that `read` consumed.
    pub fn spanning<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<(T, Value<'a>)> {
        self.peek()?;
        let start = self.at;
        Some((read(self)?, Value(&self.text[start..self.at])))
    }

    pub fn skip(&mut self) -> Option<()> {
        self.value().map(drop)
    }

    /// Consumes a value into `slot`, where `null` counts as absent.
    #[inline]
    pub fn keep(&mut self, slot: &mut Option<Value<'a>>) -> Option<()> {
        *slot = Some(self.value()?).filter(|value| value.0 != b"null");
        Some(())
    }

    pub fn value(&mut self) -> Option<Value<'a>> {
        self.peek()?;
        let start = self.at;
        self.at = value_end(self.text, start)?;
        (self.at != start).then(|| Value(&self.text[start..self.at]))
    }
}

impl<'a> Value<'a> {
    pub fn cursor(self) -> Cursor<'a> {
        Cursor::new(self.0)
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    pub fn is_true(self) -> bool {
        self.0 == b"true"
    }

    /// The content of a string, unescaped.
    #[inline]
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        // An unpaired surrogate cannot be unescaped; its spelling still tells it from other strings.
        if has_backslash(inner)
            && let Some(text) = self.unescaped()
        {
            return Some(text.into_bytes().into());
        }
        Some(inner.into())
    }

    #[cold]
    fn unescaped(self) -> Option<String> {
        serde_json::from_slice(self.0).ok()
    }

    /// A string in one spelling of all that it could have: with only the escapes that JSON requires.
    pub fn canonical(self) -> Cow<'a, [u8]> {
        if has_optional_escape(self.0)
            && let Some(respelt) = self.unescaped().and_then(|text| serde_json::to_vec(&text).ok())
        {
            return respelt.into();
        }
        self.0.into()
    }

    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.bytes().is_some_and(|bytes| *bytes == *text.as_bytes())
    }

    /// A string that will be kept and shown.
    pub fn name(self) -> Option<CompactString> {
        self.bytes().map(|bytes| name(&bytes))
    }

    /// The members of an object that have these keys.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        self.cursor().object(|cursor, key| match keys.iter().position(|wanted| wanted.as_bytes() == key) {
            Some(index) => cursor.keep(&mut found[index]),
            None => cursor.skip(),
        });
        found
    }

    pub fn field(self, key: &str) -> Option<Self> {
        self.fields([key])[0]
    }
}

#[inline]
pub fn name(bytes: &[u8]) -> CompactString {
    if bytes.len() > MAX_NAME {
        return shortened(bytes);
    }
    str::from_utf8(bytes).map_or_else(|_| CompactString::from_utf8_lossy(bytes), CompactString::new)
}

#[cold]
fn shortened(bytes: &[u8]) -> CompactString {
    // Unkeyed, so that both ends, and every run, shorten a name alike.
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    CompactString::from_utf8_lossy(&bytes[..MAX_NAME]) + &format!("…{:08x}", checksum.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_members_past_brackets_and_quotes_in_strings() {
        let text = br#"{ "a" : ["}\\", "\"]", {"b": 1}], "\u0062": "x\ty", "c": null, "d": NaN }"#;
        let [b, c, d] = Value(text).fields(["b", "c", "d"]);
        assert_eq!(b.unwrap().name().unwrap(), "x\ty");
        assert!(c.is_none());
        assert_eq!(d.unwrap().0, b"NaN");
    }

    #[test]
    fn a_cut_value_is_no_value() {
        let text = br#"{"a":[1,"x\"",{"b":2}]}"#;
        assert!(
            (0..text.len()).all(|end| Cursor::new(&text[..end]).object(|cursor, _| cursor.skip()).is_none())
        );
        assert!(Cursor::new(text).object(|cursor, _| cursor.skip()).is_some());
    }

    #[test]
    fn long_names_are_cut_and_stay_distinct() {
        let long = |last: u8| name(&[&[b'x'; 5000][..], &[last]].concat());
        assert!(long(1).len() < 300);
        assert_ne!(long(1), long(2));
    }
}
