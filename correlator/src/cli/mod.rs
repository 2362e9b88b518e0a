//! The command line: one file for each command.

mod access;
mod config;
mod descriptors;
mod doctor;
mod exit;
mod explain;
mod files;
mod gate;
mod generate;
mod invoker;
mod lookups;
mod observer;
mod relay;
mod replay;
mod reporting;
mod rotation;
mod run;
mod service;
mod signals;
mod sudo;
mod verdict;
mod watch;

use std::{ffi::OsString, process::ExitCode};

use crate::output::terminal;
use clap::{CommandFactory, Parser, value_parser};
use exit::Failure;

/// Finds stale trace context in the MCP and A2A traffic of AI agents, with eBPF
///
/// A trace context that is swapped between users, taken once for a session, lost on a respawn or used after a cancel
/// gives a trace that is well formed but wrong. correlator finds those faults with no change to the agent, and says
/// which service to fix, and how.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
enum Command {
    /// Start a command, and observe it and its descendants
    ///
    /// correlator reads the command's MCP and A2A calls, and reports each one whose trace context is wrong. It prints
    /// a summary when the command ends.
    Run(run::Run),
    /// Observe processes, units, containers, pods or cgroups, and their descendants
    ///
    /// correlator reads their MCP and A2A calls, and reports each one whose trace context is wrong. It prints a
    /// summary when it is stopped, or, with only pids as targets, when the last of their processes has ended.
    Watch(watch::Watch),
    /// Judge recordings again; needs no root
    Replay(replay::Replay),
    /// Check spans on their way to a backend; needs no root
    Gate(gate::Gate),
    /// List the rules, or explain one
    Explain(explain::Explain),
    /// Check that this host, and a process, can be observed
    Doctor(doctor::Doctor),
    /// Write the manual pages and shell completions
    #[command(hide = true)]
    Generate(generate::Generate),
}

pub fn main() -> ExitCode {
    lookups::keep_to_built_in_sources();
    ExitCode::from(execute(std::env::args_os().collect()).unwrap_or_else(|failure| {
        terminal::report_error(&failure.error);
        failure.code
    }))
}

fn execute(mut arguments: Vec<OsString>) -> Result<u8, Failure> {
    if !sudo::take_over(&mut arguments)? && sudo::is_needed(&arguments) {
        check_usage(&arguments);
        return sudo::run(&arguments);
    }
    start_logging();
    match Command::parse_from(arguments) {
        Command::Run(run) => run.execute(),
        Command::Watch(watch) => watch.execute(),
        Command::Replay(replay) => replay.execute(),
        Command::Gate(gate) => gate.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::Doctor(doctor) => doctor.execute(),
        Command::Generate(generate) => generate.execute(Command::command),
    }
}

/// `--help` and a misspelt flag need no password. The configuration is left unread: it may be root's, or a pipe.
fn check_usage(arguments: &[OsString]) {
    let unread =
        |command: clap::Command| command.mut_arg("config", |it| it.value_parser(value_parser!(OsString)));
    Command::command()
        .mut_subcommand("run", unread)
        .mut_subcommand("watch", unread)
        .get_matches_from(arguments);
}

/// Only our own modules log: the HTTP libraries would print URLs and headers.
fn start_logging() {
    let level = std::env::var("CORRELATOR_LOG").ok().and_then(|level| level.rsplit('=').next()?.parse().ok());
    let level = level.unwrap_or(log::LevelFilter::Off);
    env_logger::Builder::new().filter_module("correlator", level).init();
}
