//! Whether `watch` would start with a configuration file. The answer comes from the steps that `watch` takes.

use std::{os::unix::fs::FileTypeExt, path::Path};

use anyhow::anyhow;
use procfs::{
    net::TcpState,
    process::{FDTarget, Process, all_processes},
};

use super::{
    super::{config, files::InUse, observer::Options, watch::NO_TARGET},
    check::Check,
};
use crate::{
    capture::{Cgroup, Targets},
    output::PortInUse,
};

pub fn checks(options: &Options) -> Vec<Check> {
    let mut checks = match &options.reporting.config().targets {
        Some(configured) => targets(configured),
        // A file without that table may well be meant for `run`.
        None => vec![Check::warning(
            "target",
            "the file has no [targets]",
            "`watch` refuses it, unless given --pid or --cgroup",
        )],
    };
    checks.push(outputs(options));
    checks
}

fn targets(config::Targets { pids, cgroups }: &config::Targets) -> Vec<Check> {
    const SUBJECT: &str = "target";
    let (mut checks, mut opened) = (Vec::new(), Vec::new());
    for path in cgroups {
        let cgroup = Cgroup::open(&path.0).map(|cgroup| opened.push(cgroup));
        checks.push(Check::of_result(SUBJECT, cgroup.map(|()| path.0.display().to_string())));
    }
    for pid in pids {
        checks.push(Check::of_result(
            SUBJECT,
            Targets::running(&[pid.0], Vec::new()).map(|_| format!("pid {}", pid.0)),
        ));
    }
    let refusal =
        if checks.is_empty() { Some(anyhow!(NO_TARGET)) } else { Targets::running(&[], opened).err() };
    checks.extend(refusal.map(|error| Check::of_error(SUBJECT, &error)));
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
