//! The Python environments under `target/python`, one for each list in `tests/environments`.
//!
//! `NAME.in` lists what is wanted, and `NAME.txt` pins all that it needs. After editing the first:
//!
//! ```text
//! target/python/uv/bin/uv pip compile --universal --python-version 3.11 --no-header --no-annotate \
//!     tests/environments/NAME.in -o tests/environments/NAME.txt
//! ```

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::stamp::install_once;
use crate::workspace;

const UV: &str = "uv==0.13.15";
const ENVIRONMENTS: [&str; 7] = ["new", "middle", "old", "frameworks", "adk", "strands", "tools"];

/// The path of a program in one of the environments.
pub fn program(environment: &str, name: &str) -> PathBuf {
    directory(environment).join("bin").join(name)
}

pub fn directory(environment: &str) -> PathBuf {
    workspace::root().join("target/python").join(environment)
}

pub fn install(sh: &Shell) -> Result<()> {
    install_uv(sh)?;
    let uv = program("uv", "uv");
    let interpreter = program("uv", "python");
    for environment in ENVIRONMENTS {
        let directory = directory(environment);
        let lock = format!("tests/environments/{environment}.txt");
        install_once(sh, &directory, &sh.read_file(&lock)?, || {
            cmd!(sh, "{uv} venv --quiet --python {interpreter} {directory}").run()?;
            Ok(cmd!(sh, "{uv} pip sync --quiet --compile-bytecode --python {directory} {lock}").run()?)
        })?;
    }
    Ok(())
}

fn install_uv(sh: &Shell) -> Result<()> {
    let directory = directory("uv");
    let pip = program("uv", "pip");
    install_once(sh, &directory, UV, || {
        let check = "import sys; sys.exit(sys.version_info < (3, 11))";
        cmd!(sh, "python3 -c {check}").quiet().run().context("`python3` must be Python 3.11 or later")?;
        cmd!(sh, "python3 -m venv {directory}")
            .run()
            .context("Python's venv module is needed (python3-venv on Debian and Ubuntu)")?;
        Ok(cmd!(sh, "{pip} install --quiet {UV}").run()?)
    })
}
