//! An HTTP body: inflated, then read as one JSON text, as events or as gRPC messages.

use std::io::{self, Write};

use flate2::write::{MultiGzDecoder, ZlibDecoder};

use super::grpc::Messages;
use crate::{
    decode::{
        buffer::{Budget, Buffer, MAX_MESSAGE, MAX_RATIO, Reservation},
        framing::{
            framer::trim,
            headers::{header, mentions},
            json::Cursor,
            sse::{Event, Events},
        },
    },
    wire::GapReason,
};

/// Deflate expands about a thousand times at most, so this much input gives no more than 1 MiB.
const INFLATE_STEP: usize = 1024;
/// The window, tables and output buffer of one decoder.
const INFLATER_SIZE: usize = 80 << 10;

enum Content {
    Json(Buffer),
    Binary(Buffer),
    Events(Box<Events>),
    Grpc(Box<Messages>),
    /// Compressed events after a gap, which takes all the later ones with it.
    Spoilt,
    Ignored,
}

enum Codec {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Zlib(ZlibDecoder<Vec<u8>>),
}

struct Inflater {
    codec: Codec,
    allowance: u64,
    _reservation: Reservation,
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
        let lists =
            ["content-encoding", "transfer-encoding"].into_iter().filter_map(|name| header(headers, name));
        let mut codec = None;
        for coding in lists.flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii) {
            let is = |name: &str| coding.eq_ignore_ascii_case(name.as_bytes());
            codec = match codec {
                _ if is("chunked") || is("identity") || coding.is_empty() => continue,
                None if is("gzip") || is("x-gzip") => Some(Codec::Gzip(MultiGzDecoder::new(Vec::new()))),
                None if is("deflate") => Some(Codec::Zlib(ZlibDecoder::new(Vec::new()))),
                _ => return Err(GapReason::ContentEncoding),
            };
        }
        // Hand-written clients send JSON under any content type, so its first byte decides.
        let content = if is_events {
            Content::Events(Events::new(budget).into())
        } else {
            Content::Json(Buffer::new(budget))
        };
        let inflater = codec.map(|codec| Inflater::new(codec, budget)).transpose()?;
        Ok(Self { content, inflater })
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

    pub fn is_ignored(&self) -> bool {
        matches!(self.content, Content::Ignored)
    }

    pub fn push(&mut self, bytes: &[u8], emit: &mut impl FnMut(Event)) {
        let Some(inflater) = &mut self.inflater else { return self.content.push(bytes, emit) };
        for step in bytes.chunks(INFLATE_STEP) {
            match inflater.inflate(step) {
                Ok(inflated) => self.content.push(&inflated, emit),
                Err(reason) => {
                    emit(Event::Lost(reason, bytes.len() as u64));
                    self.content = Content::Ignored;
                }
            }
            if matches!(self.content, Content::Ignored) {
                return *self = Self::IGNORED;
            }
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

impl Inflater {
    fn new(codec: Codec, budget: &Budget) -> Result<Box<Self>, GapReason> {
        Ok(Self { codec, allowance: 2 * MAX_MESSAGE as u64, _reservation: budget.reserve(INFLATER_SIZE)? }
            .into())
    }

    fn inflate(&mut self, input: &[u8]) -> Result<Vec<u8>, GapReason> {
        fn feed(decoder: &mut impl Write, input: &[u8]) -> io::Result<()> {
            decoder.write_all(input)?;
            decoder.flush()
        }
        let inflated = match &mut self.codec {
            Codec::Gzip(decoder) => feed(decoder, input).map(|()| std::mem::take(decoder.get_mut())),
            Codec::Zlib(decoder) => feed(decoder, input).map(|()| std::mem::take(decoder.get_mut())),
        };
        let inflated = inflated.map_err(|_| GapReason::Malformed)?;
        let allowance = self.allowance + input.len() as u64 * MAX_RATIO;
        self.allowance = allowance.checked_sub(inflated.len() as u64).ok_or(GapReason::MessageTooLarge)?;
        Ok(inflated)
    }
}
