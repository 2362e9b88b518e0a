//! Knows a call in a message that is not JSON-RPC itself, as under Socket.IO or in MessagePack.

use memchr::memmem;

/// Gemini Live's asks are not read either. `may_quote` says that a call inside a string is only talk of one.
pub fn hides_call(message: &[u8], may_quote: bool) -> bool {
    let has = |word: &str| memmem::find(message, word.as_bytes()).is_some();
    let mut keys = memmem::find_iter(message, "jsonrpc").map(|start| &message[start + "jsonrpc".len()..]);
    (keys.any(|after| states_version(after, may_quote)) && has("method"))
        || (has(r#""toolCall""#) && has(r#""functionCalls""#))
}

fn states_version(after_key: &[u8], may_quote: bool) -> bool {
    match after_key {
        // A string of three bytes in MessagePack, and in CBOR.
        [0xa3 | 0x63, value @ ..] => value.starts_with(b"2.0"),
        [b'\\', ..] if may_quote => false,
        _ => {
            let marks = after_key.iter().filter(|&&byte| byte != b'\\' && !byte.is_ascii_whitespace());
            marks.take(6).eq(br#"":"2.0"#)
        }
    }
}
