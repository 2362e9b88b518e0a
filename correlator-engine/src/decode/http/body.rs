//! An HTTP body: inflated, then read as one JSON text, or as the events, objects or frames of a stream.

use super::{grpc::Messages, inflater::Inflater};
use crate::{
    decode::{
        buffer::{Budget, Buffer},
        framing::{
            event_stream::EventStream,
            framer::trim,
            headers::{header, mentions},
            json::Cursor,
            json_sequence::JsonSequence,
            sse::{Event, Events},
        },
    },
    wire::GapReason,
};

enum Content {
    Json(Buffer),
    Binary(Buffer),
    Events(Box<Events>),
    Grpc(Box<Messages>),
    Objects(Box<JsonSequence>),
    Frames(Box<EventStream>),
    /// Compressed events after a gap, which takes all the later ones with it.
    Spoilt,
    Ignored,
}

pub struct Body {
    content: Content,
    inflater: Option<Box<Inflater>>,
}

impl Body {
    pub const IGNORED: Self = Self { content: Content::Ignored, inflater: None };

    /// Fails if the body is compressed in a way that we cannot undo.
    pub fn new(headers: &[httparse::Header], budget: &Budget) -> Result<Self, GapReason> {
        let is_events = mentions(header(headers, "content-type"), "text/event-stream");
        // Hand-written clients send JSON under any content type, so its first byte decides.
        let content = if is_events {
            Content::Events(Events::new(budget).into())
        } else {
            Content::Json(Buffer::new(budget))
        };
        Ok(Self { content, inflater: Inflater::new(headers, budget)? })
    }

    /// Reads a model's reply, which comes in more forms than a call's does.
    pub fn into_model_reply(self, headers: &[httparse::Header], budget: &Budget) -> Self {
        let content = match self.content {
            Content::Json(_) if mentions(header(headers, "content-type"), "amazon.eventstream") => {
                Content::Frames(EventStream::new(budget).into())
            }
            Content::Json(_) => Content::Objects(JsonSequence::new(budget).into()),
            other => other,
        };
        Self { content, ..self }
    }

    /// Keeps the body whatever it begins with.
    pub fn into_binary(self) -> Self {
        match self.content {
            Content::Json(buffer) => Self { content: Content::Binary(buffer), ..self },
            _ => self,
        }
    }

    pub fn binary(&self) -> Option<&[u8]> {
        if let Content::Binary(bytes) = &self.content { Some(bytes) } else { None }
    }

    pub fn events(budget: &Budget) -> Self {
        Self { content: Content::Events(Events::new(budget).into()), inflater: None }
    }

    pub fn grpc(budget: &Budget) -> Self {
        Self { content: Content::Grpc(Messages::new(budget).into()), inflater: None }
    }

    pub fn is_grpc(&self) -> bool {
        matches!(self.content, Content::Grpc(_))
    }

    pub fn is_ignored(&self) -> bool {
        matches!(self.content, Content::Ignored)
    }

    pub fn push(&mut self, bytes: &[u8], emit: &mut impl FnMut(Event)) {
        let Some(inflater) = &mut self.inflater else { return self.content.push(bytes, emit) };
        let inflated = inflater.inflate(bytes, |plain| {
            self.content.push(plain, emit);
            !matches!(self.content, Content::Ignored)
        });
        if let Err(reason) = inflated {
            emit(Event::Lost(reason, bytes.len() as u64));
        }
        if inflated.is_err() || self.is_ignored() {
            *self = Self::IGNORED;
        }
    }

    pub fn gap(&mut self) {
        match &mut self.content {
            Content::Events(events) if self.inflater.is_none() => events.gap(),
            Content::Grpc(messages) => messages.gap(),
            Content::Events(_) | Content::Spoilt => *self = Self { content: Content::Spoilt, inflater: None },
            _ => *self = Self::IGNORED,
        }
    }

    pub fn last_event_id(&self) -> Option<&[u8]> {
        if let Content::Events(events) = &self.content { events.last_id() } else { None }
    }

    /// Whether it holds a whole JSON text, whatever its framing has yet to say.
    pub fn is_whole_json(&self) -> bool {
        self.json()
            .is_some_and(|text| Cursor::new(text).value().is_some_and(|value| value.0.len() == text.len()))
    }

    /// The JSON text, once all of the body has come.
    pub fn json(&self) -> Option<&[u8]> {
        if let Content::Json(text) = &self.content { Some(trim(text)) } else { None }
    }
}

impl Content {
    fn push(&mut self, bytes: &[u8], emit: &mut impl FnMut(Event)) {
        match self {
            Self::Events(events) => events.push(bytes, emit),
            Self::Grpc(messages) => messages.push(bytes, emit),
            Self::Objects(objects) => {
                if !objects.push(bytes, emit) {
                    *self = Self::Ignored;
                }
            }
            Self::Frames(frames) => {
                if !frames.push(bytes, emit) {
                    *self = Self::Ignored;
                }
            }
            Self::Json(text) | Self::Binary(text) => {
                if let Err(reason) = text.push(bytes) {
                    emit(Event::Lost(reason, (text.len() + bytes.len()) as u64));
                    *self = Self::Ignored;
                } else if let Self::Json(text) = self
                    && text.len() > 3
                    && !matches!(trim(&text[..text.len().min(64)]), [] | [b'{' | b'[', ..])
                {
                    *self = Self::Ignored;
                }
            }
            Self::Spoilt => {
                emit(Event::Lost(GapReason::Malformed, bytes.len() as u64));
                *self = Self::Ignored;
            }
            Self::Ignored => {}
        }
    }
}
