//! Programs that Debian lacks, from conda-forge.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::stamp::install_once;
use crate::{apt, workspace};

/// Puts a command in `target/conda/NAME/bin`, unless it is on `PATH`.
pub fn install(sh: &Shell, name: &str, version: &str) -> Result<()> {
    if apt::which(name).is_some() {
        return Ok(());
    }
    create(sh, &workspace::root().join("target/conda").join(name), &[&format!("{name}={version}")])
}

/// Puts an API server, etcd and Helm in `target/conda/kubernetes/bin`.
pub fn install_kubernetes(sh: &Shell) -> Result<()> {
    let packages = ["kubernetes-server=1.34.3", "etcd=3.4.16", "kubernetes-helm=3.19.0"];
    create(sh, &workspace::root().join("target/conda/kubernetes"), &packages)
}

/// Makes an environment of packages, each as `NAME=VERSION`.
pub fn create(sh: &Shell, prefix: &Path, packages: &[&str]) -> Result<()> {
    let wanted = packages.join(" ");
    install_once(sh, prefix, &wanted, || {
        cmd!(sh, "micromamba create --yes --quiet -p {prefix} -c conda-forge {packages...}")
            .run()
            .with_context(|| format!("the tests need {wanted}, and so micromamba on PATH"))
    })
}
