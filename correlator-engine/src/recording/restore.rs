//! Turns the lines of a recording back into what the model takes, with each host's ids kept apart.

use std::rc::Rc;

use super::{
    format::{self, Entry},
    names::Token,
    place,
};
use crate::wire::*;

/// More than any gap, and little enough to be added up.
const MAX_GAP_BYTES: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct Restorer(pub Host);

impl Restorer {
    /// Gives `None` for the entries that are no observations.
    pub fn observation(self, time: Time, entry: Entry) -> Option<Observation> {
        let process = |pid, change| Observation::Process(time, self.0.pid(pid), change);
        Some(match entry {
            Entry::Message { seen, route, message } => {
                Observation::Message(self.sighting(time, seen), self.route(route), self.message(*message))
            }
            Entry::Forked { pid, parent } => process(pid, ProcessChange::Forked { parent }),
            Entry::Executed(program) => process(program.pid, ProcessChange::Executed(self.program(program))),
            Entry::Found(program) => process(program.pid, ProcessChange::Found(self.program(program))),
            Entry::Named { cgroup_path, names } => {
                Observation::Named(time, self.0, place::restore(cgroup_path, names))
            }
            Entry::Unseen { pid } => process(pid, ProcessChange::Unseen),
            Entry::Software { pid, software: known, installed } => {
                let change = if installed { ProcessChange::Installed } else { ProcessChange::Announced };
                process(pid, change(software(known).into()))
            }
            Entry::Test { pid, name } => process(pid, ProcessChange::Testing(name)),
            Entry::AgentCard { name, authority, agents } => {
                let agents = agents.into_iter().map(|agent| self.digest(agent)).collect();
                Observation::Card(time, AgentCard { name, server: self.digest(authority), agents }.into())
            }
            Entry::Exited { pid } => process(pid, ProcessChange::Exited),
            Entry::Spans { seen, resources, left_out } => {
                Observation::Spans(self.sighting(time, seen?), self.export(resources, left_out))
            }
            Entry::Model { pid, origin, event } => {
                let event = event.restore(&|id| self.apart(id));
                Observation::Model(time, self.0.pid(pid), Origin(self.apart(origin)), event)
            }
            Entry::Blind => Observation::Blind(time),
            Entry::ClockStep { ahead } => Observation::ClockStep(time, ahead),
            Entry::Gap { reason, pid, program, bytes } => Observation::Gap(Gap {
                reason: reason.into(),
                time,
                pid: pid.map(|pid| self.0.pid(pid).shown()),
                program,
                bytes: bytes.map(|bytes| bytes.min(MAX_GAP_BYTES)),
                excused: false,
            }),
            Entry::Clock | Entry::End { .. } | Entry::Continued | Entry::Unknown => return None,
        })
    }

    pub fn export(self, resources: Vec<format::Resource>, left_out: u32) -> Export {
        let spans = resources.into_iter().flat_map(
            |format::Resource { attributes, host, service, language, spans }| {
                let (host, language) = (host.map(|host| self.digest(host)), language.map(Into::into));
                let resource = Rc::new(Resource {
                    digest: self.digest(attributes),
                    host,
                    service,
                    language,
                    seen_on: self.0,
                    place: Default::default(),
                });
                spans.into_iter().map(move |span| self.span(span, resource.clone()))
            },
        );
        Export { spans: spans.collect(), excess: left_out.into() }
    }

    /// Zero stands for nothing, on every host.
    fn apart(self, id: u64) -> u64 {
        if id == 0 { 0 } else { id ^ (u64::from(self.0.0) << 48) }
    }

    fn digest(self, token: Token) -> Digest {
        Digest(self.apart(u64::from_be_bytes(token.0)))
    }

    fn sighting(self, time: Time, seen: format::Sighting) -> Sighting {
        let socket = |token, backward| Channel::Socket { connection: self.digest(token).0, backward };
        Sighting {
            began: Time(seen.began),
            time,
            pid: self.0.pid(seen.pid),
            thread: seen.thread,
            stream: StreamId(self.digest(seen.stream).0),
            flow: seen.flow.into(),
            channel: match seen.channel {
                format::Channel::Pipe(token) => Channel::Pipe(StreamId(self.digest(token).0)),
                format::Channel::Forward(token) => socket(token, false),
                format::Channel::Backward(token) => socket(token, true),
            },
            tls: seen.tls,
            is_untied: seen.untied,
            is_printed: seen.printed,
            ports: seen.ports.unwrap_or_default(),
        }
    }

    fn route(self, route: format::Route) -> Route {
        match route {
            format::Route::Lines => Route::Lines,
            format::Route::Events => Route::Events,
            format::Route::Http(exchange) => Route::Http(Exchange {
                id: ExchangeId(exchange.id ^ (u64::from(self.0.0) << 48)),
                direction: exchange.direction.into(),
                server: Server {
                    authority: self.digest(exchange.authority),
                    endpoint: self.digest(exchange.endpoint),
                    address: exchange.address,
                },
                session: exchange.session.map(|session| self.digest(session)),
                is_legacy_sse: exchange.legacy_sse,
                is_grpc: exchange.grpc,
                stream: exchange.http2_stream,
                resumes: exchange.last_event_id.map(|id| self.digest(id)),
            }),
        }
    }

    fn message(self, message: format::Message) -> Message {
        match message {
            format::Message::Request(request) => Message::Request(self.request(*request).into()),
            format::Message::Reply(reply) => Message::Reply(Reply {
                id: reply.id.map(rpc_id),
                outcome: reply.outcome.into(),
                failure: reply.failure.map(failure),
                task: reply.task.map(|task| self.task(task)),
                pauses: reply.request_state.map(|state| self.digest(state)),
                entries: reply.entries.map(|entries| self.entries(entries).into()),
                is_from_memory_server: reply.memory_server,
                server_name: reply.server_name.map(Box::new),
                blames_session: reply.blames_session,
                origin: reply.origin.map(|origin| Origin(self.apart(origin))),
            }),
            format::Message::Cancel { id } => Message::Cancel(rpc_id(id)),
            format::Message::TaskNews { protocol, task } => Message::Task(protocol.into(), self.task(task)),
            format::Message::Response { status, streams, session } => {
                Message::Response { status, is_stream: streams, session: session.into() }
            }
            format::Message::Deserted => Message::Deserted,
            format::Message::ExchangeEnd { ending, ends_session, last_event_id } => {
                let last_event = last_event_id.map(|id| self.digest(id));
                Message::ExchangeEnd { ending: ending.into(), ends_session, last_event }
            }
            format::Message::Hangup => Message::Hangup,
        }
    }

    fn request(self, request: format::Request) -> Request {
        let memory = request.memory.map(|memory| MemoryAccess {
            kind: memory.kind.into(),
            is_generic: memory.generic_name,
            is_echoed: memory.echoed,
            entries: self.entries(memory.entries),
        });
        let resumes = request.request_state.map(|state| self.digest(state));
        let client = request.client.map(|it| ClientInfo { name: it.name, software: software(it.software) });
        let websocket = request
            .websocket
            .map(|it| Rc::new(WebSocketServer { endpoint: self.digest(it.endpoint), address: it.address }));
        let has_extras = resumes.is_some() || client.is_some() || websocket.is_some();
        Request {
            protocol: request.protocol.into(),
            role: request.role.into(),
            method: request.method,
            tool: request.tool,
            id: request.id.map(rpc_id),
            direction: request.direction.map(Into::into),
            meta: request.meta.map(context),
            header: request.header.map(context),
            has_baggage: request.baggage,
            has_unknown_headers: request.unknown_headers,
            message_id: request.message_id.map(Box::new),
            task_id: request.task_id.map(Box::new),
            content: self.digest(request.content),
            spelling: self.digest(request.spelling.unwrap_or_default()),
            agent: self.digest(request.agent.unwrap_or_default()),
            streams: request.streams,
            is_stateless: request.stateless,
            has_resume_nonce: request.resume_nonce,
            task_status: request.task_status.map(Into::into),
            memory: memory.map(Box::new),
            extras: has_extras.then(|| McpExtras { resumes, client, websocket, shared_session: None }.into()),
            clues: request.clues.map(|clues| clues.restore(&|id| self.apart(id)).into()),
        }
    }

    fn task(self, task: format::Task) -> TaskReport {
        let status = self.digest(task.status);
        TaskReport {
            id: task.id,
            state: task.state.into(),
            is_snapshot: task.snapshot,
            status,
            conversation: self.digest(task.context_id.unwrap_or_default()),
        }
    }

    fn entries(self, entries: format::Entries) -> Entries {
        let fact = |it: format::Fact| Fact {
            name: it.name.map(|name| self.digest(name)),
            content: self.digest(it.content),
        };
        Entries {
            names: entries.names.into_iter().map(|name| self.digest(name)).collect(),
            facts: entries.facts.into_iter().map(fact).collect(),
        }
    }

    fn program(self, program: format::Program) -> Program {
        Program {
            name: program.name,
            service: program.service,
            language: program.language.map(Into::into),
            is_worker: program.worker,
            is_configured: program.configured,
            parent: program.parent,
            cgroup: self.apart(program.cgroup_id),
            place: program.cgroup_path.map(|path| place::restore(path, program.names)),
            command: self.digest(program.command),
            context: program.environment.map(context),
            is_complete: program.whole_environment,
        }
    }

    fn span(self, span: format::Span, resource: Rc<Resource>) -> Span {
        let ids = |it: format::SpanIds| Parent { trace: TraceId(it.trace_id.0), span: SpanId(it.span_id.0) };
        let id = ids(span.ids);
        Span {
            id,
            parent: span.parent_id.map(|parent| SpanId(parent.0)).filter(|&parent| parent != id.span),
            has_remote_parent: span.remote_parent,
            kind: span.kind.into(),
            start: Time(span.start),
            end: Time(span.end.max(span.start)),
            links: span.links.into_iter().map(ids).collect(),
            has_unknown_links: span.unknown_links,
            resource,
            exporter: None,
            labels: span.labels.map(|labels| self.labels(*labels).into()),
        }
    }

    fn labels(self, labels: format::Labels) -> Labels {
        Labels {
            method: labels.method.map(|it| (it.protocol.into(), it.role.into(), it.name)),
            resembles: labels.resembles.map(Into::into),
            request_id: labels.request_id,
            tool: labels.tool,
            message_id: labels.message_id,
            session: labels.session.map(|session| self.digest(session)),
            task_id: labels.task_id,
            task_state: labels.task_state.map(Into::into),
            task_status: labels.task_status.map(Into::into),
            has_resume_nonce: labels.resume_nonce,
            writes_memory: labels.writes_memory,
            posts_or_deletes: labels.posts_or_deletes,
            uses_database: labels.uses_database,
            runs_tool: labels.runs_tool,
            client_port: labels.client_port,
            mentions: labels.mentions.into_iter().map(|token| self.digest(token)).collect(),
        }
    }
}

fn software(format::Software { language, libraries }: format::Software) -> Software {
    Software::default().joined(&Software { language: language.map(Into::into), libraries })
}

fn rpc_id(id: format::RpcId) -> RpcId {
    match id {
        format::RpcId::Number(number) => RpcId::Number(number),
        format::RpcId::Text(text) => RpcId::Text(text),
    }
}

fn failure(failure: format::Failure) -> Failure {
    match failure {
        format::Failure::Tool => Failure::Tool,
        format::Failure::JsonRpc(code) => Failure::JsonRpc(code),
        format::Failure::Http(status) => Failure::Http(status),
        format::Failure::Grpc(status) => Failure::Grpc(status),
    }
}

pub fn context(recorded: format::Context) -> Rc<Context> {
    let flaw =
        recorded.traceparent_flaw.map(Flaw::Traceparent).or(recorded.tracestate_flaw.map(Flaw::Tracestate));
    let mut restored = Context::restored(&recorded.traceparent, recorded.tracestate.as_deref(), flaw);
    restored.format = recorded.format.map_or(Format::W3c, Into::into);
    restored.is_undecided = recorded.undecided;
    restored.alternative = recorded.alternative.map(|next| context(*next));
    restored.into()
}
