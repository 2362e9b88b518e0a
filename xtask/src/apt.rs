//! Debian packages: commands that go onto the system, and packages that are only unpacked.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use xshell::{Cmd, Shell, cmd};

use crate::stamp::install_once;
use crate::workspace;

/// Installs the package of each `(command, package)` whose command is not on `PATH`.
/// The absolute path of a file can stand for a command.
pub fn install(sh: &Shell, wanted: &[(&str, &str)]) -> Result<()> {
    let missing = wanted.iter().filter(|(command, _)| which(command).is_none());
    let packages: Vec<_> = missing.map(|&(_, package)| package).collect();
    if packages.is_empty() {
        return Ok(());
    }
    let remedy = || format!("missing tools: run `sudo apt-get install {}`, or the like", packages.join(" "));
    ensure!(which("apt-get").is_some(), remedy());
    update(sh);
    apt_get(sh).args(["install", "--no-install-recommends"]).args(&packages).run().with_context(remedy)
}

/// Where [`unpack`] puts the files of a package.
pub fn unpacked(package: &str) -> PathBuf {
    workspace::root().join("target/debian").join(package)
}

/// For kernels and servers, whose installation would change how the machine boots or what it runs.
///
/// Dependencies are left out, except that a metapackage stands for the one package it depends on.
pub fn unpack(sh: &Shell, package: &str) -> Result<()> {
    let directory = unpacked(package);
    install_once(sh, &directory, package, || {
        ensure!(which("apt-get").is_some(), "the tests need Debian 12's {package}, and so apt-get");
        update(sh);
        let record = cmd!(sh, "apt-cache show --no-all-versions {package}").quiet().read();
        let record = record.with_context(|| format!("apt does not know {package}, which Debian 12 has"))?;
        let is_meta = record.contains("(meta-package)");
        let first_dependency =
            record.lines().find_map(|line| line.strip_prefix("Depends: ")?.split(' ').next());
        let real = if is_meta { first_dependency.unwrap_or(package) } else { package };

        let scratch = sh.create_temp_dir()?;
        let _in_scratch = sh.push_dir(scratch.path());
        cmd!(sh, "apt-get -qq -o APT::Sandbox::User=root download {real}").run()?;
        let archives = sh.read_dir(".")?;
        sh.create_dir(&directory)?;
        Ok(cmd!(sh, "dpkg-deb --extract {archives...} {directory}").run()?)
    })
}

/// Unpacks the upstream source of a Debian 12 package. The machine's own lists of packages stay as they are.
pub fn unpack_source(sh: &Shell, package: &str, directory: &Path) -> Result<()> {
    update(sh);
    let scratch = sh.create_temp_dir()?;
    let _in_scratch = sh.push_dir(scratch.path());
    let line = "deb-src $(REPO_URI) $(RELEASE) main";
    let sources = cmd!(sh, "apt-get indextargets --format {line} 'Codename: bookworm'").read()?;
    let source = sources.lines().next().with_context(|| format!("the tests need Debian 12's {package}"))?;
    sh.write_file("sources.list", source)?;
    sh.create_dir("lists/partial")?;
    let here = scratch.path().display();
    let options = &[
        format!("-oDir::Etc::SourceList={here}/sources.list"),
        format!("-oDir::State::Lists={here}/lists"),
        format!("-oDir::Cache={here}"),
    ];
    let apt_get = || cmd!(sh, "apt-get -qq -oAPT::Sandbox::User=root -oDir::Etc::SourceParts=- {options...}");
    apt_get().arg("update").run()?;
    apt_get().args(["source", "--download-only", package]).run()?;
    let archive = sh.read_dir(".")?.into_iter().find(|it| it.to_string_lossy().ends_with(".orig.tar.gz"));
    let archive = archive.with_context(|| format!("{package} has no upstream archive"))?;
    sh.create_dir(directory)?;
    Ok(cmd!(sh, "tar --extract --strip-components=1 --no-same-owner -f {archive} -C {directory}").run()?)
}

pub fn which(command: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(command)).find(|it| it.is_file())
}

/// One source that cannot be reached fails the update, though the others may have all that is needed.
fn update(sh: &Shell) {
    static UPDATED: Once = Once::new();
    UPDATED.call_once(|| drop(apt_get(sh).arg("update").run()));
}

fn apt_get(sh: &Shell) -> Cmd<'_> {
    let launcher = if geteuid().is_root() { cmd!(sh, "env") } else { cmd!(sh, "sudo env") };
    launcher.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"])
}
