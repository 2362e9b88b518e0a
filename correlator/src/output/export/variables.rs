//! Looks up `OTEL_*` variables, and words the errors about them.

use std::fmt::Display;

use anyhow::anyhow;
use percent_encoding::percent_decode_str;

use super::signal::Named;

pub(super) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<Setting> {
        let value = (self.0)(name)?;
        (!value.trim().is_empty()).then(|| Setting::new(name, &value))
    }

    pub fn general(&self, option: &str) -> Option<Setting> {
        self.get(&format!("OTEL_EXPORTER_OTLP_{option}"))
    }

    pub fn specific<S: Named>(&self, option: &str) -> Option<Setting> {
        self.general(&format!("{}_{option}", S::VARIABLE_INFIX))
    }

    /// The signal's own variable replaces the general one; the two are never merged.
    pub fn option<S: Named>(&self, option: &str) -> Option<Setting> {
        self.specific::<S>(option).or_else(|| self.general(option))
    }
}

/// The value of a flag or variable. It may be a credential, so there is no `Debug`.
pub(super) struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: value.trim().into() }
    }

    pub fn error(&self, cause: impl Display, remedy: impl Display) -> anyhow::Error {
        anyhow!("{}: {cause}; {remedy}", self.name)
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> anyhow::Result<T> {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&self.value));
        chosen.map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            self.error("unknown value", format_args!("use one of {}", words.join(", ")))
        })
    }

    /// Reads `key=value,key=value`, percent-decoded, through `convert`, which gives `None` for a bad pair.
    ///
    /// An error gives the entry's position alone: in a malformed entry, even the key may be the secret.
    pub fn pairs<T>(&self, convert: impl Fn(&str, &[u8]) -> Option<T>) -> anyhow::Result<Vec<T>> {
        let parse = |entry: &str| {
            let (key, value) = entry.split_once('=')?;
            let key = percent_decode_str(key.trim()).decode_utf8().ok().filter(|key| !key.is_empty())?;
            convert(&key, &percent_decode_str(value.trim()).collect::<Vec<u8>>())
        };
        let malformed = |position: u32| {
            self.error(
                format_args!("entry {position} is not a valid key=value pair"),
                "separate the pairs with commas, and write a comma in a value as %2C",
            )
        };
        (1..)
            .zip(self.value.split(','))
            .filter(|(_, entry)| !entry.trim().is_empty())
            .map(|(position, entry)| parse(entry).ok_or_else(|| malformed(position)))
            .collect()
    }
}
