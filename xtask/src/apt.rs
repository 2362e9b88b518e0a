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
        let scratch = sh.create_temp_dir()?;
        let _in_scratch = sh.push_dir(scratch.path());
        download(sh, &[], package)?;
        extract_all(sh, scratch.path(), &directory)
    })
}

/// The packages of a release of Debian for one architecture, whichever this machine has.
#[derive(Clone, Copy)]
pub struct Archive {
    pub release: &'static str,
    pub architecture: &'static str,
}

impl Archive {
    /// As [`unpack`] does. Returns the directory.
    pub fn unpack(self, sh: &Shell, package: &str) -> Result<PathBuf> {
        self.fill(sh, package, package, |options| download(sh, options, package))
    }

    /// Unpacks these packages and all that they depend on, and runs none of their scripts.
    pub fn unpack_system(self, sh: &Shell, packages: &[&str]) -> Result<PathBuf> {
        self.fill(sh, "system", &packages.join(" "), |options| {
            let install =
                cmd!(sh, "apt-get -qq {options...} install --download-only --no-install-recommends");
            Ok(install.args(packages).run()?)
        })
    }

    fn fill(
        self,
        sh: &Shell,
        name: &str,
        lock: &str,
        fetch: impl Fn(&[String]) -> Result<()>,
    ) -> Result<PathBuf> {
        let directory = unpacked(&format!("{}-{}/{name}", self.release, self.architecture));
        install_once(sh, &directory, lock, || {
            let scratch = sh.create_temp_dir()?;
            let _in_scratch = sh.push_dir(scratch.path());
            fetch(&self.list(sh, "deb")?)?;
            extract_all(sh, scratch.path(), &directory)
        })?;
        Ok(directory)
    }

    /// Fetches its lists into the current directory, from this machine's mirror, and returns the options that
    /// make apt use them. The machine's own lists and architectures stay as they are.
    fn list(self, sh: &Shell, kind: &str) -> Result<Vec<String>> {
        update(sh);
        let Self { release, architecture } = self;
        let mirrors = cmd!(sh, "apt-get indextargets --format $(REPO_URI) 'Codename: bookworm'").read()?;
        let mirror = mirrors.lines().next().context("the tests need Debian 12's package sources")?;
        sh.write_file("sources.list", format!("{kind} {mirror} {release} main"))?;
        sh.write_file("status", "")?;
        sh.create_dir("lists/partial")?;
        let here = sh.current_dir();
        let here = here.display();
        let options = vec![
            format!("-oDir::Etc::SourceList={here}/sources.list"),
            format!("-oDir::State::Lists={here}/lists"),
            format!("-oDir::State::status={here}/status"),
            format!("-oDir::Cache={here}"),
            format!("-oDir::Cache::Archives={here}"),
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            "-oDir::Etc::SourceParts=-".into(),
            "-oAPT::Sandbox::User=root".into(),
        ];
        cmd!(sh, "apt-get -qq update").args(&options).quiet().run()?;
        Ok(options)
    }
}

fn download(sh: &Shell, options: &[String], package: &str) -> Result<()> {
    let record = cmd!(sh, "apt-cache {options...} show --no-all-versions {package}").quiet().read();
    let record = record.with_context(|| format!("apt does not know {package}, which Debian has"))?;
    let is_meta = record.contains("(meta-package)");
    let first_dependency = record.lines().find_map(|line| line.strip_prefix("Depends: ")?.split(' ').next());
    let real = if is_meta { first_dependency.unwrap_or(package) } else { package };
    Ok(cmd!(sh, "apt-get -qq -o APT::Sandbox::User=root download {real}").args(options).quiet().run()?)
}

fn extract_all(sh: &Shell, downloads: &Path, directory: &Path) -> Result<()> {
    sh.create_dir(directory)?;
    for archive in sh.read_dir(downloads)?.iter().filter(|file| file.extension() == Some("deb".as_ref())) {
        cmd!(sh, "dpkg-deb --extract {archive} {directory}").quiet().run()?;
    }
    Ok(())
}

/// Unpacks the upstream source of a Debian 12 package.
pub fn unpack_source(sh: &Shell, package: &str, directory: &Path) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let _in_scratch = sh.push_dir(scratch.path());
    let options = Archive { release: "bookworm", architecture: "amd64" }.list(sh, "deb-src")?;
    cmd!(sh, "apt-get -qq {options...} source --download-only {package}").run()?;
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
