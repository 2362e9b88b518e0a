//! The Node packages of `tests/package.json`: the SDKs, the reference servers and TypeScript.

use std::path::{Path, PathBuf};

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

/// For a file in a package that is itself of no use here. Nothing that it depends on is installed.
pub fn unpack(sh: &Shell, package: &str, version: &str) -> Result<()> {
    unpack_into(sh, &workspace::root().join("target/npm").join(package), package, version)
}

pub fn unpack_into(sh: &Shell, directory: &Path, package: &str, version: &str) -> Result<()> {
    install_once(sh, directory, version, || {
        let scratch = sh.create_temp_dir()?;
        let _in_scratch = sh.push_dir(scratch.path());
        let archive = cmd!(sh, "npm pack --silent {package}@{version}").read()?;
        sh.create_dir(directory)?;
        Ok(cmd!(sh, "tar --extract --strip-components=1 --no-same-owner -f {archive} -C {directory}")
            .run()?)
    })
}

/// Checks the types of the rules' TypeScript examples, and compiles them for the live tests.
pub fn build_examples(sh: &Shell) -> Result<()> {
    let tsc = commands().join("tsc");
    Ok(cmd!(sh, "{tsc} --project tests/programs/examples/typescript").run()?)
}

pub fn install(sh: &Shell) -> Result<()> {
    install_once(sh, &modules(), &sh.read_file("tests/package-lock.json")?, || {
        let _in_tests = sh.push_dir("tests");
        cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund")
            .run()
            .context("cannot install the Node packages, which need npm and Node 20 or later")
    })
}
