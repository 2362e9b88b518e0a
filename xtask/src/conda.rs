//! Programs that Debian lacks, from conda-forge.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::stamp::install_once;
use crate::{apt, workspace};

/// Puts a command in `target/conda/NAME/bin`, unless it is on `PATH`.
pub fn install(sh: &Shell, name: &str, version: &str) -> Result<()> {
    if apt::which(name).is_some() {
        return Ok(());
    }
    let prefix = workspace::root().join("target/conda").join(name);
    install_once(sh, &prefix, version, || {
        cmd!(sh, "micromamba create --yes --quiet -p {prefix} -c conda-forge {name}={version}")
            .run()
            .with_context(|| format!("the tests need {name}: put it or micromamba on PATH"))
    })
}
