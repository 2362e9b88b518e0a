//! The programs of `tests/programs/runtimes`, as clients that call in bursts, and as their servers.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use nix::{time::clock_getcpuclockid, unistd::Pid};
use tempfile::TempDir;

use crate::observers::{OBSERVER_CORE, WORKLOAD_CORE, pin};

#[derive(Clone, Copy)]
pub struct Runtime {
    pub name: &'static str,
    /// From the root of the checkout. `python` stands for the benchmark's interpreter.
    command: &'static str,
    is_grpc: bool,
}

const fn over_http1(name: &'static str, command: &'static str) -> Runtime {
    Runtime { name, command, is_grpc: false }
}

pub const PYTHON: Runtime = over_http1("Python", "python tests/programs/runtimes/program.py");
const NODE: Runtime = over_http1("Node", "node tests/programs/runtimes/js/program.mjs");
pub const OTHERS: [Runtime; 7] = [
    NODE,
    over_http1("Go", "target/runtimes/programs/go-1.26-stripped"),
    over_http1("Bun", "target/runtimes/bun-1.5/bin/bun tests/programs/runtimes/js/program.mjs"),
    over_http1("Deno", "target/runtimes/deno-2.8/bin/deno run -A tests/programs/runtimes/js/program.mjs"),
    over_http1("rustls", "target/runtimes/programs/rustls-release-stripped"),
    Runtime { name: "grpcio", command: "python tests/programs/runtimes/over_grpcio.py", is_grpc: true },
    over_http1(
        "Java",
        "java -javaagent:target/java/correlator-agent.jar -cp target/java/programs.jar Program",
    ),
];

/// What every program needs to start.
pub struct Launcher<'a> {
    python: &'a Path,
    certificates: TempDir,
}

impl<'a> Launcher<'a> {
    pub fn new(python: &'a Path) -> Result<Self> {
        let script = r#"
            new="openssl req -config /dev/null -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            $new -subj /CN=authority -keyout authority.key -out authority.pem \
                -addext keyUsage=keyCertSign -addext basicConstraints=critical,CA:TRUE &&
            $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"#;
        let certificates = TempDir::new()?;
        let made = Command::new("sh").args(["-c", script]).current_dir(&certificates).output()?;
        ensure!(made.status.success(), "openssl failed: {}", String::from_utf8_lossy(&made.stderr));
        Ok(Self { python, certificates })
    }

    /// A server, and two clients of it that can each make so many bursts of so many calls.
    pub fn pair(&self, runtime: Runtime, bursts: usize, calls: usize) -> Result<Pair> {
        let (peer, version) = if runtime.is_grpc { (runtime, "http2") } else { (NODE, "http1") };
        let mut server = self.start(peer, "server", OBSERVER_CORE)?;
        let steps = format!("pause loop {calls} ").repeat(bursts);
        let arguments = format!("client {} {version} {steps} pause", server.read_line()?);
        let start = || {
            let mut client = self.start(runtime, &arguments, WORKLOAD_CORE)?;
            client.read_line().map(|_paused| client)
        };
        Ok(Pair { clients: [start()?, start()?], _server: server })
    }

    fn start(&self, runtime: Runtime, arguments: &str, core: usize) -> Result<Program> {
        let (executable, options) = runtime.command.split_once(' ').unwrap_or((runtime.command, ""));
        let mut command =
            Command::new(if executable == "python" { self.python } else { Path::new(executable) });
        command.args(options.split_whitespace()).args(arguments.split_whitespace());
        command.envs([("DENO_NO_UPDATE_CHECK", "1"), ("DO_NOT_TRACK", "1")]);
        command.env("TEST_CERTIFICATES", self.certificates.path());
        command.env("NODE_EXTRA_CA_CERTS", self.certificates.path().join("authority.pem"));
        pin(core)?;
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        pin(OBSERVER_CORE)?;
        let mut child = started.with_context(|| format!("cannot start {executable}"))?;
        Ok(Program { output: BufReader::new(child.stdout.take().context("no output")?).lines(), child })
    }
}

pub struct Pair {
    pub clients: [Program; 2],
    _server: Program,
}

pub struct Program {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the seconds of CPU that all its threads took, in the kernel too, which is where probes run.
    pub fn burst(&mut self) -> Result<f64> {
        let clock = clock_getcpuclockid(Pid::from_raw(self.pid().cast_signed()))?;
        let before = clock.now()?;
        writeln!(self.child.stdin.as_ref().context("no input")?)?;
        while self.read_line()? != "paused" {}
        Ok(std::time::Duration::from(clock.now()? - before).as_secs_f64())
    }

    fn read_line(&mut self) -> Result<String> {
        Ok(self.output.next().context("the program failed")??)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
