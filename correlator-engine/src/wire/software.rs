//! What a process is written in and built with, and what clients and agents say of themselves.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::digest::Digest;

const MAX_LIBRARIES: usize = 64;
const MAX_VERSION: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    /// JavaScript or TypeScript, on any runtime.
    Node,
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Node => "node",
        }
    }

    /// By the file name of an interpreter, such as `python3.12`.
    pub fn of_interpreter(name: &str) -> Option<Self> {
        match name.split(|letter: char| letter.is_ascii_digit()).next()? {
            "python" | "Python" | "pypy" => Some(Self::Python),
            "node" | "nodejs" | "bun" | "deno" => Some(Self::Node),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Software {
    pub language: Option<Language>,
    /// The version of each, by the name of its package.
    pub libraries: BTreeMap<CompactString, CompactString>,
}

impl Software {
    pub fn in_language(language: Option<Language>) -> Self {
        Self { language, libraries: BTreeMap::new() }
    }

    /// Keeps a version that it has already. What has not the shape of one could be anything, and is not kept.
    pub fn add(&mut self, library: &str, version: &str) {
        let is_version = version.len() <= MAX_VERSION
            && version.starts_with(|letter: char| letter.is_ascii_digit())
            && version.contains('.')
            && version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".+-".contains(&byte));
        if is_version && self.libraries.len() < MAX_LIBRARIES {
            self.libraries.entry(library.into()).or_insert_with(|| version.into());
        }
    }

    /// With whatever only `other` knows.
    pub fn joined(mut self, other: &Self) -> Self {
        self.language = self.language.or(other.language);
        other.libraries.iter().for_each(|(library, version)| self.add(library, version));
        self
    }
}

/// What the request that opens an MCP session says of its sender.
#[derive(Clone, Debug, Default)]
pub struct ClientInfo {
    pub name: Option<CompactString>,
    pub software: Software,
}

/// An A2A agent's card.
#[derive(Clone, Debug)]
pub struct AgentCard {
    pub name: CompactString,
    /// Host and port.
    pub server: Digest,
    /// What a request to the agent has in its `agent`. Zero stands for any request to that server.
    pub agents: Vec<Digest>,
}
