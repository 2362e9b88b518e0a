//! What sizes the gates of a fleet: one gate takes join records in gzip over mutual TLS, until it is full and beyond.

use std::{
    fs,
    io::{BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    ops::RangeFrom,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::gate::{read_message, start_backend};
use crate::{
    figures::{alternate, row},
    join_records::{self, FAULTY},
    observers::{OBSERVER_CORE, Observer, WORKLOAD_CORE, pin},
    setup::{Build, Setup},
};

const JOIN_SCOPE: &str = "correlator.join";
/// That makes about 500 records.
const CALLS_IN_EXPORT: usize = 190;
/// Of each kind, once the gate is full.
const MEASURED_EXPORTS: usize = 200;
const AGED: &str = r#"correlator_aged_total{table="join records"}"#;

struct Round {
    records_per_second: f64,
    spans_per_second: f64,
    records_per_call: f64,
    /// Of a record.
    plain_bytes: f64,
    packed_bytes: f64,
    held: f64,
    mebibytes: f64,
}

pub fn measure(setup: &Setup) -> Result<()> {
    let [rounds] = alternate(setup.few_rounds(), [()], |()| round(setup))?;
    row("Join records that a full gate takes in a second of CPU", 0, rounds.map(|it| it.records_per_second));
    row("… other spans that it checks and forwards", 0, rounds.map(|it| it.spans_per_second));
    row("Join records for each call between hosts, in this load", 2, rounds.map(|it| it.records_per_call));
    row("Bytes of a join record", 0, rounds.map(|it| it.plain_bytes));
    row("… in gzip", 0, rounds.map(|it| it.packed_bytes));
    row("Join records that a full gate holds", 0, rounds.map(|it| it.held));
    row("… its peak memory with its spans full too, MiB", 0, rounds.map(|it| it.mebibytes));
    Ok(())
}

fn round(setup: &Setup) -> Result<Round> {
    let mut gate = Gate::start(setup)?;
    while gate.metric(AGED)? == 0.0 {
        gate.send(JOIN_SCOPE, 20)?;
    }
    let (calls, joins) = (MEASURED_EXPORTS * CALLS_IN_EXPORT, gate.send(JOIN_SCOPE, MEASURED_EXPORTS)?);
    let (faults, records) = (gate.calls.start.div_ceil(FAULTY), gate.sent);
    let spans = gate.send("application", MEASURED_EXPORTS)?;
    let (held, mebibytes) = (records as f64 - gate.metric(AGED)?, gate.observer.peak_mebibytes()?);
    ensure!(gate.metric("correlator_join_records_total")? == records as f64, "not all records were read");
    gate.tunnel.kill().and_then(|()| gate.tunnel.wait())?;
    let reported = gate.observer.finish()?;
    ensure!(reported.spans == spans.count, "{} of {} spans were checked", reported.spans, spans.count);
    ensure!(reported.confirmed == faults, "{} of {faults} faults were found", reported.confirmed);
    Ok(Round {
        records_per_second: joins.count as f64 / joins.seconds,
        spans_per_second: spans.count as f64 / spans.seconds,
        records_per_call: joins.count as f64 / calls as f64,
        plain_bytes: joins.plain as f64 / joins.count as f64,
        packed_bytes: joins.packed as f64 / joins.count as f64,
        held,
        mebibytes,
    })
}

struct Gate {
    observer: Observer,
    metrics: SocketAddr,
    /// `openssl`, which speaks TLS for us. It ends with the gate.
    tunnel: Child,
    replies: BufReader<ChildStdout>,
    directory: TempDir,
    calls: RangeFrom<u64>,
    sent: u64,
}

#[derive(Default)]
struct Sent {
    count: u64,
    plain: usize,
    packed: usize,
    /// Of the gate's CPU.
    seconds: f64,
}

impl Gate {
    fn start(setup: &Setup) -> Result<Self> {
        pin(WORKLOAD_CORE)?;
        let (directory, backend) = (TempDir::new()?, start_backend()?);
        // One certificate serves as the gate's, the client's and their authority.
        let request = "req -config /dev/null -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
            -subj /CN=gate -addext basicConstraints=CA:FALSE -keyout key -out certificate";
        ensure!(openssl(directory.path(), request).status()?.success(), "cannot make a certificate");
        let free = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let [address, metrics] = free.map(|listener| listener?.local_addr());
        let (address, metrics) = (address?, metrics?);
        pin(OBSERVER_CORE)?;
        let observer =
            Observer::start(&setup.correlator(Build::Current).canonicalize()?, |correlator, json| {
                let options = format!(
                    "gate --listen {address} --metrics-listen {metrics} --otlp-endpoint http://{backend} \
                 --tls-cert certificate --tls-key key --tls-client-ca certificate --json"
                );
                correlator.current_dir(&directory).args(options.split(' ')).arg(json);
            })?;
        pin(WORKLOAD_CORE)?;
        let connect = format!("s_client -quiet -connect {address} -cert certificate -key key");
        let mut tunnel =
            openssl(directory.path(), &connect).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(tunnel.stdout.take().context("no output")?);
        Ok(Self { observer, metrics, tunnel, replies, directory, calls: 0.., sent: 0 })
    }

    fn send(&mut self, scope: &str, exports: usize) -> Result<Sent> {
        let (mut sent, began) = (Sent::default(), self.observer.cpu_seconds()?);
        for _ in 0..exports {
            let spans: Vec<_> =
                self.calls.by_ref().take(CALLS_IN_EXPORT).flat_map(join_records::of_call).collect();
            let (plain, path) = (join_records::export(scope, &spans), self.directory.path().join("export"));
            fs::write(&path, &plain)?;
            let packed = Command::new("gzip").arg("--stdout").arg(path).output()?.stdout;
            let head = format!(
                "POST /v1/traces HTTP/1.1\r\nhost: gate\r\ncontent-type: application/x-protobuf\r\n\
                 content-encoding: gzip\r\ncontent-length: {}\r\n\r\n",
                packed.len()
            );
            self.tunnel
                .stdin
                .as_ref()
                .context("no input")?
                .write_all(&[head.as_bytes(), &packed].concat())?;
            let status = read_message(&mut self.replies)?;
            ensure!(status.starts_with("HTTP/1.1 200"), "the gate answered {status}");
            sent.count += spans.len() as u64;
            (sent.plain, sent.packed) = (sent.plain + plain.len(), sent.packed + packed.len());
        }
        self.sent += sent.count;
        Ok(Sent { seconds: self.observer.cpu_seconds()? - began, ..sent })
    }

    /// Zero if it is absent.
    fn metric(&self, series: &str) -> Result<f64> {
        let (mut connection, mut text) = (TcpStream::connect(self.metrics)?, String::new());
        connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        connection.read_to_string(&mut text)?;
        Ok(text.lines().find_map(|line| line.strip_prefix(series)).map_or(Ok(0.0), |it| it.trim().parse())?)
    }
}

fn openssl(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command.current_dir(directory).args(arguments.split(' ')).stderr(Stdio::null());
    command
}
