//! Whether `watch` would start with a configuration file. The answer comes from the steps that `watch` takes.

use std::{os::unix::fs::FileTypeExt, path::Path};

use anyhow::anyhow;
use procfs::{
    net::TcpState,
    process::{FDTarget, Process, all_processes},
};

use super::{
    super::{
        files::InUse,
        observer::Options,
        watch::{NO_TARGET, NODE_VARIABLE},
    },
    check::Check,
};
use crate::{
    capture::{self, Wanted},
    output::PortInUse,
};

pub fn checks(options: &Options) -> Vec<Check> {
    let mut checks = match &options.reporting.config().targets {
        Some(configured) => targets(configured.wanted(std::env::var(NODE_VARIABLE).ok())),
        // A file without that table may well be meant for `run`.
        None => vec![Check::warning(
            "target",
            "the file has no [targets]",
            "`watch` refuses it, unless a flag names a target",
        )],
    };
    checks.push(outputs(options));
    checks
}

fn targets(wanted: Wanted) -> Vec<Check> {
    const SUBJECT: &str = "target";
    if wanted.is_empty() {
        return vec![Check::of_error(SUBJECT, &anyhow!(NO_TARGET))];
    }
    let check_pid = |&pid| {
        let one = Wanted { pids: vec![pid], ..Wanted::default() };
        Check::of_result(SUBJECT, one.check_pids().map(|()| format!("pid {pid}")))
    };
    let mut checks: Vec<_> = wanted.pids.iter().map(check_pid).collect();
    match capture::survey(&wanted.selectors) {
        Ok((standing, warnings)) => {
            checks.extend(
                warnings
                    .into_iter()
                    .map(|warning| Check::of_error(SUBJECT, &anyhow!(warning)).into_warning()),
            );
            checks.extend(standing.watched.into_iter().map(|(target, count)| match count {
                0 => Check::warning(SUBJECT, format!("{target} names no cgroup yet"), "`watch` waits for it"),
                _ => Check::ok(SUBJECT, format!("{target} names cgroups: {count}")),
            }));
        }
        Err(error) => checks.push(Check::of_error(SUBJECT, &error)),
    }
    checks
}

fn outputs(options: &Options) -> Check {
    const SUBJECT: &str = "outputs";
    let paths = [options.reporting.json(), options.reporting.html(), options.recording()];
    let is_fifo = |path: &Path| path.metadata().is_ok_and(|status| status.file_type().is_fifo());
    if paths.into_iter().flatten().any(is_fifo) {
        return Check::skipped(SUBJECT, "one is a named pipe, and a try would end its reader's input");
    }
    let Err(failure) = options.prepare() else {
        return Check::ok(SUBJECT, "the settings fit together, and every file and port can be opened");
    };
    let check = Check::of_error(SUBJECT, &failure.error);
    // A file is often checked while the service that it configures still runs.
    let port = failure.error.downcast_ref::<PortInUse>().map(|taken| taken.0.port());
    if failure.error.is::<InUse>() || port.is_some_and(is_held_by_correlator) {
        check.into_warning()
    } else {
        check
    }
}

fn is_held_by_correlator(port: u16) -> bool {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let listeners =
        sockets.filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port);
    let inodes: Vec<_> = listeners.map(|socket| socket.inode).collect();
    let is_holder = |process: Process| {
        let mut open = process.fd().into_iter().flatten().flatten();
        open.any(|open| matches!(open.target, FDTarget::Socket(inode) if inodes.contains(&inode)))
    };
    let processes = all_processes().into_iter().flatten().flatten();
    processes
        .filter(|process| process.stat().is_ok_and(|stat| stat.comm == env!("CARGO_PKG_NAME")))
        .any(is_holder)
}
