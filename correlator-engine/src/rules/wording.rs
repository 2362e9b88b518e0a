//! How a finding speaks of calls and contexts.

use std::fmt::{self, Display};

use crate::{
    model::{Call, Work},
    record::Evidence,
    wire::{CallId, Context, Request},
};

/// Labels the correct program that a suspected finding may be, and what would settle it.
pub const DOUBT: &str = "unless";

pub struct Account {
    pub message: String,
    pub evidence: Vec<Evidence>,
}

impl Account {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), evidence: Vec::new() }
    }

    pub fn with(mut self, label: &'static str, text: impl Display) -> Self {
        self.evidence.push(Evidence { label, text: text.to_string() });
        self
    }

    pub fn with_some(self, label: &'static str, text: Option<impl Display>) -> Self {
        text.into_iter().fold(self, |account, text| account.with(label, text))
    }

    pub fn doubt(self, applies: bool, text: &str) -> Self {
        self.with_some(DOUBT, applies.then_some(text))
    }

    /// Says why something legal is confirmed.
    pub fn house_rule(self, applies: bool, rule: &str) -> Self {
        self.with_some("--strict", applies.then_some(rule))
    }

    /// A request and the context that it carried.
    pub fn carried(self, label: &'static str, request: impl Display, context: Option<&Context>) -> Self {
        match context {
            Some(context) => self.with(label, format_args!("{}  {request}", context.traceparent)),
            None => self.with(label, format_args!("no context  {request}")),
        }
    }

    pub fn seen(self, call: &Call) -> Self {
        self.carried("seen", shown(call), call.request.context().map(|context| &**context))
    }

    pub fn serving(self, work: Option<&Work>) -> Self {
        work.into_iter().fold(self, |account, work| {
            account.carried(
                "serving",
                named(work.call, &work.request),
                work.request.context().map(|it| &**it),
            )
        })
    }
}

pub fn named(call: CallId, request: &Request) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str(&request.method)?;
        if let Some(tool) = &request.tool {
            write!(f, " {tool}")?;
        }
        // Plain HTTP requests have no record that a key could point to.
        if request.protocol == crate::wire::Protocol::Http { Ok(()) } else { write!(f, " ({call})") }
    })
}

pub fn shown(call: &Call) -> impl Display {
    fmt::from_fn(|f| {
        named(call.id, &call.request).fmt(f)?;
        call.address.map_or(Ok(()), |address| write!(f, " to {address}"))
    })
}

/// A context's `tracestate`, as evidence.
pub fn state(context: &Context) -> impl Display {
    fmt::from_fn(|f| match context.tracestate.as_deref().filter(|_| context.has_state()) {
        Some(state) => write!(f, "tracestate {state}"),
        None => f.write_str("no tracestate"),
    })
}
