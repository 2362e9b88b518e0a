//! Work for the engine alone. Each load checks that the engine made of it what it should.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::time::ClockId;

use crate::{
    feed::Feed,
    link::{Connection, Pipes},
    messages::{self, Context, SpanKind, Template},
    users::{self, Round, Service},
};

const PLANNER: u32 = 9;
const AGENT: u32 = 10;
const FIRST_SERVER: u32 = 100;
/// Of each task and each job.
const CALLS_EACH: u64 = 3;
/// As the OpenTelemetry SDKs batch them.
const SPANS_PER_EXPORT: usize = 512;
/// Enough to fill the tables of what has ended.
const REQUESTS: u64 = 60_000;
const PAUSE: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Load {
    /// MCP calls over pipes, each in a new trace
    Calls(Calls),
    /// An A2A agent leaves each task open, after three tool calls that have no context
    OpenTasks { count: u64 },
    /// Jobs that all overlap make three tool calls each, and then their root spans are exported
    Jobs {
        count: u64,
        /// The calls stay in the trace that opened their session
        #[arg(long)]
        stale: bool,
    },
    /// An agent serves so many requests at once, each with two prompts and one tool call
    Users {
        #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
        in_flight: u16,
    },
    /// Prompts of so many bytes, of which nearly all are history
    Prompts {
        count: u64,
        size: usize,
        /// Nearly all are the user's newest turn
        #[arg(long)]
        one_turn: bool,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub struct Calls {
    #[arg(default_value_t = 200_000)]
    count: u64,
    /// Bytes of each message
    #[arg(long, default_value_t = 512)]
    size: usize,
    /// The servers are not observed
    #[arg(long)]
    one_end: bool,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    sessions: u32,
    /// Each reply comes this many requests late
    #[arg(long, default_value_t = 0)]
    open: u64,
    /// The calls take turns in the traces of this many tasks
    #[arg(long, default_value_t = 0)]
    tasks: u64,
    #[arg(long)]
    string_ids: bool,
}

/// What the summary must say. Nothing may be lost or confirmed.
#[derive(Default)]
struct Expected {
    calls: u64,
    spans: u64,
    suspected: u64,
    right: Option<u64>,
}

impl Load {
    /// Returns the seconds of CPU.
    pub fn run(self) -> Result<f64> {
        let mut feed = Feed::default();
        feed.start(PLANNER, 1);
        feed.start(AGENT, 1);
        match self {
            Self::Calls(load) => calls(feed, load),
            Self::OpenTasks { count } => open_tasks(feed, count),
            Self::Jobs { count, stale } => jobs(feed, count, stale),
            Self::Users { in_flight } => users(feed, in_flight),
            Self::Prompts { count, size, one_turn } => prompts(feed, count, size, one_turn),
        }
    }
}

fn calls(mut feed: Feed, load: Calls) -> Result<f64> {
    let mut sessions: Vec<_> = (0..load.sessions).map(|it| session(&mut feed, it, !load.one_end)).collect();
    let (mut request, mut reply) = (Template::request(load.size), Template::reply(load.size));
    if load.string_ids {
        (request, reply) = (request.with_string_id(), reply.with_string_id());
    }
    let mut planner = planner();
    (0..load.tasks).for_each(|task| planner.call(&mut feed, &start_task(task)));
    let turn = |number: u64| (number % u64::from(load.sessions)) as usize;
    timed(feed, Expected { calls: load.count + load.tasks, ..Expected::default() }, |feed| {
        for number in 0..load.count + load.open {
            if number < load.count {
                let trace = number.checked_rem(load.tasks).unwrap_or(number);
                sessions[turn(number)].ask(feed, request.in_trace(number, trace));
            }
            if let Some(number) = number.checked_sub(load.open) {
                sessions[turn(number)].answer(feed, reply.numbered(number));
            }
        }
    })
}

fn open_tasks(mut feed: Feed, count: u64) -> Result<f64> {
    let (mut planner, mut tools) = (planner(), session(&mut feed, 0, true));
    tools.call(&mut feed, &messages::mcp(0, "initialize", None));
    let tasks: Vec<_> = (0..count).map(start_task).collect();
    let calls: Vec<_> = (1..=CALLS_EACH * count).map(|id| messages::mcp(id, "tools/call", None)).collect();
    timed(
        feed,
        Expected { calls: 1 + (1 + CALLS_EACH) * count, suspected: 1, ..Expected::default() },
        |feed| {
            for ([request, reply], calls) in tasks.iter().zip(calls.chunks(CALLS_EACH as usize)) {
                planner.ask(feed, request);
                for call in calls {
                    feed.wait(PAUSE);
                    tools.call(feed, call);
                }
                planner.answer(feed, reply);
            }
        },
    )
}

/// The jobs take turns. Each begins just before its first call, and ends just after its last.
fn jobs(mut feed: Feed, count: u64, is_stale: bool) -> Result<f64> {
    let start_up = Context::root(count);
    let mut tools = session(&mut feed, 0, true);
    tools.call(&mut feed, &messages::mcp(0, "initialize", Some(start_up)));
    feed.wait(Duration::from_secs(1));
    let call = |number| {
        let trace = if is_stale { start_up.trace } else { number % count };
        messages::mcp(1 + number, "tools/call", Some(Context { trace, span: 1 + number }))
    };
    let calls: Vec<_> = (0..CALLS_EACH * count).map(call).collect();
    let began = feed.now();
    let slot = |number| began + number * PAUSE.as_nanos() as u64;
    let root = |job| {
        let times = [slot(job), slot((CALLS_EACH - 1) * count + job + 1)];
        messages::span(Context::root(job), None, SpanKind::Internal, times, &[])
    };
    let roots: Vec<_> = (0..count).map(root).collect();
    let exports: Vec<_> = roots.chunks(SPANS_PER_EXPORT).map(messages::export).collect();
    let mut collector = Connection::new(AGENT, None, 60, [40_001, 4318], 0);
    timed(
        feed,
        Expected { calls: 1 + CALLS_EACH * count, spans: count, suspected: is_stale.into(), right: None },
        |feed| {
            for (number, call) in (0..).zip(&calls) {
                tools.call(feed, call);
                feed.wait(Duration::from_nanos(slot(number + 1) - feed.now()));
            }
            exports.iter().for_each(|export| collector.call(feed, export));
        },
    )
}

fn users(feed: Feed, in_flight: u16) -> Result<f64> {
    let mut service = Service::new(AGENT, in_flight, 100);
    let round = |first: u64| Round::new(first..REQUESTS.min(first + u64::from(in_flight)));
    let rounds: Vec<_> = (0..REQUESTS).step_by(in_flight.into()).map(round).collect();
    timed(feed, Expected { calls: REQUESTS, right: Some(REQUESTS), ..Expected::default() }, |feed| {
        rounds.iter().for_each(|round| service.serve(feed, round));
    })
}

/// One request comes first, so that there is a text to search them for.
fn prompts(mut feed: Feed, count: u64, size: usize, is_one_turn: bool) -> Result<f64> {
    let (exchange, mut service) = (users::large_exchange(size, is_one_turn), Service::new(AGENT, 1, 100));
    let mut model = Connection::new(AGENT, None, 60, [40_001, 7001], 0);
    service.serve(&mut feed, &Round::new(0..1));
    timed(feed, Expected { calls: 1, right: Some(1), ..Expected::default() }, |feed| {
        (0..count).for_each(|_| model.call(feed, &exchange));
    })
}

fn session(feed: &mut Feed, index: u32, is_server_observed: bool) -> Pipes {
    let server = is_server_observed.then_some(FIRST_SERVER + index);
    if let Some(server) = server {
        feed.start(server, AGENT);
    }
    Pipes::new(AGENT, server, 100 + 2 * u64::from(index), 0)
}

fn planner() -> Connection {
    Connection::new(PLANNER, Some(AGENT), 50, [40_000, 8000], 0)
}

fn start_task(task: u64) -> [Vec<u8>; 2] {
    messages::a2a(task, "message/send", Context::root(task), "working")
}

fn timed(mut feed: Feed, expected: Expected, work: impl FnOnce(&mut Feed)) -> Result<f64> {
    let cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let began = cpu()?;
    work(&mut feed);
    let summary = feed.finish();
    let spent = cpu()? - began;
    let is_exact = summary["calls"] == expected.calls
        && summary["spans"] == expected.spans
        && expected.right.is_none_or(|right| summary["right"] == right)
        && summary["lost_bytes"] == 0
        && summary["findings"]["suspected"] == expected.suspected
        && summary["findings"]["confirmed"] == 0;
    ensure!(is_exact, "the summary is wrong: {summary}");
    Ok(spent.as_secs_f64())
}
