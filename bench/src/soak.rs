//! Many calls, tasks, spans and exchanges with a model, with processes and connections coming and going,
//! must leave memory flat and bounded.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context as _, Result, ensure};

use crate::{
    feed::{Descriptor, Feed},
    link::{Connection, Pipes},
    messages::{self, Context, SpanKind, Template, http},
    users::{Round, Service},
};

const SESSIONS: u32 = 10_000;
const CLIENTS: u32 = 100;
/// Few enough that each is used again many times.
const PIDS: u32 = 30_000;
const WEB_SERVER: u32 = 5;
const ASSISTANT: u32 = 6;
/// After so many calls, the assistant serves so many users at once.
const CALLS_PER_ROUND: u64 = 10_000;
const USERS: u16 = 200;
const WORKERS: u32 = 8;
const OPEN_TASKS: u32 = 1000;
const CALLS_PER_TASK: u64 = 50;
/// Few enough that the spans come while their calls are remembered.
const SPANS_PER_EXPORT: usize = 64;
const LIMIT_MIB: f64 = 176.0;
/// From the middle of the run, when every table has filled, to its end.
const MAX_GROWTH_MIB: f64 = 4.0;

pub fn run(calls: u64) -> Result<()> {
    let mut feed = Feed::default();
    (10..10 + CLIENTS).chain([WEB_SERVER, ASSISTANT]).for_each(|pid| feed.start(pid, 1));
    let mut spawned = 0;
    let mut spawn = |feed: &mut Feed| {
        let (client, server) = (10 + spawned % CLIENTS, 1000 + spawned % PIDS);
        spawned += 1;
        feed.start(server, client);
        (server, Pipes::new(client, Some(server), 2 * u64::from(server), spawned))
    };
    let mut sessions: Vec<_> = (0..SESSIONS).map(|_| spawn(&mut feed)).collect();
    let mut workers: Vec<_> = (0..WORKERS).map(|index| Worker::start(&mut feed, index)).collect();
    let (mut request, mut reply) = (Template::request(512), Template::reply(512));
    let mut assistant = Service::new(ASSISTANT, USERS, 3_000_000);
    let (mut halfway, mut replaced, mut asked) = (0.0, 0, 0);
    for number in 0..calls {
        let (request, reply) = (request.numbered(number), reply.numbered(number));
        if number % 10 == 0 {
            over_new_connection(&mut feed, number / 10, request, reply);
        } else {
            let (_, session) = &mut sessions[(number / 10 * 9 + number % 10) as usize % SESSIONS as usize];
            session.ask(&mut feed, request);
            session.answer(&mut feed, reply);
        }
        if number % CALLS_PER_TASK == 0 {
            let task = number / CALLS_PER_TASK;
            // Its trace is none of the calls'.
            workers[task as usize % WORKERS as usize].serve(&mut feed, task, calls + task);
        }
        if number % CALLS_PER_ROUND == 0 {
            let first = 2 * calls + asked;
            assistant.serve(&mut feed, &Round::new(first..first + u64::from(USERS)));
            asked += u64::from(USERS);
        }
        if number % 100 == 0 {
            let oldest = &mut sessions[replaced % SESSIONS as usize];
            feed.exit(oldest.0);
            *oldest = spawn(&mut feed);
            replaced += 1;
            feed.wait(Duration::from_millis(10));
        }
        if number == calls / 2 {
            halfway = anonymous_mib()?;
        }
    }
    let at_end = anonymous_mib()?;
    let at_worst = with_budget_spent(&mut feed)?;
    let summary = feed.finish();
    println!(
        "{calls} calls: {halfway:.1} MiB halfway, {at_end:.1} MiB at the end, {at_worst:.1} MiB with the reassembly budget spent"
    );
    let is_exact = summary["calls"] == calls + asked + workers.iter().map(|it| it.calls).sum::<u64>()
        && summary["spans"] == workers.iter().map(|it| it.exported).sum::<u64>()
        && summary["right"].as_u64() >= Some(asked)
        && summary["findings"]["confirmed"] == 0
        && summary["findings"]["suspected"] == 0;
    ensure!(is_exact, "the summary is wrong: {summary}");
    ensure!(summary["gaps"]["buffer_budget"].as_u64() > Some(0), "the budget was not spent: {summary}");
    ensure!(
        summary["evictions"]["spans"].as_u64() > Some(0),
        "the spans did not fill their table: {summary}"
    );
    ensure!(at_end - halfway <= MAX_GROWTH_MIB, "memory grew");
    ensure!(at_worst <= LIMIT_MIB, "memory is above {LIMIT_MIB} MiB");
    Ok(())
}

/// Ports and inodes are used again too.
fn over_new_connection(feed: &mut Feed, serial: u64, request: &[u8], reply: &[u8]) {
    let (pid, port, inode) =
        (10 + serial as u32 % CLIENTS, 32_768 + (serial % 28_000) as u16, 1_000_000 + 2 * (serial % 50_000));
    let mut connection = Connection::new(pid, Some(WEB_SERVER), inode, [port, 8000], serial as u32);
    let rest_of_head = format!("/mcp HTTP/1.1\r\nHost: localhost\r\nMcp-Session-Id: s{}", serial / 20);
    connection.call(feed, &[http(&format!("POST {rest_of_head}"), request), http("HTTP/1.1 200 OK", reply)]);
    if serial % 20 == 19 {
        connection.call(feed, &[http(&format!("DELETE {rest_of_head}"), b""), http("HTTP/1.1 200 OK", b"")]);
    }
    connection.close(feed);
}

/// An A2A agent, with its planner and its tool server. It exports the spans of all three.
struct Worker {
    planner: Connection,
    tools: Pipes,
    collector: Connection,
    /// The tasks that are still working, each with the context in which it will be polled.
    open: VecDeque<(u64, Context)>,
    batch: Vec<String>,
    calls: u64,
    exported: u64,
}

impl Worker {
    fn start(feed: &mut Feed, index: u32) -> Self {
        let [planner, worker, tools] = [200, 300, 400].map(|first| first + index);
        [planner, worker, tools].into_iter().for_each(|pid| feed.start(pid, 1));
        let (inode, port) = (2_000_000 + 6 * u64::from(index), index as u16);
        Self {
            planner: Connection::new(planner, Some(worker), inode, [20_000 + port, 9000 + port], 0),
            tools: Pipes::new(worker, Some(tools), inode + 2, 0),
            collector: Connection::new(worker, None, inode + 4, [21_000 + port, 4318], 0),
            open: VecDeque::new(),
            batch: Vec::new(),
            calls: 0,
            exported: 0,
        }
    }

    /// In turn, a task is finished at once, cancelled, or left to work for a long time.
    fn serve(&mut self, feed: &mut Feed, task: u64, trace: u64) {
        let [job, sent, served, tool_call, last] = [1, 2, 3, 4, 5].map(|span| Context { trace, span });
        let began = feed.now();
        let [request, reply] = messages::a2a(task, "message/send", sent, "working");
        self.planner.ask(feed, &request);
        self.tools.call(feed, &messages::mcp(task, "tools/call", Some(tool_call)));
        self.planner.answer(feed, &reply);
        self.calls += 2;
        let times = [began, feed.now()];
        let ending =
            [Some(("tasks/get", "completed")), Some(("tasks/cancel", "canceled")), None][task as usize % 3];
        if let Some((method, state)) = ending {
            self.planner.call(feed, &messages::a2a(task, method, last, state));
            self.calls += 1;
        } else {
            self.open.push_back((task, last));
        }
        if self.open.len() > (OPEN_TASKS / WORKERS) as usize
            && let Some((oldest, context)) = self.open.pop_front()
        {
            self.planner.call(feed, &messages::a2a(oldest, "tasks/get", context, "completed"));
            self.calls += 1;
        }

        let (message_id, task_id, request_id) =
            (messages::message_id(task), messages::task_id(task), task.to_string());
        let of_message = [("a2a.method.name", "message/send"), ("a2a.message.id", &message_id)];
        let of_task = [("a2a.task.id", &*task_id), ("a2a.task.state", ending.map_or("working", |it| it.1))];
        let of_tool = [("mcp.method.name", "tools/call"), ("jsonrpc.request.id", &request_id)];
        self.batch.extend([
            messages::span(tool_call, Some(served), SpanKind::Client, times, &of_tool),
            messages::span(served, Some(sent), SpanKind::Server, times, &[of_message, of_task].concat()),
            messages::span(sent, Some(job), SpanKind::Client, times, &of_message),
            messages::span(job, None, SpanKind::Internal, [began, feed.now()], &[]),
        ]);
        if self.batch.len() >= SPANS_PER_EXPORT {
            self.collector.call(feed, &messages::export(&self.batch));
            self.exported += self.batch.len() as u64;
            self.batch.clear();
        }
    }
}

/// Begins more large messages than the budget holds, then more small ones than its reserve, and ends none.
fn with_budget_spent(feed: &mut Feed) -> Result<f64> {
    let sizes = [[8 << 20; 16].as_slice(), &[128 << 10; 256]].concat();
    for (size, stream) in sizes.into_iter().zip(5_000_000..) {
        let mut pipe = Descriptor::pipe(10, stream);
        feed.write(
            &mut pipe,
            b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n{\"text\":\"",
        );
        (0..size / 4096).for_each(|_| feed.write(&mut pipe, &[b'x'; 4096]));
    }
    anonymous_mib()
}

fn anonymous_mib() -> Result<f64> {
    let kib =
        procfs::process::Process::myself()?.status()?.rssanon.context("the kernel does not tell RssAnon")?;
    Ok(kib as f64 / 1024.0)
}
