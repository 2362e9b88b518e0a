//! Finds where a JSON value ends, without reading what it holds.

use wide::u8x16;

const BLOCK: usize = 16;
/// Most strings end within this many blocks, which is before `memchr` has got going.
const SHORT: usize = 4;

/// The index just past the value that begins at `start`, or `start` if none does.
#[inline]
pub fn value_end(text: &[u8], start: usize) -> Option<usize> {
    match text.get(start)? {
        b'"' => string_end(text, start),
        b'{' | b'[' => container_end(text, start),
        _ => Some(start + text[start..].iter().take_while(|&&byte| IN_SCALAR[usize::from(byte)]).count()),
    }
}

/// The bytes of numbers, of `true`, `false` and `null`, and of such words as `NaN`.
const IN_SCALAR: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        byte += 1;
    }
    table
};

/// The length of the string that goes on in `rest`, if it is short and has no escape.
#[inline(always)]
pub fn short_string_length(mut rest: &[u8]) -> Option<usize> {
    for passed in (0..SHORT).map(|blocks| blocks * BLOCK) {
        let Some((block, later)) = rest.split_first_chunk::<BLOCK>() else {
            let found = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            return (rest[found] == b'"').then_some(passed + found);
        };
        let marks = (find(block, b'"') | find(block, b'\\')).to_bitmask() as u16;
        if marks != 0 {
            let found = marks.trailing_zeros() as usize;
            return (block[found] == b'"').then_some(passed + found);
        }
        rest = later;
    }
    None
}

/// Whether a string may have one of the escapes that JSON allows and does not require: `\u` and `\/`.
pub fn has_optional_escape(string: &[u8]) -> bool {
    /// Four blocks, and the byte after them.
    type Run = [u8; 4 * BLOCK + 1];
    let Some(last) = string.last_chunk() else {
        return has_backslash(string) && string.windows(2).any(|pair| matches!(pair, br"\u" | br"\/"));
    };
    let pairs = |at: &[u8]| find(at, b'\\') & (find(&at[1..], b'u') | find(&at[1..], b'/'));
    let has_pair = |run: &Run| {
        (pairs(run) | pairs(&run[BLOCK..]) | pairs(&run[2 * BLOCK..]) | pairs(&run[3 * BLOCK..])).any()
    };
    let mut rest = string;
    while let Some(run) = rest.first_chunk() {
        if has_pair(run) {
            return true;
        }
        rest = &rest[4 * BLOCK..];
    }
    has_pair(last)
}

#[inline]
pub fn has_backslash(string: &[u8]) -> bool {
    match string.last_chunk::<BLOCK>() {
        Some(last) => string.as_chunks().0.iter().chain([last]).any(|block| find(block, b'\\').any()),
        None => string.iter().fold(false, |found, &byte| found | (byte == b'\\')),
    }
}

/// Marks where the first block of `bytes` holds `byte`.
#[inline(always)]
fn find(bytes: &[u8], byte: u8) -> u8x16 {
    u8x16::from_array(bytes.first_chunk().copied().unwrap_or_default()).simd_eq(u8x16::splat(byte))
}

/// The index just past the string that opens at `open`.
#[inline(always)]
fn string_end(text: &[u8], open: usize) -> Option<usize> {
    match short_string_length(&text[open + 1..]) {
        Some(length) => Some(open + length + 2),
        None => long_string_end(text, open + 1),
    }
}

#[inline(never)]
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
#[inline(never)]
fn container_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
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
