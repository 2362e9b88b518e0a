//! Many calls, with processes and connections coming and going, must leave memory flat and bounded.

use std::time::Duration;

use crate::feed::{End, Feed};
use anyhow::{Context, Result, ensure};

use crate::{
    engine::Session,
    messages::{Template, http},
};

const SESSIONS: u32 = 10_000;
const CLIENTS: u32 = 100;
/// Few enough that each is used again many times.
const PIDS: u32 = 30_000;
const WEB_SERVER: u32 = 5;
const LIMIT_MIB: f64 = 128.0;
/// From the middle of the run, when every table has filled, to its end.
const MAX_GROWTH_MIB: f64 = 4.0;

pub fn run(calls: u64) -> Result<()> {
    let mut feed = Feed::default();
    (10..10 + CLIENTS).chain([WEB_SERVER]).for_each(|pid| feed.start(pid, 1));
    let mut spawned = 0;
    let mut spawn = |feed: &mut Feed| {
        let (client, server) = (10 + spawned % CLIENTS, 1000 + spawned % PIDS);
        spawned += 1;
        feed.start(server, client);
        (server, Session::new(client, Some(server), 2 * u64::from(server), spawned))
    };
    let mut sessions: Vec<_> = (0..SESSIONS).map(|_| spawn(&mut feed)).collect();
    let (mut request, mut reply) = (Template::request(512), Template::reply(512));
    let (mut halfway, mut replaced) = (0.0, 0);
    for number in 0..calls {
        let (request, reply) = (request.numbered(number), reply.numbered(number));
        if number % 10 == 0 {
            over_new_connection(&mut feed, number / 10, request, reply);
        } else {
            let (_, session) = &mut sessions[(number / 10 * 9 + number % 10) as usize % SESSIONS as usize];
            session.ask(&mut feed, request);
            session.answer(&mut feed, reply);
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
    let is_exact = summary["calls"] == calls
        && summary["findings"]["confirmed"] == 0
        && summary["findings"]["suspected"] == 0;
    ensure!(is_exact, "the summary is wrong: {summary}");
    ensure!(summary["gaps"]["buffer_budget"].as_u64() > Some(0), "the budget was not spent: {summary}");
    ensure!(at_end - halfway <= MAX_GROWTH_MIB, "memory grew");
    ensure!(at_worst <= LIMIT_MIB, "memory is above {LIMIT_MIB} MiB");
    Ok(())
}

/// Ports and inodes are used again too.
fn over_new_connection(feed: &mut Feed, serial: u64, request: &[u8], reply: &[u8]) {
    let (pid, port, inode) =
        (10 + serial as u32 % CLIENTS, 32_768 + (serial % 28_000) as u16, 1_000_000 + 2 * (serial % 50_000));
    let mut client = End::tcp(pid, inode, [port, 8000]).in_epoch(serial as u32);
    let mut server = End::tcp(WEB_SERVER, inode + 1, [8000, port]).in_epoch(serial as u32);
    let rest_of_head = format!("/mcp HTTP/1.1\r\nHost: localhost\r\nMcp-Session-Id: s{}", serial / 20);
    let request = http(&format!("POST {rest_of_head}"), request);
    feed.write(&mut client, &request);
    feed.read(&mut server, &request);
    let reply = http("HTTP/1.1 200 OK", reply);
    feed.write(&mut server, &reply);
    feed.read(&mut client, &reply);
    if serial % 20 == 19 {
        let (delete, deleted) = (http(&format!("DELETE {rest_of_head}"), b""), http("HTTP/1.1 200 OK", b""));
        feed.write(&mut client, &delete);
        feed.read(&mut client, &deleted);
    }
    feed.close(client);
    feed.close(server);
}

/// Begins more large messages than the budget holds, then more small ones than its reserve, and ends none.
fn with_budget_spent(feed: &mut Feed) -> Result<f64> {
    let sizes = [[8 << 20; 16].as_slice(), &[128 << 10; 256]].concat();
    for (size, stream) in sizes.into_iter().zip(5_000_000..) {
        let mut end = End::pipe(10, stream);
        feed.write(&mut end, b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n{\"text\":\"");
        (0..size / 4096).for_each(|_| feed.write(&mut end, &[b'x'; 4096]));
    }
    anonymous_mib()
}

fn anonymous_mib() -> Result<f64> {
    let kib =
        procfs::process::Process::myself()?.status()?.rssanon.context("the kernel does not tell RssAnon")?;
    Ok(kib as f64 / 1024.0)
}
