//! A one-pass reader of JSON that builds no tree. It checks structure and not spelling, since real
//! peers also accept `NaN` and broken UTF-8.

use std::borrow::Cow;

use compact_str::CompactString;

/// The most that is kept of a name or an id. Longer ones are told apart by a digest.
const MAX_NAME: usize = 256;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [u8],
}

/// The text of one value.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    /// The first byte of the next value, or nothing at the end of the text.
    pub fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    /// Calls `member` with each key; it must consume the value. Anything but an object is passed over.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &[u8]) -> Option<()>) -> Option<()> {
        self.sequence(b'{', b'}', |cursor| {
            let key = cursor.key()?;
            cursor.eat(b':').then(|| member(cursor, &key))?
        })
    }

    fn key(&mut self) -> Option<Cow<'a, [u8]>> {
        if self.peek()? == b'"'
            && let Some(length) = short_plain_string(&self.rest[1..])
        {
            let key = &self.rest[1..=length];
            self.rest = &self.rest[length + 2..];
            return Some(key.into());
        }
        self.value()?.bytes()
    }

    /// Calls `item` at each value, which it must consume. Anything but an array is passed over.
    pub fn array(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(b'[', b']', item)
    }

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
                return self.eat(close).then_some(());
            }
        }
    }

    /// Also returns the text that `read` consumed.
    pub fn spanning<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<(T, Value<'a>)> {
        self.peek()?;
        let before = self.rest;
        Some((read(self)?, Value(&before[..before.len() - self.rest.len()])))
    }

    pub fn skip(&mut self) -> Option<()> {
        self.value().map(drop)
    }

    /// Consumes a value into `slot`, where `null` counts as absent.
    pub fn keep(&mut self, slot: &mut Option<Value<'a>>) -> Option<()> {
        *slot = Some(self.value()?).filter(|value| value.0 != b"null");
        Some(())
    }

    pub fn value(&mut self) -> Option<Value<'a>> {
        let length = match self.peek()? {
            b'"' => string_end(self.rest, 0)?,
            b'{' | b'[' => container_end(self.rest)?,
            _ => self
                .rest
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
                .count(),
        };
        let (value, rest) = self.rest.split_at(length);
        self.rest = rest;
        (length != 0).then_some(Value(value))
    }
}

/// The length of the string that goes on in `rest`, if it is short and has no escape. Most are, and end
/// before a vectorised search has got going, so this looks at a word at a time.
#[inline]
fn short_plain_string(rest: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit set marks the first such byte.
    let marks = |word: u64, byte: u8| {
        let word = word ^ (ONES * u64::from(byte));
        word.wrapping_sub(ONES) & !word & (ONES << 7)
    };
    for (index, word) in rest.as_chunks().0.iter().take(3).enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = marks(word, b'"') | marks(word, b'\\');
        if found != 0 {
            let length = 8 * index + found.trailing_zeros() as usize / 8;
            return (rest[length] == b'"').then_some(length);
        }
    }
    None
}

/// The index just past the string that opens at `open`.
#[inline]
fn string_end(text: &[u8], open: usize) -> Option<usize> {
    let start = open + 1;
    short_plain_string(&text[start..])
        .map(|length| start + length + 1)
        .or_else(|| long_string_end(text, start))
}

fn long_string_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &text[at..])?;
        let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += 1;
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}

/// Counts brackets, so no depth of nesting uses the stack.
fn container_end(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.get(at)? {
            b'"' => {
                at = string_end(text, at)?;
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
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
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if !inner.contains(&b'\\') {
            return Some(inner.into());
        }
        // An unpaired surrogate cannot be unescaped; its spelling still tells it from other strings.
        Some(serde_json::from_slice::<String>(self.0).map_or(inner.into(), |text| text.into_bytes().into()))
    }

    /// A string in one spelling of all that it could have: with only the escapes that JSON requires.
    pub fn canonical(self) -> Cow<'a, [u8]> {
        let is_optional = |at: usize| matches!(self.0.get(at + 1), Some(b'u' | b'/'));
        if !memchr::memchr_iter(b'\\', self.0).any(is_optional) {
            return self.0.into();
        }
        let respelt = serde_json::from_slice::<String>(self.0).and_then(|text| serde_json::to_vec(&text));
        respelt.map_or(self.0.into(), Cow::Owned)
    }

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

pub fn name(bytes: &[u8]) -> CompactString {
    let kept = &bytes[..bytes.len().min(MAX_NAME)];
    let mut name = CompactString::from_utf8(kept).unwrap_or_else(|_| CompactString::from_utf8_lossy(kept));
    if bytes.len() > MAX_NAME {
        // Unkeyed, so that both ends, and every run, shorten a name alike.
        let mut checksum = flate2::Crc::new();
        checksum.update(bytes);
        name.push_str(&format!("…{:08x}", checksum.sum()));
    }
    name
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
