//! Spans for a scenario, and the many ways in which an SDK can deliver them.

use std::{cell::RefCell, rc::Rc};

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, KeyValue, any_value::Value},
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span, span::Link},
};
use prost::Message;

use crate::{
    scenario::{Ask, Process, Scenario, Verdict, gzip},
    wire::Encoding,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Every process is observed, and its exports with it.
    Wire,
    /// No process is observed.
    Gate,
}

type Ended = Vec<(Process, Span)>;

pub struct Play {
    pub scenario: Scenario,
    route: Route,
    /// 0 is the order of ending, and 1 the reverse. The others shuffle, batch and repeat.
    seed: u64,
    ended: Rc<RefCell<Ended>>,
}

/// A span that has started.
pub struct Draft {
    span: Span,
    process: Process,
    scenario: Scenario,
    ended: Rc<RefCell<Ended>>,
}

impl Play {
    pub fn new(scenario: Scenario, route: Route, seed: u64) -> Self {
        Self { scenario, route, seed, ended: Rc::default() }
    }

    pub fn process(&self, name: &str) -> Process {
        match self.route {
            Route::Wire => self.scenario.process(name),
            Route::Gate => self.scenario.unobserved(name),
        }
    }

    /// Starts a root span, whose ids are these numbers.
    pub fn span(&self, process: &Process, trace: u64, id: u64) -> Draft {
        self.scenario.wait(5);
        let span = Span {
            trace_id: u128::from(trace).to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            start_time_unix_nano: self.scenario.wall_time().0,
            ..Span::default()
        };
        Draft { span, process: process.clone(), scenario: self.scenario.clone(), ended: self.ended.clone() }
    }

    pub fn lose(&self, index: usize) {
        let mut ended = self.ended.borrow_mut();
        if index < ended.len() {
            ended.remove(index);
        }
    }

    /// One export of all the spans that have ended.
    pub fn batch(&self) -> Vec<u8> {
        request(&self.ended.take()).encode_to_vec()
    }

    /// Delivers the spans that have ended.
    pub fn flush(&self) {
        let (mut ended, mut random) = (self.ended.take(), fastrand::Rng::with_seed(self.seed));
        match self.seed {
            0 => {}
            1 => ended.reverse(),
            _ => random.shuffle(&mut ended),
        }
        let mut fits = |one: &(Process, Span), next: &(Process, Span)| {
            self.seed > 1 && one.0.pid == next.0.pid && random.u8(..4) > 0
        };
        let batches: Vec<_> = ended.chunk_by(|one, next| fits(one, next)).collect();
        for batch in batches {
            self.scenario.wait(random.u64(..5000));
            for _ in 0..if self.seed > 1 { random.u8(1..=2) } else { 1 } {
                self.export(batch, &mut random);
            }
        }
    }

    /// The same, with no time between the batches.
    pub fn flush_at_once(&self) {
        self.export(&self.ended.take(), &mut fastrand::Rng::with_seed(self.seed));
    }

    pub fn finish(&self) -> Verdict {
        self.flush();
        let verdict = self.scenario.finish();
        assert_ne!(verdict.summary.spans, 0, "no span was decoded");
        verdict
    }

    fn export(&self, batch: &[(Process, Span)], random: &mut fastrand::Rng) {
        let (encoding, content_type, body) = match random.bool() {
            true => (Encoding::Json, "application/json", serde_json::to_vec(&request(batch)).unwrap()),
            false => (Encoding::Protobuf, "application/x-protobuf", request(batch).encode_to_vec()),
        };
        if self.route == Route::Gate {
            return assert!(self.scenario.screen(&body, encoding).is_some());
        }
        let ask = match random.bool() {
            true => Ask::http("POST", "/v1/traces", gzip(&body)).field("content-encoding", "gzip"),
            false => Ask::http("POST", "/v1/traces", body),
        };
        let backend = batch[0].0.http(&self.scenario.unobserved("backend"));
        backend.send(ask.field("content-type", content_type)).status(200);
    }
}

impl Draft {
    pub fn under(mut self, parent: u64) -> Self {
        self.span.parent_span_id = parent.to_be_bytes().into();
        self
    }

    pub fn under_remote(mut self, parent: u64) -> Self {
        self.span.flags = 0x300;
        self.under(parent)
    }

    pub fn linked(mut self, trace: u64, id: u64) -> Self {
        let (trace_id, span_id) = (u128::from(trace).to_be_bytes().into(), id.to_be_bytes().into());
        self.span.links.push(Link { trace_id, span_id, ..Link::default() });
        self
    }

    pub fn server(mut self) -> Self {
        self.span.kind = 2;
        self
    }

    pub fn client(mut self) -> Self {
        self.span.kind = 3;
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        self.span.name = name.into();
        self
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.span.attributes.push(attribute(key, value));
        self
    }

    pub fn tool_call(self, id: u64) -> Self {
        self.with("mcp.method.name", "tools/call").with("jsonrpc.request.id", &id.to_string())
    }

    pub fn message(self, id: &str) -> Self {
        self.with("a2a.method.name", "SendMessage").with("a2a.message.id", id)
    }

    pub fn end(mut self) {
        self.scenario.wait(5);
        self.span.end_time_unix_nano = self.scenario.wall_time().0;
        self.ended.borrow_mut().push((self.process, self.span));
    }
}

fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(Value::StringValue(value.into())) };
    KeyValue { key: key.into(), value: Some(value), ..KeyValue::default() }
}

fn request(spans: &[(Process, Span)]) -> ExportTraceServiceRequest {
    let group = |(process, span): &(Process, Span)| ResourceSpans {
        resource: Some(Resource {
            attributes: vec![attribute("service.name", &format!("service-{}", process.pid))],
            ..Resource::default()
        }),
        scope_spans: vec![ScopeSpans { spans: vec![span.clone()], ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    };
    ExportTraceServiceRequest { resource_spans: spans.iter().map(group).collect() }
}
