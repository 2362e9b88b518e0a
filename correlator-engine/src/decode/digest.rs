//! Keyed digests, so that content can be compared and never kept.

use std::hash::{Hash, Hasher};

use foldhash::{SharedSeed, quality::FoldHasher};

use super::framing::json::{Cursor, Value};
use crate::wire::Digest;

/// Below this depth a value is digested as it is spelt, which bounds the recursion.
const MAX_DEPTH: u32 = 32;

pub struct Digester {
    key: ahash::RandomState,
    /// Strings can be megabytes long. Without AES instructions, `foldhash` takes them several times as fast.
    string_key: (u64, SharedSeed),
}

impl Default for Digester {
    fn default() -> Self {
        let key = ahash::RandomState::new();
        let random = || ahash::RandomState::new().hash_one(0_u8);
        Self { key, string_key: (random(), SharedSeed::from_u64(random())) }
    }
}

impl Digester {
    pub fn of(&self, value: impl Hash) -> Digest {
        Digest(self.key.hash_one(value))
    }

    /// Consumes a value. Key order, spacing, escapes and the spelling of numbers make no difference.
    pub fn json(&self, cursor: &mut Cursor) -> Option<Digest> {
        self.nested(cursor, 0)
    }

    pub fn value(&self, value: Value) -> Digest {
        self.json(&mut value.cursor()).unwrap_or_default()
    }

    fn string(&self, text: &[u8]) -> Digest {
        let mut hasher = FoldHasher::with_seed(self.string_key.0, &self.string_key.1);
        text.hash(&mut hasher);
        Digest(hasher.finish())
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
            b'"' => digest = self.string(&cursor.value()?.canonical()),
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
