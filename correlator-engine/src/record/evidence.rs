//! What a finding says, with the calls, contexts and spans in it kept as such. The outputs turn it into text.

use std::{net::SocketAddr, rc::Rc, time::Duration};

use compact_str::CompactString;

use crate::wire::{CallId, Context, Pid, Request, SessionId, Span, SpanId, TraceId};

/// One line under a finding's message.
#[derive(Clone)]
pub struct Evidence {
    pub label: Label,
    pub phrase: Phrase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// Something that was seen, and the part that it plays.
    Fact(&'static str),
    /// The second sign, by which a suspicion is confirmed.
    Witness,
    /// The correct program that a suspected finding may be, and what would settle it.
    Doubt,
    /// Why something legal is confirmed under `--strict`.
    HouseRule,
    /// The configuration has set the level.
    Config,
}

/// Words with a `{}` for each value. [`phrase!`] makes one.
#[derive(Clone)]
pub struct Phrase {
    pub template: &'static str,
    pub values: Vec<Value>,
}

#[derive(Clone)]
pub enum Value {
    Words(&'static str),
    /// Text that the wire chose.
    Name(CompactString),
    Number(usize),
    Duration(Duration),
    Trace(TraceId),
    SpanId(SpanId),
    CallId(CallId),
    Session(SessionId),
    Lifecycle(Lifecycle),
    Call {
        id: CallId,
        request: Rc<Request>,
        server: Option<SocketAddr>,
    },
    /// The `traceparent` of a context, or the lack of one.
    Traceparent(Option<Rc<Context>>),
    Tracestate(Rc<Context>),
    Span(Box<Span>),
    Process {
        pid: Pid,
        name: Option<CompactString>,
    },
}

/// What owns a context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Session(SessionId),
    Task(CompactString),
    /// An MCP call that paused for input, known by its first attempt.
    RoundTrip(Option<CallId>),
    /// A call that was cancelled, or that was made for something which was.
    Call(CallId),
}

/// Like `format!` with plain `{}`, and keeps each argument as a [`Value`].
macro_rules! phrase {
    ($template:literal $(, $value:expr)* $(,)?) => {{
        // Has the compiler count the arguments.
        let _ = format_args!($template $(, stringify!($value))*);
        $crate::record::Phrase { template: $template, values: vec![$($crate::record::Value::from($value)),*] }
    }};
}
pub(crate) use phrase;

impl Evidence {
    /// The last call that it names.
    pub fn call(&self) -> Option<CallId> {
        self.phrase.values.iter().rev().find_map(|value| match value {
            Value::Call { id, request, .. } if request.has_record() => Some(*id),
            Value::CallId(id) => Some(*id),
            _ => None,
        })
    }
}

impl Phrase {
    /// Enough to tell one message from another, for a test that fails.
    #[cfg(any(test, feature = "scenario"))]
    pub fn words(&self) -> &'static str {
        if let ("{}", [Value::Words(words)]) = (self.template, &*self.values) { words } else { self.template }
    }
}

impl<T: Into<Value>> From<T> for Phrase {
    fn from(value: T) -> Self {
        Self { template: "{}", values: vec![value.into()] }
    }
}

macro_rules! values {
    ($($from:ty => $make:expr,)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $make(value)
            }
        }
    )*};
}

values! {
    &'static str => Self::Words,
    CompactString => Self::Name,
    usize => Self::Number,
    Duration => Self::Duration,
    TraceId => Self::Trace,
    SpanId => Self::SpanId,
    CallId => Self::CallId,
    SessionId => Self::Session,
    Lifecycle => Self::Lifecycle,
    &Rc<Context> => |context: &Rc<Context>| Self::Traceparent(Some(context.clone())),
    Option<&Rc<Context>> => |context: Option<&Rc<Context>>| Self::Traceparent(context.cloned()),
    &Span => |span: &Span| Self::Span(span.clone().into()),
}
