//! Walks the fields of a protobuf message in place. Generated types would copy every payload, grow many
//! times larger than their input, and forget the fields that they do not know.

use prost::encoding::{WireType, decode_key, decode_varint};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub tag: u32,
    /// Of a varint or a fixed-width field; else zero.
    pub number: u64,
    /// Of a length-delimited field; else empty.
    pub bytes: &'a [u8],
    /// All of it as it was written, with its key.
    pub raw: &'a [u8],
}

/// Gives `None` if the message is malformed, or if `visit` does.
pub fn each_field<'a>(mut rest: &'a [u8], mut visit: impl FnMut(Field<'a>) -> Option<()>) -> Option<()> {
    while !rest.is_empty() {
        let from = rest;
        let (tag, wire_type) = decode_key(&mut rest).ok()?;
        let (number, bytes) = match wire_type {
            WireType::Varint => (decode_varint(&mut rest).ok()?, &[][..]),
            WireType::SixtyFourBit => (u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?), &[][..]),
            WireType::ThirtyTwoBit => {
                (u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into(), &[][..])
            }
            WireType::LengthDelimited => {
                let length = decode_varint(&mut rest).ok()?.try_into().ok()?;
                (0, rest.split_off(..length)?)
            }
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        visit(Field { tag, number, bytes, raw: &from[..from.len() - rest.len()] })?;
    }
    Some(())
}

/// The content of each field with this tag.
pub fn each<'a>(message: &'a [u8], tag: u32, mut visit: impl FnMut(&'a [u8]) -> Option<()>) -> Option<()> {
    each_field(message, |field| if field.tag == tag { visit(field.bytes) } else { Some(()) })
}

/// The content of a singular field, which is empty if it is absent.
pub fn last(message: &[u8], tag: u32) -> Option<&[u8]> {
    let mut found = &[][..];
    each(message, tag, |bytes| {
        found = bytes;
        Some(())
    })?;
    Some(found)
}
