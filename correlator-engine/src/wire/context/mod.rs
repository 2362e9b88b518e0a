//! W3C Trace Context: `traceparent` and `tracestate`, parsed and, if well formed, kept as they were sent.

mod redact;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt, rc::Rc};

pub use redact::{Raw, ValueKind};

/// Of a `traceparent` of version 00. A later version may have more fields.
const LENGTH: usize = 55;
const MAX_MEMBERS: usize = 32;
const LONGEST_MEMBER: usize = 512;
/// Room for the longest legal list, with spaces between its members.
const MAX_STATE: usize = 20_000;
const SPACE: [char; 2] = [' ', '\t'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TraceId(pub [u8; 16]);

/// As one number, which is quicker than as bytes.
impl std::hash::Hash for TraceId {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from_ne_bytes(self.0));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanId(pub [u8; 8]);

/// The span that a `traceparent` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parent {
    pub trace: TraceId,
    pub span: SpanId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    Traceparent(Box<str>),
    Tracestate(Box<str>),
}

/// Of a `traceparent`, unless its ids and flags tell it, as they nearly always do.
type Spelling = Option<Box<str>>;

/// What one carrier held. Both texts are safe to show: see `redact.rs`.
#[derive(PartialEq, Eq)]
pub struct Context {
    spelling: Spelling,
    pub tracestate: Option<Box<str>>,
    /// Absent if the `traceparent` is malformed.
    pub parent: Option<Parent>,
    pub flags: u8,
    pub flaw: Option<Box<Flaw>>,
}

impl Context {
    pub fn parse(traceparent: &[u8], tracestate: Option<&[u8]>) -> Rc<Self> {
        Self::of_values(Raw::string(traceparent), tracestate.map(Raw::string))
    }

    pub fn of_values(traceparent: Raw, tracestate: Option<Raw>) -> Rc<Self> {
        Self::read(traceparent, tracestate, None).into()
    }

    /// Several `traceparent` headers, joined by commas: invalid, whatever each holds.
    pub fn repeated(joined: &[u8], tracestate: Option<&[u8]>) -> Rc<Self> {
        let flaw = Flaw::Traceparent("the header is sent twice".into());
        Self::read(Raw::string(joined), tracestate.map(Raw::string), Some(flaw)).into()
    }

    /// From the texts and the flaw of a recording, which may be old enough to hold malformed text as it was sent.
    pub fn restored(traceparent: &str, tracestate: Option<&str>, flaw: Option<Flaw>) -> Rc<Self> {
        let raw = |text| Raw::string(str::as_bytes(text));
        let mut context = Self::read(raw(traceparent), tracestate.map(raw), flaw);
        if redact::is_description(traceparent) {
            context.spelling = Some(traceparent.into());
        }
        if let Some(description) = tracestate.filter(|text| redact::is_description(text)) {
            context.tracestate = Some(description.into());
        }
        context.into()
    }

    /// `known` is a flaw that the text alone may not show.
    fn read(traceparent: Raw, tracestate: Option<Raw>, known: Option<Flaw>) -> Self {
        let raw_state = tracestate.filter(|state| !state.bytes.is_empty());
        let (mut parent, mut state) = (read_traceparent(traceparent), raw_state.map(read_tracestate));
        match known {
            Some(Flaw::Traceparent(cause)) => parent = Err(cause),
            Some(Flaw::Tracestate(cause)) => state = Some(Err(cause)),
            None => {}
        }
        // Nothing tells a malformed list from a cookie or from `baggage`, so none is shown.
        let (tracestate, state_flaw) = match state {
            Some(Ok(text)) => (Some(text.into()), None),
            Some(Err(cause)) => (raw_state.map(Raw::description), Some(Flaw::Tracestate(cause).into())),
            None => (None, None),
        };
        match parent {
            Ok((spelling, parent, flags)) => {
                Self { spelling, tracestate, parent: Some(parent), flags, flaw: state_flaw }
            }
            Err(cause) => {
                let flaw = Some(Flaw::Traceparent(cause).into());
                let traceparent = traceparent.as_traceparent();
                // What stands beside something that is no context is none either.
                let tracestate = if redact::is_description(&traceparent) {
                    raw_state.map(Raw::description)
                } else {
                    tracestate
                };
                Self { spelling: Some(traceparent), tracestate, parent: None, flags: 0, flaw }
            }
        }
    }

    /// What a sampled span would hand to its children.
    pub fn of(parent: Parent) -> Rc<Self> {
        Self { spelling: None, tracestate: None, parent: Some(parent), flags: 1, flaw: None }.into()
    }

    pub fn traceparent(&self) -> Cow<'_, str> {
        let (None, Some(Parent { trace, span })) = (&self.spelling, self.parent) else {
            return self.spelling.as_deref().unwrap_or_default().into();
        };
        let (mut trace_digits, mut span_digits, mut flag_digits) = Default::default();
        let [trace, span, flags] = [
            const_hex::Buffer::<16>::format(&mut trace_digits, &trace.0),
            const_hex::Buffer::<8>::format(&mut span_digits, &span.0),
            const_hex::Buffer::<1>::format(&mut flag_digits, &[self.flags]),
        ];
        ["00-", trace, "-", span, "-", flags].concat().into()
    }

    /// Equal for two contexts whose [`Self::traceparent`] is.
    pub fn traceparent_key(&self) -> impl std::hash::Hash {
        (self.parent, self.flags, self.spelling.as_deref())
    }

    pub fn trace(&self) -> Option<TraceId> {
        self.parent.map(|parent| parent.trace)
    }

    pub fn is_sampled(&self) -> bool {
        self.flags & 1 != 0
    }

    /// The keys and values of the `tracestate`, from the left. A malformed one has none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        let state = if self.flaw.is_none() { self.tracestate.as_deref() } else { None };
        state.into_iter().flat_map(listed).filter_map(|member| member.split_once('='))
    }

    pub fn has_state(&self) -> bool {
        self.tracestate.is_some() && self.members().next().is_some()
    }

    /// Well formed, and with no `tracestate` member.
    pub fn lacks_state(&self) -> bool {
        self.flaw.is_none() && !self.has_state()
    }

    pub fn has_same_state(&self, other: &Self) -> bool {
        self.members().eq(other.members())
    }

    pub fn has_same_traceparent(&self, other: &Self) -> bool {
        (self.parent, self.flags) == (other.parent, other.flags)
    }
}

fn read_traceparent(raw: Raw) -> Result<(Spelling, Parent, u8), Box<str>> {
    if raw.kind == ValueKind::String
        && raw.bytes.len() == LENGTH
        && raw.bytes.starts_with(b"00")
        && let Ok((parent, flags)) = parse_traceparent(raw.bytes)
    {
        return Ok((None, parent, flags));
    }
    let text = string(raw.kind, raw.bytes)?;
    let value = text.trim_matches(SPACE);
    let (parent, flags) = parse_traceparent(value.as_bytes())?;
    let shown = match value.len() {
        LENGTH if text.len() <= 2 * LENGTH => text.into(),
        LENGTH => value.into(),
        // No version defines those fields yet, so they could hold anything.
        _ => format!("{}-…", &value[..LENGTH]).into(),
    };
    Ok((Some(shown), parent, flags))
}

fn read_tracestate(raw: Raw<'_>) -> Result<&str, Box<str>> {
    let state = string(raw.kind, whole_members(raw.bytes))?;
    for (number, member) in (1..).zip(listed(state)) {
        if number > MAX_MEMBERS {
            return Err("it has more than 32 members".into());
        }
        check_member(member).map_err(|cause| format!("member {number} has {cause}"))?;
    }
    Ok(state)
}

fn string(kind: ValueKind, bytes: &[u8]) -> Result<&str, &'static str> {
    if kind != ValueKind::String {
        return Err("it is not a string");
    }
    str::from_utf8(bytes).map_err(|_| "it is not ASCII")
}

fn parse_traceparent(text: &[u8]) -> Result<(Parent, u8), &'static str> {
    let Some((fixed, rest)) = text.split_first_chunk::<LENGTH>() else {
        return Err("it is shorter than 55 characters");
    };
    if [fixed[2], fixed[35], fixed[52]] != [b'-'; 3] {
        return Err("its fields are not 2, 32, 16 and 2 digits long");
    }
    let ([version], [flags]) = (lower_hex(&fixed[..2])?, lower_hex(&fixed[53..])?);
    let (trace, span) = (lower_hex(&fixed[3..35])?, lower_hex(&fixed[36..52])?);
    match (version, rest) {
        (0xff, _) => Err("version ff is forbidden"),
        _ if trace == [0; 16] => Err("its trace id is all zeros"),
        _ if span == [0; 8] => Err("its parent id is all zeros"),
        (_, []) | (1.., [b'-', ..]) => Ok((Parent { trace: TraceId(trace), span: SpanId(span) }, flags)),
        _ => Err("something follows its flags"),
    }
}

fn lower_hex<const N: usize>(digits: &[u8]) -> Result<[u8; N], &'static str> {
    let mut bytes = [0; N];
    if digits.iter().fold(false, |found, digit| found | digit.is_ascii_uppercase())
        || const_hex::decode_to_slice(digits, &mut bytes).is_err()
    {
        return Err("it is not lower-case hexadecimal");
    }
    Ok(bytes)
}

/// Cuts an overlong list between two members, so that no cut value is taken for a changed one.
fn whole_members(state: &[u8]) -> &[u8] {
    let Some(start) = state.get(..=MAX_STATE) else { return state };
    &start[..memchr::memrchr(b',', start).filter(|&comma| comma > LONGEST_MEMBER).unwrap_or(MAX_STATE)]
}

fn listed(state: &str) -> impl Iterator<Item = &str> {
    state.split(',').map(|member| member.trim_matches(SPACE)).filter(|member| !member.is_empty())
}

fn check_member(member: &str) -> Result<(), &'static str> {
    let starts_key = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let (key, value) = member.split_once('=').ok_or("no `=`")?;
    let (key, value) = (key.as_bytes(), value.as_bytes());
    if key.len() > 256
        || !key.first().is_some_and(starts_key)
        || !key.iter().all(|byte| starts_key(byte) || b"_-*/@".contains(byte))
    {
        return Err("a key that is empty, too long or has a forbidden character, such as a capital");
    }
    if !(1..=256).contains(&value.len())
        || !value.iter().all(|byte| matches!(byte, b' '..=b'<' | b'>'..=b'~'))
    {
        return Err("a value that is empty, too long or has a forbidden character");
    }
    Ok(())
}

impl serde::Serialize for TraceId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (self.traceparent(), &self.tracestate, &self.flaw).fmt(f)
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "trace {} parent {}", self.trace, self.span)
    }
}
