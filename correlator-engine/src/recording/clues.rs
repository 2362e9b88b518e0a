//! What a recording holds of content: the numbers of the things that matched, and no digest of a prompt's pieces.

use std::ops::Not;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::names::{CredentialKind, Hex, Token};
use crate::wire::{self, Digest, Origin, Parent, SpanId, TraceId};

/// Gives the token of a digest.
type Hide<'a> = &'a dyn Fn(Digest) -> Token;
/// Keeps a host's numbers apart from those of others.
type Apart<'a> = &'a dyn Fn(u64) -> u64;

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    origin: Option<u64>,
    client_port: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    credentials: Vec<Credential>,
    arguments: Option<Token>,
    ask_id: Option<Token>,
    matches: Option<Matches>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct Credential {
    field: CompactString,
    kind: CredentialKind,
    place: Token,
    value: Token,
    subject: Option<Token>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Matches {
    requested: Bringers,
    written: Bringers,
    values: Vec<Bringers>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bringers {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    origins: Vec<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    partial: bool,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelEvent {
    Prompted {
        parent: Option<(Hex<16>, Hex<8>)>,
        #[serde(default)]
        matches: Box<Matches>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        results: Vec<Token>,
        previous: Option<Token>,
        repeats: Option<Bringers>,
        follows: Option<Bringers>,
        brief: Option<Bringers>,
    },
    Identified(Token),
    Asked {
        tool: CompactString,
        arguments: Token,
        id: Option<Token>,
    },
    Answered,
    Refused,
    Unread,
}

fn digest(token: Token, apart: Apart) -> Digest {
    Digest(apart(u64::from_be_bytes(token.0)))
}

impl Clues {
    pub fn of(clues: &wire::Clues, hide: Hide) -> Self {
        let credential = |it: &wire::Credential| Credential {
            field: it.field.clone(),
            kind: it.kind.into(),
            place: hide(it.place),
            value: hide(it.value),
            subject: it.subject.map(hide),
        };
        Self {
            origin: clues.origin.map(|origin| origin.0),
            client_port: clues.client_port,
            credentials: clues.credentials.iter().map(credential).collect(),
            arguments: clues.arguments.map(hide),
            ask_id: clues.ask.map(hide),
            matches: (clues.matches != wire::Matches::default()).then(|| Matches::of(&clues.matches)),
        }
    }

    pub fn restore(self, apart: Apart) -> wire::Clues {
        let digest = |token| digest(token, apart);
        let credential = |it: Credential| wire::Credential {
            field: it.field,
            kind: it.kind.into(),
            place: digest(it.place),
            value: digest(it.value),
            subject: it.subject.map(digest),
        };
        wire::Clues {
            origin: self.origin.map(apart).map(Origin),
            client_port: self.client_port,
            credentials: self.credentials.into_iter().map(credential).collect(),
            arguments: self.arguments.map(digest),
            ask: self.ask_id.map(digest),
            matches: self.matches.unwrap_or_default().restore(apart),
        }
    }
}

impl Matches {
    fn of(wire::Matches { requested, written, values }: &wire::Matches) -> Self {
        let values = values.iter().map(Bringers::of).collect();
        Self { requested: Bringers::of(requested), written: Bringers::of(written), values }
    }

    fn restore(self, apart: Apart) -> wire::Matches {
        let values = self.values.into_iter().map(|value| value.restore(apart)).collect();
        wire::Matches {
            requested: self.requested.restore(apart),
            written: self.written.restore(apart),
            values,
        }
    }
}

impl Bringers {
    fn of(bringers: &wire::Bringers) -> Self {
        Self {
            origins: bringers.origins.iter().map(|origin| origin.0).collect(),
            partial: bringers.is_partial,
        }
    }

    fn restore(self, apart: Apart) -> wire::Bringers {
        wire::Bringers {
            origins: self.origins.into_iter().map(apart).map(Origin).collect(),
            is_partial: self.partial,
        }
    }
}

impl ModelEvent {
    pub fn of(event: &wire::ModelEvent, hide: Hide) -> Self {
        match event {
            wire::ModelEvent::Prompted(prompt) => Self::Prompted {
                parent: prompt.parent.map(|parent| (Hex(parent.trace.0), Hex(parent.span.0))),
                matches: Matches::of(&prompt.matches).into(),
                results: prompt.results.iter().copied().map(hide).collect(),
                previous: prompt.previous.map(hide),
                repeats: prompt.repeats.as_ref().map(Bringers::of),
                follows: (!prompt.follows.origins.is_empty()).then(|| Bringers::of(&prompt.follows)),
                brief: (!prompt.brief.origins.is_empty()).then(|| Bringers::of(&prompt.brief)),
            },
            wire::ModelEvent::Identified(id) => Self::Identified(hide(*id)),
            wire::ModelEvent::Asked(ask) => {
                Self::Asked { tool: ask.tool.clone(), arguments: hide(ask.arguments), id: ask.id.map(hide) }
            }
            wire::ModelEvent::Answered => Self::Answered,
            wire::ModelEvent::Refused => Self::Refused,
            wire::ModelEvent::Unread => Self::Unread,
        }
    }

    pub fn restore(self, apart: Apart) -> wire::ModelEvent {
        let digest = |token| digest(token, apart);
        match self {
            Self::Prompted { parent, matches, results, previous, repeats, follows, brief } => {
                wire::ModelEvent::Prompted(Box::new(wire::Prompt {
                    parent: parent
                        .map(|(trace, span)| Parent { trace: TraceId(trace.0), span: SpanId(span.0) }),
                    matches: matches.restore(apart),
                    results: results.into_iter().map(digest).collect(),
                    previous: previous.map(digest),
                    repeats: repeats.map(|repeats| repeats.restore(apart)),
                    follows: follows.unwrap_or_default().restore(apart),
                    brief: brief.unwrap_or_default().restore(apart),
                }))
            }
            Self::Identified(id) => wire::ModelEvent::Identified(digest(id)),
            Self::Asked { tool, arguments, id } => {
                wire::ModelEvent::Asked(wire::Ask { tool, arguments: digest(arguments), id: id.map(digest) })
            }
            Self::Answered => wire::ModelEvent::Answered,
            Self::Refused => wire::ModelEvent::Refused,
            Self::Unread => wire::ModelEvent::Unread,
        }
    }
}
