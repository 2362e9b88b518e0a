//! Turns what the model is given into the lines of a recording.

use std::{
    hash::{BuildHasher, RandomState},
    rc::Rc,
};

use super::{
    clues,
    format::{self, Entry, Line},
    names::{Hex, Token},
    place::Names,
};
use crate::{record::Summary, table::Evictions, wire::*};

/// Holds lines until they are taken, which is after each read of the ring.
#[derive(Default)]
pub struct Tape {
    /// Decoding's hash is made for speed, and stream ids come from the kernel. SipHash under this key,
    /// which is never written, hides both.
    key: RandomState,
    lines: Vec<Line>,
    sequence: u64,
    /// Of a quiet spell, only the last moment is written.
    idle_until: Option<Time>,
}

impl Tape {
    pub fn observed(&mut self, observation: &Observation) {
        let (time, entry) = match observation {
            Observation::Message(seen, route, message) => {
                let (route, message) = (self.route(route), self.message(message).into());
                (seen.time, Entry::Message { seen: self.sighting(seen), route, message })
            }
            Observation::Process(time, pid, change) => (*time, self.process(pid.pid, change)),
            Observation::Spans(seen, export) => (seen.time, self.spans(Some(seen), export)),
            Observation::Model(time, pid, origin, event) => {
                let event = clues::ModelEvent::of(event, &|digest| self.token(digest.0));
                (*time, Entry::Model { pid: pid.pid, origin: origin.0, event })
            }
            Observation::Card(time, card) => {
                let agents = card.agents.iter().map(|agent| self.token(agent.0)).collect();
                (
                    *time,
                    Entry::AgentCard {
                        name: card.name.clone(),
                        authority: self.token(card.server.0),
                        agents,
                    },
                )
            }
            Observation::Named(time, _, place) => {
                (*time, Entry::Named { cgroup_path: place.cgroup.clone(), names: Names::of(place) })
            }
            Observation::Blind(time) => (*time, Entry::Blind),
            Observation::ClockStep(time, ahead) => (*time, Entry::ClockStep { ahead: *ahead }),
            Observation::Gap(gap) => {
                let (reason, program) = (gap.reason.into(), gap.program.clone());
                (gap.time, Entry::Gap { reason, pid: gap.pid, program, bytes: gap.bytes })
            }
        };
        self.push(time, entry);
    }

    pub fn screened(&mut self, now: Time, export: &Export) {
        self.push(now, self.spans(None, export));
    }

    pub fn advanced(&mut self, now: Time, is_idle: bool) {
        if is_idle {
            self.idle_until = Some(now);
        } else {
            self.push(now, Entry::Clock);
        }
    }

    pub fn ended(&mut self, now: Time, evictions: Evictions, summary: &Summary) {
        let evictions = evictions.into_iter().map(|(name, count)| (name.into(), count)).collect();
        let left_running = summary.left_running.iter().map(|it| (it.pid, it.program.clone())).collect();
        self.push(now, Entry::End { evictions, command_exit: summary.command_exit, left_running });
    }

    pub fn lines(&mut self) -> impl Iterator<Item = Line> {
        self.lines.drain(..)
    }

    fn push(&mut self, time: Time, entry: Entry) {
        let idle = self.idle_until.take().map(|time| (time, Entry::Clock));
        for (time, entry) in idle.into_iter().chain([(time, entry)]) {
            self.sequence += 1;
            self.lines.push(Line { sequence: self.sequence, time: time.0, entry });
        }
    }

    fn token(&self, value: u64) -> Token {
        if value == 0 { Token::default() } else { Hex(self.key.hash_one(value).to_be_bytes()) }
    }

    fn digest(&self, digest: Option<Digest>) -> Option<Token> {
        Some(self.token(digest?.0))
    }

    fn sighting(&self, seen: &Sighting) -> format::Sighting {
        let Sighting {
            began,
            time: _,
            pid,
            thread,
            stream,
            flow,
            channel,
            tls,
            is_untied,
            is_printed,
            ports,
        } = *seen;
        let channel = match channel {
            Channel::Pipe(stream) => format::Channel::Pipe(self.token(stream.0)),
            Channel::Socket { connection, backward: false } => {
                format::Channel::Forward(self.token(connection))
            }
            Channel::Socket { connection, backward: true } => {
                format::Channel::Backward(self.token(connection))
            }
        };
        let stream = self.token(stream.0);
        format::Sighting {
            began: began.0,
            pid: pid.pid,
            thread,
            flow: flow.into(),
            stream,
            channel,
            tls,
            untied: is_untied,
            printed: is_printed,
            ports: (ports != [0; 2]).then_some(ports),
        }
    }

    fn route(&self, route: &Route) -> format::Route {
        match route {
            Route::Lines => format::Route::Lines,
            Route::Events => format::Route::Events,
            Route::Http(exchange) => format::Route::Http(format::Exchange {
                id: exchange.id.0,
                direction: exchange.direction.into(),
                authority: self.token(exchange.server.authority.0),
                endpoint: self.token(exchange.server.endpoint.0),
                address: exchange.server.address,
                session: self.digest(exchange.session),
                legacy_sse: exchange.is_legacy_sse,
                grpc: exchange.is_grpc,
                http2_stream: exchange.stream,
                last_event_id: self.digest(exchange.resumes),
            }),
        }
    }

    fn message(&self, message: &Message) -> format::Message {
        match *message {
            Message::Request(ref request) => format::Message::Request(self.request(request).into()),
            Message::Reply(ref reply) => format::Message::Reply(format::Reply {
                id: reply.id.as_ref().map(rpc_id),
                outcome: reply.outcome.into(),
                failure: reply.failure.map(failure),
                task: reply.task.as_ref().map(|task| self.task(task)),
                request_state: self.digest(reply.pauses),
                entries: reply.entries.as_ref().map(|entries| self.entries(entries)),
                memory_server: reply.is_from_memory_server,
                server_name: reply.server_name.as_deref().cloned(),
                blames_session: reply.blames_session,
                origin: reply.origin.map(|origin| origin.0),
            }),
            Message::Cancel(ref id) => format::Message::Cancel { id: rpc_id(id) },
            Message::Task(protocol, ref task) => {
                format::Message::TaskNews { protocol: protocol.into(), task: self.task(task) }
            }
            Message::Response { status, is_stream, session } => {
                format::Message::Response { status, streams: is_stream, session: session.into() }
            }
            Message::Deserted => format::Message::Deserted,
            Message::ExchangeEnd { ending, ends_session, last_event } => format::Message::ExchangeEnd {
                ending: ending.into(),
                ends_session,
                last_event_id: self.digest(last_event),
            },
            Message::Hangup => format::Message::Hangup,
        }
    }

    fn request(&self, request: &Request) -> format::Request {
        format::Request {
            protocol: request.protocol.into(),
            role: request.role.into(),
            method: request.method.clone(),
            tool: request.tool.clone(),
            id: request.id.as_ref().map(rpc_id),
            direction: request.direction.map(Into::into),
            meta: request.meta.as_deref().map(context),
            header: request.header.as_deref().map(context),
            baggage: request.has_baggage,
            unknown_headers: request.has_unknown_headers,
            message_id: request.message_id.as_deref().cloned(),
            task_id: request.task_id.as_deref().cloned(),
            content: self.token(request.content.0),
            spelling: Some(self.token(request.spelling.0)),
            agent: (request.agent != Digest::default()).then(|| self.token(request.agent.0)),
            streams: request.streams,
            stateless: request.is_stateless,
            request_state: self.digest(request.resumes()),
            resume_nonce: request.has_resume_nonce,
            task_status: request.task_status.map(Into::into),
            memory: request.memory.as_ref().map(|memory| format::Memory {
                kind: memory.kind.into(),
                generic_name: memory.is_generic,
                echoed: memory.is_echoed,
                entries: self.entries(&memory.entries),
            }),
            websocket: request.websocket().map(|server| format::WebSocketServer {
                endpoint: self.token(server.endpoint.0),
                address: server.address,
            }),
            client: request
                .client()
                .map(|it| format::Client { name: it.name.clone(), software: software(&it.software) }),
            clues: request
                .clues
                .as_ref()
                .map(|clues| clues::Clues::of(clues, &|digest| self.token(digest.0))),
        }
    }

    fn task(&self, task: &TaskReport) -> format::Task {
        let status = self.token(task.status.0);
        format::Task {
            id: task.id.clone(),
            state: task.state.into(),
            snapshot: task.is_snapshot,
            status,
            context_id: self.digest(task.conversation()),
        }
    }

    fn entries(&self, entries: &Entries) -> format::Entries {
        let fact = |it: &Fact| format::Fact { name: self.digest(it.name), content: self.token(it.content.0) };
        format::Entries {
            names: entries.names.iter().map(|name| self.token(name.0)).collect(),
            facts: entries.facts.iter().map(fact).collect(),
        }
    }

    fn process(&self, pid: u32, change: &ProcessChange) -> Entry {
        let program = |program: &Program| format::Program {
            pid,
            parent: program.parent,
            name: program.name.clone(),
            service: program.service.clone(),
            language: program.language.map(Into::into),
            worker: program.is_worker,
            configured: program.is_configured,
            command: self.token(program.command.0),
            cgroup_id: program.cgroup,
            cgroup_path: program.place.as_ref().map(|place| place.cgroup.clone()),
            names: program.place.as_deref().and_then(Names::of),
            environment: program.context.as_deref().map(context),
            whole_environment: program.is_complete,
        };
        match change {
            ProcessChange::Forked { parent } => Entry::Forked { pid, parent: *parent },
            ProcessChange::Executed(executed) => Entry::Executed(program(executed)),
            ProcessChange::Found(found) => Entry::Found(program(found)),
            ProcessChange::Unseen => Entry::Unseen { pid },
            ProcessChange::Installed(it) => Entry::Software { pid, software: software(it), installed: true },
            ProcessChange::Announced(it) => Entry::Software { pid, software: software(it), installed: false },
            ProcessChange::Testing(name) => Entry::Test { pid, name: name.clone() },
            ProcessChange::Exited => Entry::Exited { pid },
        }
    }

    fn spans(&self, seen: Option<&Sighting>, export: &Export) -> Entry {
        let groups = export.spans.chunk_by(|one, next| Rc::ptr_eq(&one.resource, &next.resource));
        let resources = groups.map(|spans| format::Resource {
            attributes: self.token(spans[0].resource.digest.0),
            host: self.digest(spans[0].resource.host),
            service: spans[0].resource.service.clone(),
            language: spans[0].resource.language.map(Into::into),
            spans: spans.iter().map(|span| self.span(span)).collect(),
        });
        Entry::Spans {
            seen: seen.map(|seen| self.sighting(seen)),
            resources: resources.collect(),
            left_out: export.excess.try_into().unwrap_or(u32::MAX),
        }
    }

    fn span(&self, span: &Span) -> format::Span {
        let ids = |ids: &Parent| format::SpanIds { trace_id: Hex(ids.trace.0), span_id: Hex(ids.span.0) };
        format::Span {
            ids: ids(&span.id),
            parent_id: span.parent.map(|parent| Hex(parent.0)),
            remote_parent: span.has_remote_parent,
            kind: span.kind.into(),
            start: span.start.0,
            end: span.end.0,
            links: span.links.iter().map(ids).collect(),
            unknown_links: span.has_unknown_links,
            labels: span.labels.as_ref().map(|labels| self.labels(labels).into()),
        }
    }

    fn labels(&self, labels: &Labels) -> format::Labels {
        format::Labels {
            method: labels.method.clone().map(|(protocol, role, name)| format::Method {
                protocol: protocol.into(),
                role: role.into(),
                name,
            }),
            resembles: labels.resembles.map(Into::into),
            request_id: labels.request_id.clone(),
            tool: labels.tool.clone(),
            message_id: labels.message_id.clone(),
            session: self.digest(labels.session),
            task_id: labels.task_id.clone(),
            task_state: labels.task_state.map(Into::into),
            task_status: labels.task_status.map(Into::into),
            resume_nonce: labels.has_resume_nonce,
            writes_memory: labels.writes_memory,
            posts_or_deletes: labels.posts_or_deletes,
            uses_database: labels.uses_database,
            runs_tool: labels.runs_tool,
            client_port: labels.client_port,
            mentions: labels.mentions.iter().map(|digest| self.token(digest.0)).collect(),
        }
    }
}

fn software(software: &Software) -> format::Software {
    format::Software { language: software.language.map(Into::into), libraries: software.libraries.clone() }
}

fn rpc_id(id: &RpcId) -> format::RpcId {
    match id.clone() {
        RpcId::Number(number) => format::RpcId::Number(number),
        RpcId::Text(text) => format::RpcId::Text(text),
    }
}

fn failure(failure: Failure) -> format::Failure {
    match failure {
        Failure::Tool => format::Failure::Tool,
        Failure::JsonRpc(code) => format::Failure::JsonRpc(code),
        Failure::Http(status) => format::Failure::Http(status),
        Failure::Grpc(status) => format::Failure::Grpc(status),
    }
}

pub fn context(context: &Context) -> format::Context {
    let (traceparent_flaw, tracestate_flaw) = match context.flaw.as_deref() {
        Some(Flaw::Traceparent(flaw)) => (Some(flaw.clone()), None),
        Some(Flaw::Tracestate(flaw)) => (None, Some(flaw.clone())),
        None => (None, None),
    };
    format::Context {
        traceparent: context.traceparent().into(),
        tracestate: context.tracestate.clone(),
        traceparent_flaw,
        tracestate_flaw,
        format: (context.format != Format::W3c).then(|| context.format.into()),
        undecided: context.is_undecided,
        alternative: context.alternative.as_deref().map(|next| self::context(next).into()),
    }
}
