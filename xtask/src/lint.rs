//! The formatters, linters and type checkers, the quickest first.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::cargo_on_probes;
use crate::{imports, java, node, python, setup};

pub fn run(sh: &Shell) -> Result<()> {
    imports::check(sh)?;
    lint_python(sh)?;
    lint_page(sh)?;
    java::build(sh)?;
    lint_rust(sh)
}

fn lint_python(sh: &Shell) -> Result<()> {
    let ruff = python::program("tools", "ruff");
    cmd!(sh, "{ruff} check").run()?;
    cmd!(sh, "{ruff} format --check").run()?;
    let mypy = python::program("tools", "mypy");
    let interpreter = python::program("new", "python");
    Ok(cmd!(sh, "{mypy} --python-executable {interpreter}").run()?)
}

fn lint_page(sh: &Shell) -> Result<()> {
    let tsc = node::commands().join("tsc");
    Ok(cmd!(sh, "{tsc} --project correlator/src/output/report/page").run()?)
}

fn lint_rust(sh: &Shell) -> Result<()> {
    setup::rust_linters(sh)?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    for name in ["probes", "floor"] {
        cargo_on_probes(sh, "clippy", name, "x86_64").args(["--", "-D", "warnings"]).run()?;
    }
    Ok(())
}
