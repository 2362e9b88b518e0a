//! The programs that are observed. Each prints its pids. For each line of input, it works and prints its seconds.

use std::{
    io::{self, BufRead, Read, Write},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::messages::{PROSE, Template};

#[derive(clap::Subcommand)]
pub enum Workload {
    /// A client, which starts its server; a rate of zero calls a second is unpaced
    PingPong {
        size: usize,
        calls: u64,
        rate: f64,
    },
    Server {
        size: usize,
    },
    /// Writes bytes that are no protocol to a pipe, and reads them back
    Bulk {
        size: usize,
        times: u64,
        #[arg(long)]
        text: bool,
    },
    /// Sends one call with a malformed context
    Fault,
}

impl Workload {
    pub fn run(self) -> Result<()> {
        match self {
            Self::PingPong { size, calls, rate } => ping_pong(size, calls, rate),
            Self::Server { size } => serve(size),
            Self::Bulk { size, times, text } => {
                let pattern = if text { format!("{PROSE}\n").into_bytes() } else { (0..=255).collect() };
                let mut bytes: Vec<u8> = pattern.into_iter().cycle().take(size).collect();
                let (mut reader, mut writer) = io::pipe()?;
                timed(&[], || {
                    (0..times).try_for_each(|_| {
                        writer.write_all(&bytes).and_then(|()| reader.read_exact(&mut bytes))
                    })
                })
            }
            Self::Fault => {
                let (_reader, mut writer) = io::pipe()?;
                let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","_meta":{"traceparent":"00"}}}"#;
                timed(&[], || writer.write_all(format!("{call}\n").as_bytes()))
            }
        }
    }
}

fn ping_pong(size: usize, calls: u64, rate: f64) -> Result<()> {
    let mut server = Command::new(std::env::current_exe()?);
    let mut server = server
        .args(["workload", "server", &size.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut requests, mut replies) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    let (mut request, mut reply) = (Template::request(size), vec![0; size]);
    // The server is ready once it has said so, and is then blocked in its first read.
    replies.read_exact(&mut [0])?;
    let mut sent = 0;
    timed(&[server.id()], || {
        let began = Instant::now();
        (0..calls).try_for_each(|number| {
            if rate > 0.0 {
                sleep(Duration::from_secs_f64(number as f64 / rate).saturating_sub(began.elapsed()));
            }
            requests.write_all(request.numbered(sent))?;
            sent += 1;
            replies.read_exact(&mut reply)
        })
    })?;
    drop(requests);
    Ok(server.wait().map(drop)?)
}

fn serve(size: usize) -> Result<()> {
    use std::os::fd::AsFd;
    // The standard handles would buffer.
    let mut requests = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut replies = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut request, mut reply) = (vec![0; size], Template::reply(size));
    replies.write_all(b"\n")?;
    for number in 0.. {
        if requests.read_exact(&mut request).is_err() {
            break;
        }
        replies.write_all(reply.numbered(number))?;
    }
    Ok(())
}

fn timed(others: &[u32], mut work: impl FnMut() -> io::Result<()>) -> Result<()> {
    let pids: Vec<_> = [std::process::id()].iter().chain(others).map(u32::to_string).collect();
    println!("{}", pids.join(" "));
    for order in io::stdin().lock().lines() {
        order?;
        let began = Instant::now();
        work()?;
        println!("{}", began.elapsed().as_secs_f64());
    }
    Ok(())
}
