//! Looks up `OTEL_*` variables. They are the agent's too, so one that we cannot use is passed over with a warning.

use std::{cell::RefCell, fmt::Display};

use anyhow::anyhow;
use percent_encoding::percent_decode_str;

use super::signal::SignalKind;

pub(super) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    warnings: RefCell<Vec<String>>,
}

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, warnings: RefCell::default() }
    }

    /// Once, though each signal reads the general variables.
    pub fn warn(&self, text: String) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&text) {
            warnings.push(text);
        }
    }

    pub fn usable<T>(&self, value: anyhow::Result<T>) -> Option<T> {
        value.inspect_err(|error| self.warn(format!("ignoring {error}"))).ok()
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<Setting> {
        let value = (self.lookup)(name)?;
        (!value.trim().is_empty()).then(|| Setting::new(name, &value))
    }

    pub fn general(&self, option: &str) -> Option<Setting> {
        self.get(&format!("OTEL_EXPORTER_OTLP_{option}"))
    }

    pub fn specific(&self, signal: SignalKind, option: &str) -> Option<Setting> {
        self.general(&format!("{}_{option}", signal.variable_infix()))
    }

    /// The signal's own variable replaces the general one; the two are never merged.
    pub fn option(&self, signal: SignalKind, option: &str) -> Option<Setting> {
        self.specific(signal, option).or_else(|| self.general(option))
    }
}

/// The value of a flag or variable. It may be a credential, so there is no `Debug`.
#[derive(Clone)]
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

    /// The specification reads every other value as false.
    pub fn is_true(&self) -> bool {
        self.value.eq_ignore_ascii_case("true")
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
    pub fn pairs<T>(&self, convert: impl Fn(&str, &[u8]) -> Option<T>) -> Vec<anyhow::Result<T>> {
        let parse = |entry: &str| {
            let (key, value) = entry.split_once('=')?;
            let key = percent_decode_str(key.trim()).decode_utf8().ok().filter(|key| !key.is_empty())?;
            convert(&key, &percent_decode_str(value.trim()).collect::<Vec<u8>>())
        };
        let malformed = |position: u32| {
            anyhow!(
                "entry {position} of {}: it is not a valid key=value pair; separate the pairs with commas, and \
                 write a comma in a value as %2C",
                self.name
            )
        };
        (1..)
            .zip(self.value.split(','))
            .filter(|(_, entry)| !entry.trim().is_empty())
            .map(|(position, entry)| parse(entry).ok_or_else(|| malformed(position)))
            .collect()
    }
}
