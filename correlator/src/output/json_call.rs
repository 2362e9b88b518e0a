//! The JSON line of a call. Nearly every line is one, so it is put together from constant pieces: serde would
//! scan each key for escapes, and format the ids and the time through `fmt`.

use std::{borrow::Cow, rc::Rc};

use super::json_value::{write_string, write_value};
use correlator_engine::{
    record::{Call, Judgement, Link},
    wire::{Context, Direction, Format, Parent, Place, Protocol, Role, RpcId, Time, Transport},
};

const SECOND: u64 = 1_000_000_000;

#[derive(Default)]
pub struct CallWriter {
    /// The last second that was written, and its text up to the decimal point.
    second: Option<u64>,
    second_text: String,
}

impl CallWriter {
    pub fn write(&mut self, out: &mut Vec<u8>, call: &Call) {
        let request = &call.request;
        raw(out, r#"{"type":"call","key":"call-"#);
        integer(out, call.key.0);
        raw(
            out,
            match call.direction {
                Direction::ToServer => r#"","direction":"to_server""#,
                Direction::ToClient => r#"","direction":"to_client""#,
            },
        );
        raw(
            out,
            match call.protocol {
                Protocol::Mcp => r#","protocol":"mcp""#,
                Protocol::A2a => r#","protocol":"a2a""#,
                Protocol::Unknown => r#","protocol":"unknown""#,
                Protocol::Http => r#","protocol":"http""#,
            },
        );
        string_field(out, r#","method":"#, Some(&request.method));
        string_field(out, r#","tool":"#, request.tool.as_deref());
        if let Some(id) = &request.id {
            raw(out, r#","id":"#);
            match id {
                RpcId::Number(number) => write_value(out, number),
                RpcId::Text(text) => write_string(out, text),
            }
        }
        string_field(out, r#","message_id":"#, request.message_id.as_ref().map(|id| id.as_str()));
        string_field(out, r#","task_id":"#, call.task_id.as_deref());
        if let Some(session) = call.session {
            raw(out, r#","session":"session-"#);
            integer(out, session.0);
            out.push(b'"');
        }
        raw(
            out,
            match call.transport {
                Transport::Stdio => r#","transport":"stdio""#,
                Transport::Http => r#","transport":"http""#,
                Transport::Sse => r#","transport":"sse""#,
                Transport::Grpc => r#","transport":"grpc""#,
                Transport::Websocket => r#","transport":"websocket""#,
            },
        );
        raw(out, if call.tls { r#","tls":true"# } else { r#","tls":false"# });
        integer_field(out, r#","client_pid":"#, call.client_pid);
        integer_field(out, r#","server_pid":"#, call.server_pid);
        string_field(out, r#","client_program":"#, call.client_program.as_deref());
        string_field(out, r#","server_program":"#, call.server_program.as_deref());
        string_field(out, r#","client_service":"#, call.client_service.as_deref());
        string_field(out, r#","server_service":"#, call.server_service.as_deref());
        if let Some(address) = call.server_address {
            raw(out, r#","server_address":"#);
            write_value(out, &address);
        }
        string_field(out, r#","target":"#, call.target().as_deref());
        write_pod(out, r#","client_"#, call.client_place.as_deref());
        write_pod(out, r#","server_"#, call.server_place.as_deref());
        if let Some(context) = request.context() {
            write_context(out, context);
            if request.meta.as_ref().is_some_and(|meta| Rc::ptr_eq(meta, context)) {
                raw(out, r#","carrier":"meta""#);
                let header = request.header.as_deref().and_then(w3c_text);
                string_field(out, r#","header_traceparent":"#, header.as_deref());
            } else {
                raw(out, r#","carrier":"header""#);
            }
        }
        raw(out, r#","start":""#);
        self.time(out, call.start);
        raw(out, r#"","duration_ms":"#);
        write_value(out, &(call.duration.as_micros() as f64 / 1000.0));
        raw(out, r#","outcome":""#);
        raw(out, call.outcome.name());
        out.push(b'"');
        end_with_verdict(out, call);
    }

    /// As `Time` displays itself.
    fn time(&mut self, out: &mut Vec<u8>, time: Time) {
        if self.second != Some(time.0 / SECOND) {
            self.second = Some(time.0 / SECOND);
            self.second_text = time.to_string();
            self.second_text.truncate(self.second_text.len() - "000000Z".len());
        }
        raw(out, &self.second_text);
        // The leading 1 keeps the zeros after it.
        let micros = time.0 % SECOND / 1000;
        raw(out, &itoa::Buffer::new().format(1_000_000 + micros as u32)[1..]);
        out.push(b'Z');
    }
}

#[inline]
fn write_pod(out: &mut Vec<u8>, end: &str, place: Option<&Place>) {
    let Some(names) = place.map(|place| place.names.borrow()) else { return };
    for (key, name) in [
        (r#"namespace":"#, &names.namespace),
        (r#"workload":"#, &names.workload),
        (r#"pod":"#, &names.pod),
        (r#"container":"#, &names.container),
    ] {
        if name.is_some() {
            raw(out, end);
            string_field(out, key, name.as_deref());
        }
    }
}

#[inline]
fn write_context(out: &mut Vec<u8>, context: &Context) {
    string_field(out, r#","traceparent":"#, w3c_text(context).as_deref());
    string_field(out, r#","tracestate":"#, context.tracestate.as_deref());
    if let Some(Parent { trace, span }) = context.parent {
        raw(out, r#","trace_id":""#);
        raw(out, const_hex::Buffer::<16>::new().format(&trace.0));
        raw(out, r#"","parent_id":""#);
        raw(out, const_hex::Buffer::<8>::new().format(&span.0));
        out.push(b'"');
    }
    raw(out, r#","format":""#);
    raw(out, context.format.name());
    out.push(b'"');
}

/// Only what was sent as a `traceparent` is written as one.
fn w3c_text(context: &Context) -> Option<Cow<'_, str>> {
    (context.format == Format::W3c).then(|| context.traceparent())
}

/// The line that revises an earlier call's cause and verdict.
pub fn write_cause(out: &mut Vec<u8>, call: &Call) {
    raw(out, r#"{"type":"cause","call":"call-"#);
    integer(out, call.key.0);
    out.push(b'"');
    end_with_verdict(out, call);
}

#[inline]
fn end_with_verdict(out: &mut Vec<u8>, call: &Call) {
    let Judgement { verdict, link, trace, .. } = call.judgement;
    if let Some(trace) = trace {
        raw(out, r#","cause_trace_id":""#);
        raw(out, const_hex::Buffer::<16>::new().format(&trace.0));
        out.push(b'"');
    }
    string_field(out, r#","cause_link":"#, link.map(Link::name));
    string_field(out, r#","verdict":"#, (call.request.role == Role::Operation).then(|| verdict.name()));
    if let Some(suspicion) = &call.suspicion {
        raw(out, r#","suspect":"#);
        write_value(out, &suspicion.rules);
        if suspicion.is_quarantined {
            raw(out, r#","quarantined":true"#);
        }
    }
    raw(out, "}\n");
}

#[inline]
fn raw(out: &mut Vec<u8>, json: &str) {
    out.extend_from_slice(json.as_bytes());
}

fn integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    raw(out, itoa::Buffer::new().format(value));
}

#[inline]
fn integer_field(out: &mut Vec<u8>, key: &str, value: Option<impl itoa::Integer>) {
    if let Some(value) = value {
        raw(out, key);
        integer(out, value);
    }
}

#[inline]
fn string_field(out: &mut Vec<u8>, key: &str, value: Option<&str>) {
    if let Some(value) = value {
        raw(out, key);
        write_string(out, value);
    }
}

#[cfg(test)]
mod tests {
    use std::{rc::Rc, time::Duration};

    use serde_json::{Value, json};

    use super::*;
    use correlator_engine::{
        record::{Record, Verdict},
        scenario::{Ask, Scenario, context},
        wire::{Context, Outcome, Request, SessionId, TraceId},
    };

    /// A call that is suspect.
    fn sample() -> Call {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").stdio(&scenario.process("tools"));
        [Ask::initialize(), Ask::tool("add")].into_iter().for_each(|ask| tools.call(ask.meta(context(1, 1))));
        let suspect = scenario.finish().records.into_iter().find_map(|record| match record {
            Record::Call(call) if call.suspicion.is_some() => Some(call),
            _ => None,
        });
        suspect.unwrap()
    }

    fn line(writer: &mut CallWriter, call: &Call) -> String {
        let mut out = Vec::new();
        writer.write(&mut out, call);
        String::from_utf8(out).unwrap()
    }

    fn field(writer: &mut CallWriter, call: &Call, key: &str) -> Value {
        serde_json::from_str::<Value>(&line(writer, call)).unwrap()[key].take()
    }

    #[test]
    fn every_field_is_written_in_its_place() {
        let parent = |digit: &str| format!("00-{}-{}-01", digit.repeat(32), digit.repeat(16));
        let sample = sample();
        let request = Request {
            id: Some(RpcId::Text("a\"b".into())),
            message_id: Some(Box::new("m".into())),
            meta: Some(Context::parse(parent("1").as_bytes(), Some(b"k=v")).into()),
            header: Some(Context::parse(parent("2").as_bytes(), None).into()),
            ..Request::clone(&sample.request)
        };
        let place = Place::new("/".into());
        place.learn(
            &serde_json::from_value(json!({"target": "pods:a", "namespace": "n", "pod": "p"})).unwrap(),
        );
        let call = Call {
            request: Rc::new(request),
            task_id: Some("t".into()),
            session: Some(SessionId(7)),
            client_pid: Some(10),
            server_pid: Some(11),
            server_address: Some(([127, 0, 0, 1], 80).into()),
            server_place: Some(place.into()),
            start: Time(86_400 * SECOND + 42_999),
            duration: Duration::from_nanos(1_250_999),
            judgement: Judgement {
                verdict: Verdict::Wrong,
                link: Some(Link::Model),
                trace: Some(TraceId([0x33; 16])),
                is_unsampled: false,
            },
            ..sample
        };
        let expected = concat!(
            r#"{"type":"call","key":"call-2","direction":"to_server","protocol":"mcp","method":"tools/call","#,
            r#""tool":"add","id":"a\"b","message_id":"m","task_id":"t","session":"session-7","transport":"stdio","#,
            r#""tls":false,"client_pid":10,"server_pid":11,"client_program":"agent","server_program":"tools","#,
            r#""client_service":"agent","server_service":"tools","#,
            r#""server_address":"127.0.0.1:80","target":"pods:a","server_namespace":"n","server_pod":"p","#,
            r#""traceparent":"00-11111111111111111111111111111111-1111111111111111-01","tracestate":"k=v","#,
            r#""trace_id":"11111111111111111111111111111111","parent_id":"1111111111111111","format":"w3c","#,
            r#""carrier":"meta","header_traceparent":"00-22222222222222222222222222222222-2222222222222222-01","#,
            r#""start":"1970-01-02T00:00:00.000042Z","duration_ms":1.25,"outcome":"ok","#,
            r#""cause_trace_id":"33333333333333333333333333333333","cause_link":"model","verdict":"wrong","#,
            r#""suspect":["session_scoped_context"]}"#,
            "\n"
        );
        assert_eq!(line(&mut CallWriter::default(), &call), expected);
    }

    #[test]
    fn names_and_times_are_those_that_serde_writes_elsewhere() {
        let (mut call, writer) = (sample(), &mut CallWriter::default());
        let directions = [Direction::ToServer, Direction::ToClient];
        let protocols = [Protocol::Mcp, Protocol::A2a, Protocol::Unknown, Protocol::Http];
        let transports =
            [Transport::Stdio, Transport::Http, Transport::Sse, Transport::Grpc, Transport::Websocket];
        let outcomes = [Outcome::Ok, Outcome::Error, Outcome::Cancelled, Outcome::Unanswered];
        for (index, time) in [0, SECOND - 1, SECOND, SECOND + 1000, 999, u64::MAX].into_iter().enumerate() {
            (call.direction, call.protocol) = (directions[index % 2], protocols[index % 4]);
            (call.transport, call.outcome, call.start) =
                (transports[index % 5], outcomes[index % 4], Time(time));
            let keys = ["key", "direction", "protocol", "transport", "outcome", "start"];
            assert_eq!(
                json!(keys.map(|key| field(writer, &call, key))),
                json!([call.key, call.direction, call.protocol, call.transport, call.outcome, call.start])
            );
        }
    }

    #[test]
    fn any_text_is_escaped_as_in_other_lines() {
        for character in ('\0'..='\u{ff}').chain(['\u{2028}', '\u{1f600}']) {
            for text in [format!("{character}"), format!("{0}{character}{0}", "x".repeat(40))] {
                let (mut fast, mut usual) = (Vec::new(), Vec::new());
                write_string(&mut fast, &text);
                write_value(&mut usual, &text);
                assert_eq!(fast, usual, "{character:?}");
            }
        }
    }
}
