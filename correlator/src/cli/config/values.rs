//! Values of the configuration. Each is checked as it is read, so that an error has its line.

use std::{fmt::Display, str::FromStr, time::Duration};

use bytesize::ByteSize;
use clap::ValueEnum;
use serde::{Deserialize, Deserializer, de::Error};
use wildmatch::WildMatch;

use correlator_engine::{
    record::{Level, Rule},
    rules::Suppression,
    wire::Pid,
};

/// Read as its flag is. A port or a size may also be a bare number.
#[derive(Clone, Copy)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            other => {
                return Err(Error::custom(format!("expected a string, and found: {}", other.type_str())));
            }
        };
        text.parse().map(Self).map_err(Error::custom)
    }
}

/// One of the words that its flag takes.
#[derive(Clone, Copy)]
pub struct Choice<T>(pub T);

impl<'de, T: ValueEnum> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        value.as_str().and_then(|word| T::from_str(word, false).ok()).map(Self).ok_or_else(|| {
            let words = T::value_variants().iter().filter_map(T::to_possible_value);
            let words: Vec<_> = words.map(|word| format!("{:?}", word.get_name())).collect();
            Error::custom(format!("expected one of {}", words.join(", ")))
        })
    }
}

/// The least level at which a finding fails the run.
#[derive(Clone, Copy, ValueEnum)]
pub enum FailOn {
    Notice,
    Suspected,
    Confirmed,
}

impl FailOn {
    pub fn level(self) -> Level {
        match self {
            Self::Notice => Level::Notice,
            Self::Suspected => Level::Suspected,
            Self::Confirmed => Level::Confirmed,
        }
    }
}

/// A name or a path. An empty or padded one would match nothing, with no sign of that.
#[derive(Clone)]
pub struct Name<T>(pub T);

impl<'de, T: From<String>> Deserialize<'de> for Name<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        checked(deserializer, |text: String| match text.is_empty() || text.trim() != text {
            true => Err("the value is empty, or has a space at one end".into()),
            false => Ok(Self(text.into())),
        })
    }
}

#[derive(Clone, Copy)]
pub struct ProcessId(pub Pid);

impl<'de> Deserialize<'de> for ProcessId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        checked(deserializer, |number: i32| {
            (number > 0).then_some(Self(number as Pid)).ok_or_else(|| format!("{number} is no process id"))
        })
    }
}

#[derive(Clone)]
pub struct Endpoint(pub String);

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = reqwest::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        is_valid.then(|| Self(text.into())).ok_or("give a URL such as http://localhost:4318")
    }
}

#[derive(Clone, Copy)]
pub struct ReportSize(pub usize);

impl FromStr for ReportSize {
    type Err = &'static str;

    /// Browsers hold no string much longer than 512 MB.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.parse().ok().filter(|size| (ByteSize::kb(64)..=ByteSize::mib(256)).contains(size));
        Ok(Self(size.ok_or("give a size from 64KiB to 256MiB")?.as_u64() as usize))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct RuleName(pub Rule);

impl TryFrom<String> for RuleName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let nearest = Rule::ALL.iter().min_by_key(|rule| strsim::levenshtein(rule.name(), &name));
        match nearest {
            Some(&rule) if rule.name() == name => Ok(Self(rule)),
            Some(rule) if strsim::normalized_levenshtein(rule.name(), &name) > 0.6 => {
                Err(format!("no rule is named `{name}`; did you mean `{}`?", rule.name()))
            }
            _ => Err(format!("no rule is named `{name}`; `correlator explain` lists them")),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RuleLevel {
    Confirmed,
    Suspected,
    Notice,
    Off,
}

impl RuleLevel {
    pub fn level(self) -> Option<Level> {
        match self {
            Self::Confirmed => Some(Level::Confirmed),
            Self::Suspected => Some(Level::Suspected),
            Self::Notice => Some(Level::Notice),
            Self::Off => None,
        }
    }
}

/// One `[[suppress]]`.
#[derive(Clone)]
pub struct Filter(pub Suppression);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, [[suppress]]")]
struct FilterKeys {
    rule: Option<RuleName>,
    service: Option<Name<String>>,
    server_service: Option<Name<String>>,
    program: Option<Name<String>>,
    server: Option<Name<String>>,
    tool: Option<Name<String>>,
    namespace: Option<Name<String>>,
    workload: Option<Name<String>>,
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        checked(
            deserializer,
            |FilterKeys { rule, service, server_service, program, server, tool, namespace, workload }| {
                let patterns = [service, server_service, program, server, tool, namespace, workload]
                    .map(|key| Some(WildMatch::new(&key?.0)));
                if rule.is_none() && patterns.iter().all(Option::is_none) {
                    let keys = "rule, service, server_service, program, server, tool, namespace or workload";
                    return Err(format!("this would suppress everything; give {keys}"));
                }
                let [service, server_service, program, server, tool, namespace, workload] = patterns;
                Ok(Self(Suppression {
                    rule: rule.map(|rule| rule.0),
                    service,
                    server_service,
                    program,
                    server,
                    tool,
                    namespace,
                    workload,
                }))
            },
        )
    }
}

/// For the items of arrays: only an error from inside a visitor gets the item's line, and not the array's.
fn checked<'de, D: Deserializer<'de>, Raw: Deserialize<'de>, T>(
    deserializer: D,
    check: fn(Raw) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Check<Raw, T>(fn(Raw) -> Result<T, String>);

    impl<'de, Raw: Deserialize<'de>, T> serde::de::Visitor<'de> for Check<Raw, T> {
        type Value = T;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a value")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
            self.0(Raw::deserialize(deserializer)?).map_err(Error::custom)
        }
    }
    deserializer.deserialize_newtype_struct("item", Check(check))
}

#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds =
            text.strip_suffix('s').unwrap_or(text).parse().ok().filter(|it| (1..=86_400).contains(it));
        Ok(Self(Duration::from_secs(seconds.ok_or("give whole seconds from 1 to 86400")?)))
    }
}

/// From 0 to 100.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percent(pub f64);

const PERCENT: &str = "give a percentage from 0 to 100";

impl TryFrom<f64> for Percent {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if (0.0..=100.0).contains(&value) { Ok(Self(value)) } else { Err(PERCENT) }
    }
}

impl FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_suffix('%').unwrap_or(text).parse::<f64>().map_err(|_| PERCENT)?.try_into()
    }
}
