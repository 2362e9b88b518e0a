//! The Debian package.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Packs the files under `tree` into `output`, which may be a directory.
pub fn build(sh: &Shell, tree: &Path, version: &str, compression: &str, output: &Path) -> Result<()> {
    let architecture = cmd!(sh, "dpkg --print-architecture").quiet().read()?;
    let usage = cmd!(sh, "du --summarize --apparent-size --block-size=1K {tree}").quiet().read()?;
    let size = usage.split_whitespace().next().context("`du` gave no size")?;
    let fields = sh.read_file("packaging/debian/control")?;
    let control = tree.join("DEBIAN");
    cmd!(sh, "cp --recursive packaging/debian {control}").quiet().run()?;
    cmd!(sh, "chmod --recursive u=rwX,go=rX {control}").quiet().run()?;
    sh.write_file(
        control.join("control"),
        format!("{fields}Version: {version}\nArchitecture: {architecture}\nInstalled-Size: {size}\n"),
    )?;
    cmd!(sh, "dpkg-deb --root-owner-group -Z{compression} --build {tree} {output}").ignore_stdout().run()?;
    Ok(sh.remove_path(control)?)
}
