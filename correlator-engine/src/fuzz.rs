//! The entry points of the targets in `fuzz/`.

use std::time::Duration;

use crate::{
    decode::{
        formats::{Fields, READERS},
        naming::{command, introductions, test_marker, user_agent},
        spans::join,
    },
    engine::Engine,
    record::Record,
    rules::Options,
    wire::{Address, Context, Encoding, Endpoints, Event, Flow, Position, RawProgram, StreamId, Time},
};

/// What happens to one flow, as the client sees it. The server sees all of it too, except for losses.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Write(&'a [u8]),
    Read(&'a [u8]),
    LoseWritten(&'a [u8]),
    LoseRead(&'a [u8]),
}

/// Plays the steps to the whole engine, over a socket or two pipes, and describes the calls.
pub fn play<'a>(is_socket: bool, steps: impl IntoIterator<Item = Step<'a>>) -> Vec<String> {
    let mut engine = Engine::new(Options { strict: true, ..Options::default() });
    let (mut time, mut offsets, mut missed) = (Time(1), [0; 2], [0; 2]);
    for step in steps {
        let (Step::Write(bytes) | Step::Read(bytes) | Step::LoseWritten(bytes) | Step::LoseRead(bytes)) =
            step;
        let is_request = matches!(step, Step::Write(_) | Step::LoseWritten(_));
        let (way, length) = (usize::from(is_request), bytes.len() as u64);
        for flow in [Flow::Write, Flow::Read] {
            time = time + Duration::from_micros(1);
            let is_client = is_request == (flow == Flow::Write);
            let at = Position { time, offset: offsets[way], ..place(is_socket, is_client, flow) };
            if is_client && matches!(step, Step::LoseWritten(_) | Step::LoseRead(_)) {
                missed[way] += length;
                engine.event(Event::Dropped(&Position {
                    offset: at.offset + length,
                    missed: missed[way],
                    ..at
                }));
            } else {
                let missed = if is_client { missed[way] } else { 0 };
                engine.event(Event::Data(&Position { missed, ..at }, bytes));
            }
        }
        offsets[way] += length;
    }
    [1, 2].into_iter().for_each(|pid| engine.event(Event::Exited { time, pid }));
    engine.finish(time + Duration::from_secs(60));
    let calls = engine.records().filter_map(|record| match record {
        Record::Call(call) => {
            let request = &call.request;
            Some(format!("{} {:?} {:?} {:?}", request.method, request.id, request.context(), call.outcome))
        }
        _ => None,
    });
    calls.collect()
}

fn place(is_socket: bool, is_client: bool, flow: Flow) -> Position {
    let (pid, peer) = if is_client { (1, 2) } else { (2, 1) };
    let address = |port| Address::Tcp { ip: [127, 0, 0, 1].into(), port, namespace: 1 };
    let (stream, ends) = if is_socket {
        (pid, Endpoints::Socket { local: address(pid), peer: address(peer) })
    } else {
        (if flow == Flow::Write { pid } else { peer }, Endpoints::Pipe)
    };
    Position {
        time: Time::default(),
        pid: pid.into(),
        thread: pid.into(),
        descriptor: 10 + u32::from(stream),
        stream: StreamId(stream.into()),
        ends,
        flow,
        epoch: 1,
        offset: 0,
        missed: 0,
        in_flight: 0,
    }
}

/// Gives the lines of the input to each other format, as the values of its fields. Nothing of their text may be kept,
/// and the ids must be ones that W3C could carry.
pub fn formats(input: &[u8]) {
    for reader in READERS {
        let (mut fields, mut contexts) = (Fields::default(), Vec::new());
        let values = reader.fields.iter().zip(input.split(|&byte| byte == b'\n'));
        values.for_each(|(name, value)| fields.add(name, value.into()));
        fields.read(&mut contexts);
        for context in contexts {
            let shown = context.traceparent();
            assert_eq!(Context::parse(shown.as_bytes(), None).parent, context.parent);
            assert!(context.parent.is_some() || (shown.starts_with("<string of ") && context.flaw.is_some()));
        }
    }
}

/// Gives the input to each reader of names. What a command line is named by must be a part of one of its arguments.
pub fn names(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some(name) = command::read(input).name.filter(|_| input.len() < 256) {
        assert!(text.split('\0').skip(1).any(|argument| argument.contains(name.as_str())));
    }
    let versions = user_agent::read(input).libraries.into_values();
    assert!(
        versions.into_iter().all(|version| version.starts_with(char::is_numeric) && !version.contains(' '))
    );
    introductions::configured(&RawProgram {
        resource_attributes: Some(input.into()),
        ..RawProgram::default()
    });
    test_marker::read(input);
}

/// Gives each piece of the input to a gate as an export. What is passed on must hold no join record.
pub fn join(input: &[u8]) {
    let (mut engine, mut now) = (Engine::new(Options::default()), Time(1));
    for body in input.split(|&byte| byte == b'~') {
        let encoding = if body.starts_with(b"{") { Encoding::Json } else { Encoding::Protobuf };
        now = now + Duration::from_secs(3);
        engine.advance(now);
        engine.screen(body, encoding, now);
        if let Some(join::Remainder::Some(rest)) = join::strip(body, encoding) {
            join::read(&rest, encoding, |_, record| panic!("{record:?} is passed on"));
        }
    }
    engine.finish(now);
}

/// Parses a context. What is kept of a well-formed one must mean what was sent.
pub fn context(traceparent: &[u8], tracestate: &[u8]) {
    let sent = Context::parse(traceparent, Some(tracestate));
    let is_harmless =
        |byte: u8| byte.is_ascii_hexdigit() || byte.is_ascii_whitespace() || b"-,".contains(&byte);
    let is_described = *sent.traceparent() == format!("<string of {} bytes>", traceparent.len());
    assert!(is_described || sent.traceparent().trim_end_matches('…').bytes().all(is_harmless));
    let flaw = sent.flaw.as_deref().cloned();
    assert_eq!(Context::restored(&sent.traceparent(), sent.tracestate.as_deref(), flaw).flaw, sent.flaw);
    if sent.flaw.is_none()
        && let Some(parent) = sent.parent
    {
        let written = format!("00-{}-{}-{:02x}", parent.trace, parent.span, sent.flags);
        assert!(traceparent.trim_ascii_start()[2..].starts_with(&written.as_bytes()[2..]));
        let members: Vec<_> = sent.members().map(|(key, value)| format!("{key}={value}")).collect();
        let again = Context::parse(written.as_bytes(), Some(members.join(",").as_bytes()));
        assert!(again.flaw.is_none() && again.has_same_traceparent(&sent) && again.has_same_state(&sent));
    }
}
