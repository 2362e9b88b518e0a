//! `cargo xtask dist`: a tarball and a Debian package of the same files, in `target/dist`.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::workspace::{self, Binary};
use crate::{apt, java};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: &str = "usr/share/doc/correlator";

pub fn directory() -> PathBuf {
    workspace::root().join("target/dist")
}

pub fn run(sh: &Shell, binary: &Binary) -> Result<()> {
    apt::install(sh, &[("strip", "binutils"), ("dpkg-shlibdeps", "dpkg-dev")])?;
    let binary = binary.build(sh)?;
    sh.remove_path(directory())?;
    sh.create_dir(directory())?;
    let scratch = sh.create_temp_dir()?;
    let name = format!("correlator-{VERSION}-{ARCH}-linux");
    let tree = scratch.path().join(&name);
    stage(sh, &binary, &tree)?;
    let (agent, installed) = (java::build(sh)?, tree.join("usr/share/correlator/correlator-agent.jar"));
    cmd!(sh, "install -D --mode=644 {agent} {installed}").quiet().run()?;

    let (parent, tarball) = (scratch.path(), directory().join(format!("{name}.tar.gz")));
    cmd!(sh, "tar --create --gzip --sort=name --owner=0 --group=0 -f {tarball} -C {parent} {name}").run()?;
    debian_package(sh, &tree)?;
    for package in sh.read_dir(directory())? {
        println!("{}", package.display());
    }
    Ok(())
}

/// Lays the files out under `tree` as they are installed, but for the Java agent, which takes a JDK to build.
pub fn stage(sh: &Shell, binary: &Path, tree: &Path) -> Result<()> {
    let put = |from: &Path, to: &str| {
        let to = tree.join(to);
        cmd!(sh, "install -D --mode=644 {from} {to}").quiet().run()
    };
    let installed = tree.join("usr/bin/correlator");
    cmd!(sh, "install -D --strip {binary} {installed}").run()?;
    put("packaging/correlator.toml".as_ref(), "etc/correlator/correlator.toml")?;
    put("packaging/correlator.service".as_ref(), "usr/lib/systemd/system/correlator.service")?;
    put("packaging/alerts.yml".as_ref(), &format!("{DOCUMENTS}/packaging/alerts.yml"))?;
    put(
        "packaging/grafana/correlator.json".as_ref(),
        &format!("{DOCUMENTS}/packaging/grafana/correlator.json"),
    )?;
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    for path in sh.read_dir(".")? {
        let name = name_of(&path);
        if name.starts_with("LICENSE") || name.ends_with(".md") {
            put(&path, &format!("{DOCUMENTS}/{name}"))?;
        }
    }
    for path in sh.read_dir("docs")?.iter().filter(|path| path.is_file()) {
        put(path, &format!("{DOCUMENTS}/docs/{}", name_of(path)))?;
    }

    let scratch = sh.create_temp_dir()?;
    let generated = scratch.path();
    cmd!(sh, "{installed} generate {generated}").run()?;
    put(&generated.join("correlator.bash"), "usr/share/bash-completion/completions/correlator")?;
    put(&generated.join("correlator.fish"), "usr/share/fish/vendor_completions.d/correlator.fish")?;
    put(&generated.join("_correlator"), "usr/share/zsh/vendor-completions/_correlator")?;
    for page in sh.read_dir(generated)?.iter().filter(|path| path.extension() == Some("1".as_ref())) {
        cmd!(sh, "gzip --best --no-name {page}").quiet().run()?;
        put(&page.with_extension("1.gz"), &format!("usr/share/man/man1/{}.gz", name_of(page)))?;
    }
    Ok(())
}

fn debian_package(sh: &Shell, tree: &Path) -> Result<()> {
    let architecture = cmd!(sh, "dpkg --print-architecture").quiet().read()?;
    let usage = cmd!(sh, "du --summarize --apparent-size --block-size=1K {tree}").quiet().read()?;
    let size = usage.split_whitespace().next().context("`du` gave no size")?;
    let libraries = needed_libraries(sh, &tree.join("usr/bin/correlator"))?;
    let fields = sh.read_file("packaging/debian/control")?;
    let control = tree.join("DEBIAN");
    cmd!(sh, "cp --recursive packaging/debian {control}").quiet().run()?;
    cmd!(sh, "chmod --recursive u=rwX,go=rX {control}").quiet().run()?;
    sh.write_file(
        control.join("control"),
        format!(
            "{fields}Version: {VERSION}\nArchitecture: {architecture}\nInstalled-Size: {size}\nDepends: {libraries}\n"
        ),
    )?;
    let directory = directory();
    Ok(cmd!(sh, "dpkg-deb --root-owner-group --build {tree} {directory}").ignore_stdout().run()?)
}

fn needed_libraries(sh: &Shell, binary: &Path) -> Result<String> {
    // It runs only in what looks like a source package.
    let scratch = sh.create_temp_dir()?;
    let _in_scratch = sh.push_dir(scratch.path());
    sh.write_file("debian/control", "")?;
    let variable = cmd!(sh, "dpkg-shlibdeps -O {binary}").ignore_stderr().read()?;
    Ok(variable.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps named no library")?.into())
}
