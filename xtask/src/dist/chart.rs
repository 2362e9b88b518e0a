//! The Helm chart's package, which is a tarball of its directory.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn build(sh: &Shell, version: &str, directory: &Path) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let (parent, package) = (scratch.path(), directory.join(format!("correlator-{version}.tgz")));
    cmd!(sh, "cp --recursive packaging/helm/correlator {parent}").quiet().run()?;
    let versions = format!(r"s/^\(version\|appVersion\): .*/\1: {version}/");
    cmd!(sh, "sed --in-place {versions} {parent}/correlator/Chart.yaml").quiet().run()?;
    Ok(cmd!(sh, "tar --create --gzip --sort=name --owner=0 --group=0 -f {package} -C {parent} correlator")
        .run()?)
}
