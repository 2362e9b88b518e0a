//! Looks into the headers of an HTTP message.

/// The first value of a header.
#[inline]
pub fn header<'a>(headers: &[httparse::Header<'a>], name: &str) -> Option<&'a [u8]> {
    headers.iter().find(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// Whether a header's value contains a word, in any case.
#[inline]
pub fn mentions(value: Option<&[u8]>, word: &str) -> bool {
    let word = word.as_bytes();
    let is_word = |window: &[u8]| window[0] | 0x20 == word[0] | 0x20 && window.eq_ignore_ascii_case(word);
    value.is_some_and(|value| value.windows(word.len()).any(is_word))
}

/// The content type may be unknown. Connect uses the paths of gRPC, with other types and framing.
pub fn may_be_grpc(content_type: Option<&[u8]>) -> bool {
    content_type.is_none() || (mentions(content_type, "application/grpc") && !mentions(content_type, "json"))
}

/// As HTTP/1 spells them, with the blank line after them.
pub fn size_of_headers(headers: &[httparse::Header]) -> u64 {
    headers.iter().map(|header| header.name.len() + header.value.len() + 4).sum::<usize>() as u64 + 2
}
