//! The texts of a message that are searched. Their size is capped, so a large message costs what a small one does.

use std::{borrow::Cow, collections::VecDeque};

use crate::decode::framing::json::{Cursor, Value};

/// Of a longer string, this much of each end is searched. A template has the user's text near one of them.
const END: usize = 8 << 10;
const MAX_SEARCHED: usize = 32 << 10;
/// Of a message's strings, the first few and the last are taken. A history has its newest turn last.
const FIRST: usize = 16;
const MAX_STRINGS: usize = 128;
const MAX_DEPTH: u32 = 16;
/// Nothing shorter is distinctive.
pub const SHORTEST: usize = 6;
/// A user's whole turn can be as short as this.
const BRIEFEST: usize = 2;

/// A string or, if that is long, one of its ends.
pub struct Text<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub has_start: bool,
    pub has_end: bool,
}

impl<'a> Text<'a> {
    pub fn whole(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { bytes: bytes.into(), has_start: true, has_end: true }
    }
}

/// Of a text that is no JSON.
pub fn of_plain(bytes: &[u8]) -> Vec<Text<'_>> {
    if bytes.len() <= 2 * END {
        return vec![Text::whole(bytes)];
    }
    ends(bytes[..END].into(), bytes[bytes.len() - END..].into()).into()
}

/// Of a query or a form.
pub fn of_form(bytes: &[u8]) -> Vec<Text<'static>> {
    let pairs = form_urlencoded::parse(&bytes[..bytes.len().min(MAX_SEARCHED)]).take(MAX_STRINGS);
    pairs.map(|(_, value)| Text::whole(value.into_owned().into_bytes())).collect()
}

/// The strings and numbers anywhere within some JSON values, unescaped, the last first.
pub fn of_json<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Vec<Text<'a>> {
    let mut leaves = VecDeque::new();
    for value in values {
        collect(&mut value.cursor(), 0, &mut leaves);
    }
    let (mut texts, mut searched) = (Vec::new(), 0);
    for leaf in leaves.into_iter().rev() {
        let length = leaf.0.len().min(2 * END);
        if searched + length > MAX_SEARCHED {
            continue;
        }
        searched += length;
        match leaf.0 {
            [b'"', inner @ .., b'"'] if inner.len() > 2 * END => {
                let (head, tail) = (boundary(inner, END), boundary(inner, inner.len() - END));
                texts.extend(ends(unescape(&inner[..head]), unescape(&inner[tail..])));
            }
            spelt => texts.push(Text::whole(leaf.bytes().unwrap_or(spelt[..length].into()))),
        }
    }
    texts
}

fn ends<'a>(head: Cow<'a, [u8]>, tail: Cow<'a, [u8]>) -> [Text<'a>; 2] {
    [Text { has_start: false, ..Text::whole(tail) }, Text { has_end: false, ..Text::whole(head) }]
}

fn collect<'a>(cursor: &mut Cursor<'a>, depth: u32, leaves: &mut VecDeque<Value<'a>>) -> Option<()> {
    match cursor.peek()? {
        b'{' | b'[' if depth == MAX_DEPTH => cursor.skip(),
        b'{' => cursor.object(|cursor, _| collect(cursor, depth + 1, leaves)),
        b'[' => cursor.array(|cursor| collect(cursor, depth + 1, leaves)),
        first => {
            let leaf = cursor.value()?;
            if leaf.0.len() >= if first == b'"' { BRIEFEST + 2 } else { SHORTEST } {
                if leaves.len() == MAX_STRINGS {
                    leaves.remove(FIRST);
                }
                leaves.push_back(leaf);
            }
            Some(())
        }
    }
}

/// A place at or shortly before `near` that splits no escape, no surrogate pair and no character.
fn boundary(spelt: &[u8], near: usize) -> usize {
    const LONGEST_ESCAPE: usize = 6;
    let is_boundary = |&at: &usize| match spelt[at..] {
        [b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F', ..] | [0x80..0xc0, ..] => false,
        [b'\\', ..] => spelt[at - 1] != b'\\',
        _ => !spelt[at - LONGEST_ESCAPE..at].contains(&b'\\'),
    };
    (near - 64..=near).rev().find(is_boundary).unwrap_or(near)
}

fn unescape(spelt: &[u8]) -> Cow<'static, [u8]> {
    Value(&[b"\"", spelt, b"\""].concat()).bytes().unwrap_or_default().into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_a_long_string_are_unescaped_wherever_the_cut_falls() {
        for (spelt, meant) in
            [(r"\u4e2d", "中"), (r"\ud83d\ude00", "😀"), ("é", "é"), (r#"a\\\"\n"#, "a\\\"\n")]
        {
            for shift in 0..12 {
                let pad = "x".repeat(shift);
                let json = format!(r#""{pad}{}{pad}""#, spelt.repeat(9000));
                let whole = format!("{pad}{}{pad}", meant.repeat(9000));
                let [tail, head] = &of_json([Value(json.as_bytes())])[..] else { panic!("not two ends") };
                assert!(whole.as_bytes().starts_with(&head.bytes) && whole.as_bytes().ends_with(&tail.bytes));
                assert!(head.bytes.len().min(tail.bytes.len()) > END / 4, "{spelt}");
            }
        }
    }
}
