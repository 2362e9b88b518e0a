//! `cargo xtask demo`: the two systems in `demo/` under correlator, each faulty and then fixed.

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::build_correlator;
use crate::{node, python};

pub fn run(sh: &Shell) -> Result<()> {
    let correlator = build_correlator(sh)?;
    let python = python::program("new", "python");
    let path = path_with_node_commands(sh)?;
    let programs = ["demo/users.py", "demo/planner.py"].into_iter();
    for (program, variant) in programs.flat_map(|program| [(program, "faulty"), (program, "fixed")]) {
        eprintln!("\n$ correlator run -- python {program} {variant}");
        cmd!(sh, "{correlator} run -- {python} {program} {variant}").env("PATH", &path).quiet().run()?;
    }
    Ok(())
}

/// A `PATH` under which the demo finds `mcp-server-memory`.
fn path_with_node_commands(sh: &Shell) -> Result<OsString> {
    let inherited = sh.var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([node::commands()].into_iter().chain(env::split_paths(&inherited)))?)
}
