//! The programs of `tests/programs/runtimes`, which all have one command line, as each runtime starts them.

use std::path::PathBuf;

use crate::{Program, Sdk, in_checkout, python};

#[derive(Clone)]
pub struct Runtime {
    program: Program,
    /// The versions of HTTP that its client speaks.
    pub client_versions: &'static [&'static str],
    pub server_versions: &'static [&'static str],
}

impl Runtime {
    pub const HTTP1: &[&str] = &["http1"];
    pub const HTTP2: &[&str] = &["http2"];
    pub const BOTH: &[&str] = &["http1", "http2"];

    pub fn new(program: Program) -> Self {
        Self { program, client_versions: Self::BOTH, server_versions: Self::BOTH }
    }

    /// An executable that `xtask/src/runtimes` builds, by its name there.
    pub fn built(name: &str) -> Self {
        Self::new(Program::new(installed(&format!("programs/{name}"))))
    }

    /// The workspace's own build, with symbols.
    pub fn rustls_debug() -> Self {
        let test = std::env::current_exe().unwrap();
        Self::new(Program::new(test.parent().unwrap().with_file_name("rustls-program")))
    }

    /// Node, Bun or Deno, as [`bun`] and [`deno`] give them.
    pub fn javascript(engine: Program) -> Self {
        Self::new(engine.arg(source("js/program.mjs")))
    }

    pub fn node() -> Self {
        Self::javascript(Program::new("node"))
    }

    pub fn python(interpreter: Program) -> Self {
        Self::new(interpreter.arg("-B").arg(source("program.py"))).speaking(Self::HTTP1)
    }

    pub fn grpcio() -> Self {
        Self::new(python(Sdk::New, "runtimes/over_grpcio.py")).speaking(Self::HTTP2)
    }

    /// A JVM with correlator's agent. The JDK's own server lacks HTTP/2.
    pub fn java(jvm: Program) -> Self {
        Self { server_versions: Self::HTTP1, ..Self::new(with_agent(jvm).arg("Program")) }
    }

    /// The same, with Jetty as its server.
    pub fn jetty(jvm: Program) -> Self {
        Self::new(with_agent(jvm).arg("JettyProgram"))
    }

    pub fn speaking(self, versions: &'static [&'static str]) -> Self {
        Self { client_versions: versions, server_versions: versions, ..self }
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        Self { program: self.program.env(name, value), ..self }
    }

    pub fn server(&self) -> Program {
        self.program.clone().arg("server")
    }

    /// The version of HTTP and the steps are still to be added.
    pub fn client(&self, url: &str) -> Program {
        self.program.clone().arg("client").arg(url)
    }
}

pub fn bun(release: &str) -> Program {
    Program::new(installed(&format!("bun-{release}/bin/bun"))).env("DO_NOT_TRACK", "1")
}

/// The executable is at this path below `target/runtimes`.
pub fn deno(path: &str) -> Program {
    let program = Program::new(installed(path)).args("run --allow-all --node-modules-dir=manual --no-lock");
    program.env("DENO_NO_UPDATE_CHECK", "1").env("DENO_DIR", in_checkout("target/runtimes/deno-cache"))
}

/// A path below `target/runtimes`.
#[track_caller]
pub fn installed(path: &str) -> PathBuf {
    let path = in_checkout("target/runtimes").join(path);
    assert!(path.exists(), "{} is missing: run this test with `cargo xtask test`", path.display());
    path
}

fn source(path: &str) -> PathBuf {
    in_checkout("tests/programs/runtimes").join(path)
}

fn with_agent(jvm: Program) -> Program {
    let jar = |name| in_checkout("target/java").join(name);
    jvm.arg(format!("-javaagent:{}", jar("correlator-agent.jar").display()))
        .arg("-cp")
        .arg(jar("programs.jar"))
}
