//! Whose a finding is, in terms that hold from one run and one host to the next.

use std::{fmt, rc::Rc, str::FromStr};

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::rule::Rule;
use crate::wire::Software;

#[derive(Clone, Default)]
pub struct Identity {
    pub fingerprint: Fingerprint,
    pub service: Option<CompactString>,
    /// `NAMESPACE/WORKLOAD`, if that is all that tells the service from others with the same script.
    pub workload: Option<CompactString>,
    /// Those that have names, sorted.
    pub servers: Vec<CompactString>,
    /// What the process was started as, which is mostly the name of its script.
    pub started_as: Option<CompactString>,
    pub software: Rc<Software>,
}

impl Identity {
    /// The one that is in the fingerprint. Calls to several servers have their cause in the caller.
    pub fn server(&self) -> Option<&CompactString> {
        if let [only] = &self.servers[..] { Some(only) } else { None }
    }
}

/// Equal for all findings that one defect causes. Baselines hold these, so how they are made must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint([u8; 8]);

impl Fingerprint {
    pub fn of(rule: Rule, service: Option<&str>, server: Option<&str>) -> Self {
        let [service, server] = [service, server].map(|name| without_ids(name.unwrap_or_default()));
        let hash = Sha256::digest(format!("{}\0{service}\0{server}", rule.name()));
        Self(std::array::from_fn(|index| hash[index]))
    }

    /// The same for one workload only, if one is given.
    pub fn within(self, workload: Option<&str>) -> Self {
        let Some(workload) = workload else { return self };
        let hash = Sha256::digest(format!("{self}\0{}", without_ids(workload)));
        Self(std::array::from_fn(|index| hash[index]))
    }
}

/// A name can hold a pid, a port, a worker's number, a version or an id, which the next run does not share.
fn without_ids(name: &str) -> String {
    let is_id = |word: &&str| {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_number || (is_hex && word.len() >= 4 && (word.len() >= 8 || word.contains(char::is_numeric)))
    };
    let name = without_pod_suffix(&without_uuids(name));
    let words: Vec<_> = name.split(|letter: char| !letter.is_alphanumeric()).collect();
    // As in `tier-1-support`, where it tells two services apart. A worker's number stands last, or before an ending.
    let is_inner = |index: usize| {
        let is_word = |at: usize| words.get(at).is_some_and(|word| !is_id(word) && word.len() > 3);
        (1..=2).contains(&words[index].len()) && index > 0 && is_word(index - 1) && is_word(index + 1)
    };
    let kept = words.iter().enumerate().filter(|&(index, word)| !is_id(word) || is_inner(index));
    kept.map(|(_, word)| *word).collect::<Vec<_>>().join(" ")
}

/// The pod of a Deployment or a CronJob ends in a hash or a time, and five random letters with no vowel.
fn without_pod_suffix(name: &str) -> String {
    let is_random = |word: &str| word.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte));
    for (start, _) in name.match_indices('-') {
        let Some((hash, rest)) = name[start + 1..].split_once('-') else { break };
        let (last, rest) = rest.split_at(rest.find(|it: char| !it.is_alphanumeric()).unwrap_or(rest.len()));
        let is_hash = (6..=10).contains(&hash.len()) && (is_random(hash) || hash.parse::<u32>().is_ok());
        if is_hash && last.len() == 5 && is_random(last) {
            return format!("{}{rest}", &name[..start]);
        }
    }
    name.into()
}

/// A part of one can consist of letters alone, and pass for a word.
fn without_uuids(name: &str) -> String {
    const LENGTH: usize = 36;
    let fits = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    let mut name = name.to_owned();
    while let Some(start) = name.as_bytes().windows(LENGTH).position(|it| it.iter().enumerate().all(fits)) {
        name.replace_range(start..start + LENGTH, " ");
    }
    name
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&const_hex::encode(self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const_hex::decode_to_array(text).map(Self).map_err(|_| "a fingerprint is 16 hexadecimal digits")
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
