//! The words of a text that chance would hardly give twice: ids, codes, addresses and long numbers.

use super::strings::SHORTEST;

/// A word of letters alone is a value from this length on.
const LONG_WORD: usize = 16;
/// A longer word is encoded data.
const LONGEST: usize = 256;
/// These join the parts of one value, and end none.
const JOINTS: &[u8] = b"-_.@";

const IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'@');
        byte += 1;
    }
    table
};

pub fn values(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|&byte| !IN_WORD[usize::from(byte)]).filter(|word| word.len() >= SHORTEST);
    words.map(trim).filter(|word| is_value(word))
}

pub fn is_value(word: &[u8]) -> bool {
    if !(SHORTEST..=LONGEST).contains(&word.len()) {
        return false;
    }
    if word.iter().any(|&byte| byte.is_ascii_digit() || byte == b'@') {
        // Any program can come up with today's date.
        return !matches!(
            word,
            [b'1' | b'2', _, _, _, b'-', b'0' | b'1', _, b'-', b'0'..=b'3', _]
                | [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
        );
    }
    word.len() >= LONG_WORD && word.iter().all(u8::is_ascii_alphabetic)
}

fn trim(word: &[u8]) -> &[u8] {
    let is_part = |byte: &u8| !JOINTS.contains(byte);
    let ends = word.iter().position(is_part).zip(word.iter().rposition(is_part));
    ends.map_or(&[], |(first, last)| &word[first..=last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_addresses_are_values_and_words_and_dates_are_not() {
        let text = "Yes, order T-81f3. (to a.b@c.org) on 2026-12-31, #123456, 42 items; understanding qwhzkvmxpolrtnbe";
        let found: Vec<_> = values(text.as_bytes()).map(String::from_utf8_lossy).collect();
        assert_eq!(found, ["T-81f3", "a.b@c.org", "123456", "qwhzkvmxpolrtnbe"]);
    }
}
