//! Keyed digests, so that content can be compared and never kept.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use foldhash::{SharedSeed, quality::FoldHasher};
use sha2::{Digest as _, Sha256};

use super::framing::json::{Cursor, Value};
use crate::wire::Digest;

/// Below this depth a value is digested as it is spelt, which bounds the recursion.
const MAX_DEPTH: u32 = 32;
/// How much of each end of a message stands for its spelling. The id, the method and `_meta` lie there.
const SPELT: usize = 256;
/// From here on, a float stands for several integers.
const INEXACT: f64 = (1_u64 << 53) as f64;
/// As many characters as a UUID has digits.
const UNGUESSABLE: usize = 32;

pub struct Digester {
    key: ahash::RandomState,
    /// Strings can be megabytes long. Without AES instructions, `foldhash` takes them several times as fast.
    string_key: (u64, SharedSeed),
    /// Of SipHash, for what tells whose call a call is: a user must not be able to make two of those collide.
    secret_key: RandomState,
    pub shares_sessions: bool,
}

impl Default for Digester {
    fn default() -> Self {
        let key = ahash::RandomState::new();
        let random = || ahash::RandomState::new().hash_one(0_u8);
        Self {
            key,
            string_key: (random(), SharedSeed::from_u64(random())),
            secret_key: RandomState::new(),
            shares_sessions: false,
        }
    }
}

impl Digester {
    pub fn of(&self, value: impl Hash) -> Digest {
        Digest(self.key.hash_one(value))
    }

    pub fn secret(&self, value: impl Hash) -> Digest {
        Digest(self.secret_key.hash_one(value))
    }

    /// Of a session's id, with no key, so that other hosts get the same. A short id could be found from it by trying.
    pub fn shared_session(&self, id: &[u8]) -> Option<Digest> {
        let hash = (self.shares_sessions && id.len() >= UNGUESSABLE).then(|| Sha256::digest(id))?;
        Some(Digest(u64::from_be_bytes(std::array::from_fn(|index| hash[index]))))
    }

    /// The same as [`Self::json`] by SipHash, for the arguments of a model's ask and of a call. Zero if there are none.
    pub fn arguments(&self, value: Value) -> Option<Digest> {
        if value.0.is_empty() { Some(Digest::default()) } else { self.nested::<true>(&mut value.cursor(), 0) }
    }

    /// Consumes a value. Key order, spacing, escapes, the spelling of numbers and null members make no difference.
    pub fn json(&self, cursor: &mut Cursor) -> Option<Digest> {
        self.nested::<false>(cursor, 0)
    }

    pub fn value(&self, value: Value) -> Digest {
        self.json(&mut value.cursor()).unwrap_or_default()
    }

    /// Equal for a message and its copy, and at a cost that does not grow with it.
    pub fn spelling(&self, text: &[u8]) -> Digest {
        let (start, rest) = text.split_at(text.len().min(SPELT));
        self.texts([start, &rest[rest.len().saturating_sub(SPELT)..], &text.len().to_le_bytes()])
    }

    pub fn texts<'a>(&self, texts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        let mut hasher = FoldHasher::with_seed(self.string_key.0, &self.string_key.1);
        texts.into_iter().for_each(|text| text.hash(&mut hasher));
        Digest(hasher.finish())
    }

    fn part<const IS_SECRET: bool>(&self, value: impl Hash) -> Digest {
        if IS_SECRET { self.secret(value) } else { self.of(value) }
    }

    fn number<const IS_SECRET: bool>(&self, text: &str) -> Option<Digest> {
        // Adding zero takes the sign from a negative one.
        let value = text.parse::<f64>().ok()? + 0.0;
        if value.abs() < INEXACT {
            return Some(self.part::<IS_SECRET>(value.to_bits()));
        }
        let digits: String = text.split(['e', 'E']).next()?.matches(char::is_numeric).collect();
        Some(self.part::<IS_SECRET>((value.to_bits(), digits.trim_matches('0'))))
    }

    fn nested<const IS_SECRET: bool>(&self, cursor: &mut Cursor, depth: u32) -> Option<Digest> {
        // Zero for an empty object, like absent arguments.
        let mut digest = Digest::default();
        match cursor.peek()? {
            b'{' if depth < MAX_DEPTH => cursor.object(|cursor, key| {
                let (member, text) = cursor.spanning(|cursor| self.nested::<IS_SECRET>(cursor, depth + 1))?;
                if text.0 != b"null" {
                    digest.0 = digest.0.wrapping_add(self.part::<IS_SECRET>((key, member)).0);
                }
                Some(())
            })?,
            b'[' if depth < MAX_DEPTH => {
                digest = self.part::<IS_SECRET>(b'[');
                cursor.array(|cursor| {
                    digest = self.part::<IS_SECRET>((digest, self.nested::<IS_SECRET>(cursor, depth + 1)?));
                    Some(())
                })?;
            }
            b'"' if IS_SECRET => digest = self.secret(&*cursor.value()?.canonical()),
            b'"' => digest = self.texts([&*cursor.value()?.canonical()]),
            _ => {
                let text = cursor.value()?.0;
                let number = str::from_utf8(text).ok().and_then(|text| self.number::<IS_SECRET>(text));
                digest = number.unwrap_or_else(|| self.part::<IS_SECRET>((text, 0_u8)));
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
        assert_eq!(of(r#"{"a":{"b":null},"c":null}"#), of(r#"{"a":{}}"#));
        let different =
            [r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, r#"{"b":[1,2]}"#, r#"{"a":["1",2]}"#, "{}"].map(of);
        assert_eq!(std::collections::BTreeSet::from(different).len(), 5);
    }

    #[test]
    fn large_integers_are_exact_and_empty_values_differ() {
        let digester = Digester::default();
        let of = |text: &str| digester.value(Value(text.as_bytes()));
        for [one, same] in [
            ["1e21", "1000000000000000000000"],
            ["1234567890123456789", "1234567890123456789.0"],
            ["0", "-0.0"],
        ] {
            assert_eq!(of(one), of(same));
        }
        let large = [
            "1234567890123456789",
            "1234567890123456788",
            "-1234567890123456789",
            "9007199254740992",
            "9007199254740993",
        ];
        let empty = ["[]", "{}", "[[]]", "[{}]", r#"{"a":[]}"#, r#"{"a":{}}"#, r#""""#, "null"];
        let digests: std::collections::BTreeSet<_> = large.into_iter().chain(empty).map(of).collect();
        assert_eq!(digests.len(), large.len() + empty.len());
    }
}
