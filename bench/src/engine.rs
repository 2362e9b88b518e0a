//! Decoding, the model and the rules alone, on events from memory.

use std::time::Instant;

use crate::feed::{End, Feed};
use anyhow::{Result, ensure};

use crate::{
    figures::{Samples, alternate, row},
    messages::{Template, http, traceparent},
};

const CLIENT: u32 = 10;

/// An MCP session over two pipes.
pub struct Session {
    client: [End; 2],
    server: Option<[End; 2]>,
}

impl Session {
    pub fn new(client: u32, server: Option<u32>, inode: u64, epoch: u32) -> Self {
        let ends = |pid| [inode, inode + 1].map(|inode| End::pipe(pid, inode).in_epoch(epoch));
        Self { client: ends(client), server: server.map(ends) }
    }

    pub fn ask(&mut self, feed: &mut Feed, request: &[u8]) {
        feed.write(&mut self.client[0], request);
        self.server.iter_mut().for_each(|server| feed.read(&mut server[0], request));
    }

    pub fn answer(&mut self, feed: &mut Feed, reply: &[u8]) {
        self.server.iter_mut().for_each(|server| feed.write(&mut server[1], reply));
        feed.read(&mut self.client[1], reply);
    }
}

#[derive(Clone, Copy)]
pub struct Load {
    pub size: usize,
    pub calls: u64,
    pub sees_both_ends: bool,
    pub sessions: u32,
    pub open_calls: u64,
    /// The calls take turns in these tasks' traces.
    pub tasks: u64,
    pub has_text_ids: bool,
}

pub const PLAIN: Load = Load {
    size: 512,
    calls: 300_000,
    sees_both_ends: true,
    sessions: 1,
    open_calls: 0,
    tasks: 0,
    has_text_ids: false,
};

/// Seconds for each call.
pub fn cost(load: Load) -> Result<f64> {
    let mut feed = Feed::default();
    feed.start(CLIENT, 1);
    let mut sessions: Vec<_> = (0..load.sessions)
        .map(|index| {
            let server = load.sees_both_ends.then_some(100 + index);
            server.into_iter().for_each(|server| feed.start(server, CLIENT));
            Session::new(CLIENT, server, 100 + 2 * u64::from(index), 0)
        })
        .collect();
    let (mut request, mut reply) = (Template::request(load.size), Template::reply(load.size));
    if load.has_text_ids {
        (request, reply) = (request.with_text_id(), reply.with_text_id());
    }
    start_tasks(&mut feed, load.tasks);
    let count = sessions.len() as u64;
    let began = Instant::now();
    for number in 0..load.calls + load.open_calls {
        if number < load.calls {
            let trace = number.checked_rem(load.tasks).unwrap_or(number);
            sessions[(number % count) as usize].ask(&mut feed, request.in_trace(number, trace));
        }
        if let Some(number) = number.checked_sub(load.open_calls) {
            sessions[(number % count) as usize].answer(&mut feed, reply.numbered(number));
        }
    }
    let summary = feed.finish();
    let elapsed = began.elapsed();
    ensure!(
        summary["calls"] == load.calls + load.tasks && summary["lost_bytes"] == 0,
        "calls went missing: {summary}"
    );
    Ok(elapsed.as_secs_f64() / load.calls as f64)
}

/// The client becomes an A2A worker with this many tasks in progress.
fn start_tasks(feed: &mut Feed, tasks: u64) {
    let mut connection = End::tcp(CLIENT, 50, [8000, 40_000]);
    for task in 0..tasks {
        let head = format!("POST / HTTP/1.1\r\nHost: localhost\r\ntraceparent: {}", traceparent(task));
        let send = format!(
            r#"{{"method":"SendMessage","params":{{"message":{{"messageId":"m{task}"}}}},"id":1,"jsonrpc":"2.0"}}"#
        );
        feed.read(&mut connection, &http(&head, send.as_bytes()));
        let started = format!(
            r#"{{"result":{{"task":{{"id":"t{task}","status":{{"state":"TASK_STATE_WORKING"}}}}}},"id":1,"jsonrpc":"2.0"}}"#
        );
        feed.write(&mut connection, &http("HTTP/1.1 200 OK", started.as_bytes()));
    }
}

pub fn measure(rounds: usize) -> Result<()> {
    let one_end = Load { sees_both_ends: false, ..PLAIN };
    let large = Load { size: 1 << 20, calls: 300, ..one_end };
    let [one, both, large] = alternate(rounds, [one_end, PLAIN, large], cost)?;
    row("engine, 512 B, one end seen", one.map(|cost| 2.0 / cost).shown(0, " messages/s"));
    row("engine, 512 B, both ends seen", both.map(|cost| 2.0 / cost).shown(0, " messages/s"));
    row("engine, 1 MiB", large.map(|cost| f64::from(2 << 20) / cost / 1e9).shown(2, " GB/s"));

    type Scaling = fn(u32) -> Load;
    let scaled: [(_, Scaling); 5] = [
        ("sessions", |sessions| Load { sessions, ..PLAIN }),
        ("open calls", |count| Load { open_calls: count.into(), ..PLAIN }),
        ("open calls with text ids", |count| Load { open_calls: count.into(), has_text_ids: true, ..PLAIN }),
        ("sessions with an open call each", |sessions| Load {
            sessions,
            open_calls: sessions.into(),
            ..PLAIN
        }),
        ("tasks", |count| Load { tasks: count.into(), ..PLAIN }),
    ];
    for (name, load) in scaled {
        let [few, many] = alternate(rounds, [1000, 10_000].map(load), cost)?;
        row(
            &format!("cost of a call, 10,000 {name} against 1,000"),
            Samples::ratio(&many, &few).shown(2, " times"),
        );
    }
    Ok(())
}
