//! Command lines: correlator's, and those of the programs in `tests/programs`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Exit, Process};

/// Prefixes of the variables that would let the developer's shell change what a test sees.
const AMBIENT_VARIABLES: [&str; 7] =
    ["OTEL_", "TRACE", "SUDO_", "CORRELATOR_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// A Python environment, named for its generation of the MCP and A2A SDKs.
#[derive(Clone, Copy)]
pub enum Sdk {
    /// `mcp` 2.x and `a2a-sdk` 1.4.
    New,
    /// `mcp` 1.30 without LangChain, and `a2a-sdk` 1.2.3.
    Middle,
    /// `mcp` 1.30 and `a2a-sdk` 1.1.5, which have real propagation bugs, and LangChain, which needs the first.
    Old,
    /// `mcp` 2.x with the frameworks that use it, and the model vendors' clients.
    Frameworks,
    /// Google's Agent Development Kit, with `a2a-sdk` 1.4.
    Adk,
    /// Strands Agents, with `a2a-sdk` 0.3.
    Strands,
}

/// A command line with its environment. Unlike a [`Command`], it can be put inside another.
#[derive(Clone, Debug)]
pub struct Program {
    argv: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Program {
    pub fn new(executable: impl AsRef<OsStr>) -> Self {
        Self { argv: vec![executable.as_ref().into()], variables: Vec::new() }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.argv.push(argument.as_ref().into());
        self
    }

    /// Adds each of the words as an argument.
    pub fn args(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Adds `--` and the command line of `inner`.
    pub fn wrapping(self, inner: Self) -> Self {
        self.arg("--").followed_by(inner)
    }

    pub fn followed_by(mut self, other: Self) -> Self {
        self.argv.extend(other.argv);
        self.variables.extend(other.variables);
        self
    }

    pub fn start(&self) -> Process {
        Process::spawn(self.command())
    }

    pub fn run(&self) -> Exit {
        self.start().finish()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.argv[0]);
        for (name, _) in env::vars_os() {
            let upper_case = name.to_string_lossy().to_uppercase();
            if AMBIENT_VARIABLES.iter().any(|prefix| upper_case.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.args(&self.argv[1..]).envs(self.variables.iter().cloned());
        command
    }
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are inside the workspace")
}

/// The binary under test.
pub fn binary() -> PathBuf {
    env::var_os("CORRELATOR_BIN").map_or_else(|| root().join("target/debug/correlator"), PathBuf::from)
}

pub fn correlator(arguments: &str) -> Program {
    Program::new(binary()).args(arguments)
}

/// A `watch` of these processes, by their pids.
pub fn watch<'a>(targets: impl IntoIterator<Item = &'a Process>) -> Program {
    let add = |command: Program, target: &Process| command.args(&format!("--pid {}", target.pid()));
    targets.into_iter().fold(correlator("watch"), add)
}

pub fn shell(script: &str) -> Program {
    Program::new("sh").arg("-c").arg(script).arg("sh")
}

/// A shell that runs the programs in turn as its children, and stops at the first that fails.
pub fn sequence<const N: usize>(programs: [Program; N]) -> Program {
    let mut script = String::new();
    let mut positions = 1..;
    for program in &programs {
        for position in positions.by_ref().take(program.argv.len()) {
            script += &format!(r#""${{{position}}}" "#);
        }
        script += "&& ";
    }
    programs.into_iter().fold(shell(&(script + "exit")), Program::followed_by)
}

pub(crate) fn interpreter(environment: &str) -> Program {
    let python = root().join("target/python").join(environment).join("bin/python");
    assert!(python.exists(), "{} is missing: run `cargo xtask setup`", python.display());
    Program::new(python)
}

/// A Python program, as its path under `tests/programs` followed by its arguments.
pub fn python(sdk: Sdk, command_line: &str) -> Program {
    let environment = match sdk {
        Sdk::New => "new",
        Sdk::Middle => "middle",
        Sdk::Old => "old",
        Sdk::Frameworks => "frameworks",
        Sdk::Adk => "adk",
        Sdk::Strands => "strands",
    };
    // The programs share the demo's helper modules.
    script(interpreter(environment), command_line).env("PYTHONPATH", root().join("demo"))
}

/// A program of `tests/programs/plain`, which use no SDK.
pub fn plain(command_line: &str) -> Program {
    python(Sdk::New, &format!("plain/{command_line}"))
}

/// A program of `tests/programs/node`.
pub fn node(command_line: &str) -> Program {
    script(Program::new("node"), &format!("node/{command_line}"))
}

fn script(interpreter: Program, command_line: &str) -> Program {
    let (path, arguments) = command_line.split_once(' ').unwrap_or((command_line, ""));
    let mut search_path = root().join("tests/node_modules/.bin:").into_os_string();
    search_path.push(env::var_os("PATH").unwrap_or_default());
    interpreter.arg(root().join("tests/programs").join(path)).args(arguments).env("PATH", search_path)
}

/// The context that the plain client gives its request of this number.
pub fn traceparent(number: u8) -> String {
    format!("00-{}-{}-01", format!("{number:02x}").repeat(16), format!("{:02x}", 0xa0 + number).repeat(8))
}
