//! Who has brought each distinctive text and value into a process.
//!
//! A text matches only whole, so that a template which shares a phrase with one user's question does not. A text
//! is found within a longer one by its first bytes, under which the lengths to try are kept.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

use smallvec::SmallVec;

use super::{
    strings::{SHORTEST, Text},
    values::{is_value, values},
};
use crate::{
    table::{Ledger, Table, push_recent},
    wire::{Bringers, Matches, Origin},
};

const MAX_PIECES: usize = 65_536;
/// What one message can add to the table, and what is reported of one.
const MAX_TEXTS: usize = 16;
const MAX_BRIEF_TEXTS: usize = 4;
const MAX_VALUES: usize = 64;
const MAX_MATCHES: usize = 8;
const MAX_BRINGERS: usize = 16;
/// A shorter text, such as "yes, please", is distinctive only if it is a value.
const SHORTEST_TEXT: usize = 12;
/// A longer text is known by this much of each end.
const LONGEST_TEXT: usize = 256;
/// The most places in one message at which a text is tried.
const MAX_TRIES: usize = 1024;

/// Keeps each process's pieces apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scope(pub u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A text of a request.
    Requested,
    /// One that is too short to be looked for within another.
    Brief,
    /// A text that a model wrote.
    Written,
    Value,
    /// A prompt's newest user turn.
    Turn,
    /// Stands for one of the bringers that a piece has no more room for.
    Earlier(Origin),
}

#[derive(Default)]
struct Piece {
    bringers: Bringers,
    /// The process sent the value before anything brought it.
    is_own: bool,
    /// How many calls with the value may yet get it back. That echo brings nothing new.
    echoes: u8,
}

/// A bit for each length.
type Lengths = [u64; LONGEST_TEXT / 64];

pub struct Pieces {
    key: RandomState,
    pieces: Table<(u64, Kind), Piece>,
    /// By a quick hash of a text's first bytes, which only says where to look.
    lengths: Table<u64, Lengths>,
    quick: foldhash::quality::RandomState,
}

impl Pieces {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            key: RandomState::new(),
            pieces: Table::new(ledger.recent("pieces of content", MAX_PIECES)),
            lengths: Table::new(ledger.recent("beginnings of texts", MAX_PIECES / 4)),
            quick: Default::default(),
        }
    }

    /// Returns whether any was distinctive.
    pub fn add_texts(&mut self, scope: Scope, kind: Kind, texts: &[Text], origin: Origin) -> bool {
        let mut has_any = false;
        for text in texts.iter().flat_map(known_by).take(MAX_TEXTS) {
            let length = text.len() - 1;
            self.lengths.touch_or_default(self.beginning(scope, text))[length / 64] |= 1 << (length % 64);
            self.add((self.digest(scope, text), kind), origin);
            has_any = true;
        }
        has_any
    }

    pub fn add_brief_texts(&mut self, scope: Scope, texts: &[Text], origin: Origin) {
        for text in texts.iter().filter_map(brief).take(MAX_BRIEF_TEXTS) {
            self.add((self.digest(scope, text), Kind::Brief), origin);
        }
    }

    pub fn brief_text(&self, scope: Scope, text: &Text) -> Bringers {
        let piece = brief(text).and_then(|text| self.pieces.get(&(self.digest(scope, text), Kind::Brief)));
        piece.map(|piece| piece.bringers.clone()).unwrap_or_default()
    }

    /// Returns whether there was any.
    pub fn add_values(&mut self, scope: Scope, texts: &[Text], origin: Origin, may_be_echo: bool) -> bool {
        let keys = self.values_of(scope, texts);
        for &key in &keys {
            match self.pieces.touch(&key) {
                Some(piece) if may_be_echo && piece.echoes > 0 => piece.echoes -= 1,
                _ => self.add(key, origin),
            }
        }
        !keys.is_empty()
    }

    /// Notes that an exchange begins with this turn or, with no origin, gives those that did.
    pub fn turn(&mut self, scope: Scope, texts: &[Text], origin: Option<Origin>) -> Bringers {
        let mut hasher = self.hasher(scope);
        texts.iter().flat_map(known_by).for_each(|text| text.hash(&mut hasher));
        let key = (hasher.finish(), Kind::Turn);
        origin.into_iter().for_each(|origin| self.add(key, origin));
        self.pieces.touch(&key).map(|piece| piece.bringers.clone()).unwrap_or_default()
    }

    /// Of something that the process sends.
    pub fn find(&mut self, scope: Scope, texts: &[Text], is_call: bool) -> Matches {
        let (mut found, mut tries) = (Vec::new(), MAX_TRIES);
        texts.iter().for_each(|text| self.find_texts(scope, &text.bytes, &mut tries, &mut found));
        found.truncate(MAX_TEXTS);
        let [requested, written] = [Kind::Requested, Kind::Written].map(|kind| self.bringers(&found, kind));
        let mut values = Vec::new();
        for key in self.values_of(scope, texts) {
            let piece = match is_call {
                true => {
                    Some(self.pieces.touch_or_insert_with(key, || Piece { is_own: true, ..Piece::default() }))
                }
                false => self.pieces.touch(&key),
            };
            let Some(piece) = piece.filter(|piece| !piece.is_own && !piece.bringers.is_partial) else {
                continue;
            };
            piece.echoes = piece.echoes.saturating_add(is_call.into());
            if values.len() < MAX_MATCHES && !values.contains(&piece.bringers) {
                values.push(piece.bringers.clone());
            }
        }
        Matches { requested, written, values }
    }

    /// Adds the digests of the known texts in `text`, but for those that lie within a longer one.
    fn find_texts(&self, scope: Scope, text: &[u8], tries: &mut usize, found: &mut Vec<u64>) {
        let mut covered = 0;
        for start in (0..(text.len() + 1).saturating_sub(SHORTEST)).filter(|&at| begins_word(text, at)) {
            let rest = &text[start..];
            let Some(lengths) = self.lengths.get(&self.beginning(scope, rest)) else { continue };
            let Some(left) = tries.checked_sub(1) else { return };
            *tries = left;
            let (mut hasher, mut fed, mut best) = (self.hasher(scope), 0, None);
            for length in each_length(*lengths).take_while(|&length| length <= rest.len()) {
                if start + length <= covered || (length < LONGEST_TEXT && splits_word(rest, length)) {
                    continue;
                }
                hasher.write(&rest[std::mem::replace(&mut fed, length)..length]);
                let digest = hasher.finish();
                if [Kind::Requested, Kind::Written]
                    .iter()
                    .any(|&kind| self.pieces.get(&(digest, kind)).is_some())
                {
                    (best, covered) = (Some(digest), start + length);
                }
            }
            found.extend(best);
        }
    }

    /// Those that brought all of the texts or, if none did, any of them.
    fn bringers(&mut self, texts: &[u64], kind: Kind) -> Bringers {
        let lists: Vec<_> = texts
            .iter()
            .filter_map(|&digest| Some((digest, self.pieces.touch(&(digest, kind))?.bringers.clone())))
            .collect();
        let mut all: SmallVec<_> = lists.iter().flat_map(|(_, list)| list.origins.iter().copied()).collect();
        all.sort();
        all.dedup();
        let has_brought_all = |origin: &&Origin| {
            lists.iter().all(|(digest, list)| {
                list.origins.contains(origin)
                    || self.pieces.get(&(*digest, Kind::Earlier(**origin))).is_some()
            })
        };
        let common: SmallVec<_> = all.iter().filter(has_brought_all).copied().collect();
        let mut partial = lists.iter().map(|(_, list)| list.is_partial);
        match common.is_empty() {
            true => Bringers { origins: all, is_partial: partial.any(|it| it) },
            false => Bringers { origins: common, is_partial: partial.all(|it| it) },
        }
    }

    fn add(&mut self, key @ (digest, kind): (u64, Kind), origin: Origin) {
        let bringers = &mut self.pieces.touch_or_default(key).bringers;
        if bringers.origins.contains(&origin) {
            return;
        }
        let dropped = bringers.origins.first().copied().filter(|_| bringers.origins.len() == MAX_BRINGERS);
        bringers.is_partial |= dropped.is_some();
        push_recent(&mut bringers.origins, MAX_BRINGERS, origin);
        if let Some(dropped) = dropped.filter(|_| kind == Kind::Requested) {
            self.pieces.touch_or_default((digest, Kind::Earlier(dropped)));
        }
    }

    fn values_of(&self, scope: Scope, texts: &[Text]) -> SmallVec<[(u64, Kind); 4]> {
        let words = texts.iter().flat_map(|text| values(&text.bytes)).take(MAX_VALUES);
        let mut keys = SmallVec::new();
        for key in words.map(|word| (self.digest(scope, word), Kind::Value)) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    fn beginning(&self, scope: Scope, text: &[u8]) -> u64 {
        self.quick.hash_one((scope, text.first_chunk::<SHORTEST>()))
    }

    fn hasher(&self, scope: Scope) -> DefaultHasher {
        let mut hasher = self.key.build_hasher();
        scope.hash(&mut hasher);
        hasher
    }

    fn digest(&self, scope: Scope, bytes: &[u8]) -> u64 {
        let mut hasher = self.hasher(scope);
        hasher.write(bytes);
        hasher.finish()
    }
}

fn brief<'a>(text: &'a Text) -> Option<&'a [u8]> {
    (!is_distinctive(text)).then(|| text.bytes.trim_ascii())
}

pub fn is_distinctive(text: &Text) -> bool {
    known_by(text).next().is_some()
}

/// The text itself, or its ends if it is long.
fn known_by<'a>(text: &'a Text) -> impl Iterator<Item = &'a [u8]> {
    let bytes = text.bytes.trim_ascii();
    let Some(cut) = bytes.len().checked_sub(LONGEST_TEXT).filter(|&cut| cut > 0) else {
        let is_distinctive = bytes.len() >= SHORTEST_TEXT || is_value(bytes);
        return [(is_distinctive && text.has_start && text.has_end).then_some(bytes), None]
            .into_iter()
            .flatten();
    };
    let tail = (cut..bytes.len() - SHORTEST_TEXT).find(|&at| begins_word(bytes, at)).map(|at| &bytes[at..]);
    [text.has_start.then(|| &bytes[..LONGEST_TEXT]), tail.filter(|_| text.has_end)].into_iter().flatten()
}

#[inline]
fn begins_word(text: &[u8], at: usize) -> bool {
    !splits_word(text, at) && !text[at].is_ascii_whitespace() && !matches!(text[at], 0x80..0xc0)
}

#[inline]
fn splits_word(text: &[u8], at: usize) -> bool {
    at > 0 && text[at - 1].is_ascii_alphanumeric() && text.get(at).is_some_and(u8::is_ascii_alphanumeric)
}

fn each_length(lengths: Lengths) -> impl Iterator<Item = usize> {
    lengths.into_iter().enumerate().flat_map(|(index, word)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(move |rest| index * 64 + rest.trailing_zeros() as usize + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::{super::strings::of_plain, *};

    /// The numbers of the requests whose texts are found in a prompt.
    fn found(requests: &[&[&str]], prompt: &str) -> Vec<u64> {
        let mut pieces = Pieces::new(&mut Ledger::default());
        for (number, fields) in (0..).zip(requests) {
            let texts: Vec<_> = fields.iter().flat_map(|field| of_plain(field.as_bytes())).collect();
            pieces.add_texts(Scope(1), Kind::Requested, &texts, Origin(number));
        }
        assert_eq!(pieces.find(Scope(2), &of_plain(prompt.as_bytes()), false), Matches::default());
        let matches = pieces.find(Scope(1), &of_plain(prompt.as_bytes()), false);
        matches.requested.origins.iter().map(|origin| origin.0).collect()
    }

    #[test]
    fn a_text_is_found_whole_within_a_template() {
        let requests: &[&[&str]] =
            &[&["Where is order 1"], &[" Where is order 12\n"], &["Where is order 12 and 13?"], &["yes"]];
        assert_eq!(found(requests, "Question: \"Where is order 1\". Say yes."), [0]);
        assert_eq!(found(requests, "Where is order 12"), [1]);
        assert_eq!(found(requests, "<q>Where is order 12 and 13?</q>"), [2]);
        assert_eq!(found(requests, "Where is order 123? yes"), [0_u64; 0]);
        assert_eq!(found(&[&["我的订单在哪里"], &["我的订单在哪儿"]], "问题是我的订单在哪儿请回答"), [1]);
    }

    #[test]
    fn a_long_text_is_known_by_both_ends() {
        let middle = (0..5000).map(|line| format!("see {line}, ")).collect::<String>();
        let [first, second, third] =
            [("a", "b"), ("a", "c"), ("d", "b")].map(|(x, y)| format!("{x} {middle} {y}"));
        assert_eq!(found(&[&[&first], &[&second], &[&third]], &format!("Read: {first}.")), [0]);
    }

    #[test]
    fn a_field_that_all_requests_have_does_not_hide_the_one_that_differs() {
        let questions: Vec<_> = (0..50).map(|number| format!("What about item {number}?")).collect();
        let fields: Vec<_> =
            questions.iter().map(|question| ["Answer in plain English.", question]).collect();
        let requests: Vec<_> = fields.iter().map(|fields| &fields[..]).collect();
        assert_eq!(found(&requests, "Answer in plain English. What about item 3?"), [3]);
    }
}
