//! The Node packages of `tests/package.json`: the MCP SDK, the reference servers and TypeScript.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::stamp::install_once;
use crate::workspace;

fn modules() -> PathBuf {
    workspace::root().join("tests/node_modules")
}

/// The directory that holds the packages' commands.
pub fn commands() -> PathBuf {
    modules().join(".bin")
}

pub fn install(sh: &Shell) -> Result<()> {
    install_once(sh, &modules(), &sh.read_file("tests/package-lock.json")?, || {
        let _in_tests = sh.push_dir("tests");
        cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund")
            .run()
            .context("cannot install the Node packages, which need npm and Node 20 or later")
    })
}
