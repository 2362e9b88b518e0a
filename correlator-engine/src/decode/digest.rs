//! Keyed digests, so that content can be compared and never kept.

use std::hash::Hash;

use super::framing::json::{Cursor, Value};
use crate::wire::Digest;

/// Below this depth a value is digested as it is spelt, which bounds the recursion.
const MAX_DEPTH: u32 = 32;

#[derive(Default)]
pub struct Digester(ahash::RandomState);

impl Digester {
    pub fn of(&self, value: impl Hash) -> Digest {
        Digest(self.0.hash_one(value))
    }

    /// Consumes a value. Key order, spacing, escapes and the spelling of numbers make no difference.
    pub fn json(&self, cursor: &mut Cursor) -> Option<Digest> {
        self.nested(cursor, 0)
    }

    pub fn value(&self, value: Value) -> Digest {
        self.json(&mut value.cursor()).unwrap_or_default()
    }

    fn nested(&self, cursor: &mut Cursor, depth: u32) -> Option<Digest> {
        // Zero for an empty object, like absent arguments.
        let mut digest = Digest::default();
        match cursor.peek()? {
            b'{' if depth < MAX_DEPTH => cursor.object(|cursor, key| {
                digest.0 = digest.0.wrapping_add(self.of((key, self.nested(cursor, depth + 1)?)).0);
                Some(())
            })?,
            b'[' if depth < MAX_DEPTH => cursor.array(|cursor| {
                digest = self.of((digest, self.nested(cursor, depth + 1)?));
                Some(())
            })?,
            b'"' => digest = self.of(&*cursor.value()?.canonical()),
            _ => {
                let text = cursor.value()?.0;
                let number = str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok());
                digest = number.map_or_else(|| self.of((text, 0_u8)), |number| self.of(number.to_bits()));
            }
        }
        Some(digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_makes_no_difference_and_content_does() {
        let digester = Digester::default();
        let of = |text: &str| digester.value(Value(text.as_bytes()));
        assert_eq!(of(r#"{"a":[1,"é"],"b":true}"#), of(r#"{ "b": true, "a": [1.0, "\u00e9"] }"#));
        assert_eq!(of(r#""a\n/\"\\u""#), of(r#""\u0061\u000A\/\u0022\\u""#));
        let different =
            [r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, r#"{"b":[1,2]}"#, r#"{"a":["1",2]}"#, "{}"].map(of);
        assert_eq!(std::collections::BTreeSet::from(different).len(), 5);
    }
}
