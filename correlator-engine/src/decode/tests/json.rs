//! The JSON reader and the digests, against `serde_json`, on random values in random spellings.

use fastrand::Rng;
use serde_json::{Map, Value as Json};

use crate::decode::{
    digest::Digester,
    framing::json::{Cursor, Value},
};

/// Mostly plain, so that the rare characters fall at every place of a block, and alone in it.
fn string(rng: &mut Rng) -> String {
    let (length, rarity) = (*rng.choice(&[3, 20, 70, 300]).unwrap(), *rng.choice(&[2, 20, 200]).unwrap());
    let rare = ['"', '\\', '/', 'u', '\n', '\u{1}', '{', ']', ',', ':', 'é', '😀'];
    (0..rng.usize(..length))
        .map(|_| if rng.u8(..rarity) == 0 { rng.choice(rare).unwrap() } else { 'x' })
        .collect()
}

fn value(rng: &mut Rng, depth: u32) -> Json {
    match rng.u8(..if depth < 3 { 8 } else { 5 }) {
        0 => rng.choice([Json::Null, true.into(), false.into()]).unwrap(),
        1 => (f64::from(rng.i16(..)) / 4.0).into(),
        2..5 => string(rng).into(),
        5 => (0..rng.u8(..4)).map(|_| value(rng, depth + 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (string(rng), value(rng, depth + 1))).collect(),
    }
}

fn spell_string(text: &str, rng: &mut Rng) -> String {
    let rarity = rng.choice([3, 100, u32::MAX]).unwrap();
    let letters = text.chars().map(|letter| match (letter, rng.u32(..rarity)) {
        ('/', 1) => r"\/".into(),
        (_, 0) => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\u{unit:04x}")).collect(),
        ('"' | '\\' | ..' ', _) => {
            let quoted = Json::from(letter.to_string()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        }
        _ => letter.to_string(),
    });
    format!("\"{}\"", letters.collect::<String>())
}

fn spell(value: &Json, rng: &mut Rng) -> String {
    let space = rng.choice(["", "", " ", "\r\n\t"]).unwrap();
    let list = |parts: Vec<String>| format!("{space}{}{space}", parts.join(&format!("{space},{space}")));
    match value {
        Json::String(text) => spell_string(text, rng),
        Json::Number(number) if rng.bool() => format!("{:e}", number.as_f64().unwrap()),
        Json::Array(items) => format!("[{}]", list(items.iter().map(|item| spell(item, rng)).collect())),
        Json::Object(members) => {
            let member = |(key, value): (&String, _)| {
                format!("{}{space}:{space}{}", spell_string(key, rng), spell(value, rng))
            };
            let mut members: Vec<_> = members.iter().map(member).collect();
            rng.shuffle(&mut members);
            format!("{{{}}}", list(members))
        }
        _ => value.to_string(),
    }
}

fn read(cursor: &mut Cursor) -> Option<Json> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let (mut members, mut items) = (Map::new(), Vec::new());
    Some(match cursor.peek()? {
        b'{' => {
            cursor.object(|cursor, key| read(cursor).map(|value| drop(members.insert(text(key), value))))?;
            members.into()
        }
        b'[' => {
            cursor.array(|cursor| read(cursor).map(|item| items.push(item)))?;
            items.into()
        }
        b'"' => text(&cursor.value()?.bytes()?).into(),
        _ => serde_json::from_slice(cursor.value()?.0).ok()?,
    })
}

#[test]
fn any_value_is_read_and_skipped_as_serde_json_does() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let text = spell(&Json::from([value(rng, 0)]), rng);
        assert_eq!(read(&mut Cursor::new(text.as_bytes())), serde_json::from_str(&text).ok(), "seed {seed}");

        let followed = format!("{text}{}", spell(&value(rng, 2), rng));
        assert_eq!(Cursor::new(followed.as_bytes()).value().unwrap().0, text.as_bytes(), "seed {seed}");

        let cut = &text.as_bytes()[..rng.usize(..text.len())];
        assert!(Cursor::new(cut).value().is_none() && read(&mut Cursor::new(cut)).is_none(), "seed {seed}");
    }
}

/// A member that is null counts as absent.
fn without_nulls(value: Json) -> Json {
    match value {
        Json::Array(items) => items.into_iter().map(without_nulls).collect(),
        Json::Object(members) => members
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key, without_nulls(it)))
            .collect(),
        scalar => scalar,
    }
}

#[test]
fn digests_are_equal_when_serde_json_finds_the_values_equal() {
    let digester = Digester::default();
    let digest = |text: &str| digester.value(Value(text.as_bytes()));
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let value = Json::from([value(rng, 1), string(rng).into()]);
        let text = spell(&value, rng);
        assert_eq!(digest(&text), digest(&spell(&value, rng)), "seed {seed}");

        let places: Vec<_> = text.match_indices('x').map(|(at, _)| at).collect();
        if let Some(at) = rng.choice(places) {
            let changed = format!("{}y{}", &text[..at], &text[at + 1..]);
            let is_same = without_nulls(serde_json::from_str(&changed).unwrap()) == without_nulls(value);
            assert_eq!(digest(&text) == digest(&changed), is_same, "seed {seed}");
        }
    }
}
