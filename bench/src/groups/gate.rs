//! How long an export takes through the gate, to a backend that answers at once.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    thread::{self, sleep},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    figures::{alternate, compare},
    messages::{self, Context, SpanKind},
    observers::{OBSERVER_CORE, Observer, WORKLOAD_CORE, pin},
    setup::{BOTH_BUILDS, Build, Setup},
};

struct Gate {
    observer: Observer,
    connection: BufReader<TcpStream>,
}

pub fn measure(setup: &Setup) -> Result<()> {
    pin(WORKLOAD_CORE)?;
    let backend = start_backend()?;
    let exports = 16 * setup.rounds;
    for (command, name) in [("gate --listen", "gate"), ("run --gate", "run --gate")] {
        let start = |build| Gate::start(setup, build, command, backend);
        let mut gates = [start(Build::Released)?, start(Build::Current)?];
        let mut trace = 0;
        let times = alternate(exports, BOTH_BUILDS, |build| {
            trace += 1;
            // Each export comes at a different point of the daemon's pause.
            sleep(Duration::from_millis(trace * 7 % 25));
            gates[build as usize].round_trip(trace)
        })?;
        for gate in gates {
            let spans = gate.observer.finish()?.spans;
            ensure!(spans == exports as u64, "{spans} of {exports} spans were checked");
        }
        let longest = times.each_ref().map(|it| it.greatest());
        compare(&format!("An export through `correlator {name}`, ms"), 1, times);
        compare("… the longest of them, ms", 1, longest);
    }
    Ok(())
}

impl Gate {
    fn start(setup: &Setup, build: Build, command: &str, backend: SocketAddr) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        pin(OBSERVER_CORE)?;
        let observer = Observer::start(setup.correlator(build), |correlator, json| {
            correlator
                .args(format!("{command} {address} --otlp-endpoint http://{backend} --json").split(' '));
            correlator.arg(json);
            if command.starts_with("run") {
                correlator.args(["--", "sleep", "600"]);
            }
        })?;
        pin(WORKLOAD_CORE)?;
        let connection = TcpStream::connect(address).context("the gate does not listen")?;
        connection.set_read_timeout(Some(Duration::from_secs(10)))?;
        Ok(Self { observer, connection: BufReader::new(connection) })
    }

    /// Of one span, in milliseconds.
    fn round_trip(&mut self, trace: u64) -> Result<f64> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64;
        let span =
            messages::span(Context::root(trace), None, SpanKind::Internal, [now - 1_000_000, now], &[]);
        let [request, _] = messages::export(&[span]);
        let began = Instant::now();
        self.connection.get_mut().write_all(&request)?;
        let status = read_message(&mut self.connection)?;
        ensure!(status.starts_with("HTTP/1.1 200"), "the gate answered {status}");
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }
}

pub fn start_backend() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            thread::spawn(move || -> Result<()> {
                let (mut connection, [_, reply]) = (BufReader::new(connection), messages::export(&[]));
                loop {
                    read_message(&mut connection)?;
                    connection.get_mut().write_all(&reply)?;
                }
            });
        }
    });
    Ok(address)
}

/// Returns the first line of an HTTP message, and passes over the rest.
pub fn read_message(connection: &mut impl BufRead) -> Result<String> {
    let mut lines = connection.lines();
    let first = lines.next().context("the connection was closed")??;
    let mut length = 0;
    for line in lines.map_while(Result::ok).take_while(|line| !line.is_empty()) {
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    connection.read_exact(&mut vec![0; length])?;
    Ok(first)
}
