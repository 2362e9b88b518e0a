//! Kubernetes' selector syntax, such as `app=planner,tier in (a,b),!canary`.
//! It needs only `std`, since the fuzz target includes this file.

use std::{collections::BTreeMap, fmt, str::FromStr};

/// The most bytes in a value that a selector can name.
pub const MAX_VALUE: usize = 256;

/// All must hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirements(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// Empty if any will do.
    values: Vec<String>,
    is_negated: bool,
}

impl Requirements {
    pub fn hold_for(&self, map: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            map.get(key).is_some_and(|value| values.is_empty() || values.contains(value)) != *is_negated
        })
    }
}

impl FromIterator<Self> for Requirements {
    fn from_iter<T: IntoIterator<Item = Self>>(all: T) -> Self {
        Self(all.into_iter().flat_map(|each| each.0).collect())
    }
}

impl FromStr for Requirements {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let parts = text.split(|letter| {
            is_in_set = (is_in_set || letter == '(') && letter != ')';
            letter == ',' && !is_in_set
        });
        let read = |part: &str| {
            Requirement::read(part.trim()).ok_or_else(|| {
                let forms = "KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B)";
                format!("{:?} is no selector; write {forms}", part.trim())
            })
        };
        parts.map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl Requirement {
    fn read(text: &str) -> Option<Self> {
        if let Some(key) = text.strip_prefix('!') {
            return Self::new(key.trim_start(), Vec::new(), true);
        }
        let (key, rest) = text.split_at(text.find(|letter| !is_in_key(letter)).unwrap_or(text.len()));
        let rest = rest.trim_start();
        if rest.is_empty() {
            return Self::new(key, Vec::new(), false);
        }
        for (operator, is_negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some(value) = rest.strip_prefix(operator) {
                return Self::new(key, vec![value.trim()], is_negated);
            }
        }
        let (operator, set) = rest.strip_suffix(')')?.split_once('(')?;
        let is_negated = match operator.trim_end() {
            "in" => false,
            "notin" => true,
            _ => return None,
        };
        Self::new(key, set.split(',').map(str::trim).collect(), is_negated).filter(|_| !set.trim().is_empty())
    }

    fn new(key: &str, values: Vec<&str>, is_negated: bool) -> Option<Self> {
        let is_name = |name: &str| {
            let is_end = |letter: char| letter.is_ascii_alphanumeric();
            name.starts_with(is_end) && name.ends_with(is_end) && name.chars().all(is_in_key)
        };
        // An annotation's value can be more than a label's. A quote or `*` would match nothing, with no sign of that.
        let is_value = |value: &&str| {
            value.len() <= MAX_VALUE
                && value.chars().all(|letter| is_in_key(letter) || ":@+".contains(letter))
        };
        (key.split('/').count() <= 2 && key.split('/').all(is_name) && values.iter().all(is_value)).then(
            || Self { key: key.into(), values: values.into_iter().map(String::from).collect(), is_negated },
        )
    }
}

fn is_in_key(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_./".contains(letter)
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, Requirement { key, values, is_negated }) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            let (sign, word) = if *is_negated { ("!", "notin") } else { ("", "in") };
            match values.as_slice() {
                [] => write!(f, "{sign}{key}")?,
                [value] => write!(f, "{key}{sign}={value}")?,
                _ => write!(f, "{key} {word} ({})", values.join(","))?,
            }
        }
        Ok(())
    }
}
