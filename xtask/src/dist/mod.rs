//! `cargo xtask dist`: a tarball, a Debian package and an OCI image of one static binary, in `target/dist`.

mod chart;
pub mod debian;
mod licences;
mod oci;

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{self, Binary};
use crate::{apt, java};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: &str = "usr/share/doc/correlator";

pub fn directory() -> PathBuf {
    workspace::root().join("target/dist")
}

pub fn image() -> PathBuf {
    directory().join(format!("correlator-{VERSION}-{ARCH}-image.tar"))
}

pub fn run(sh: &Shell, binary: &Binary) -> Result<()> {
    apt::install(sh, &[("strip", "binutils")])?;
    let binary = binary.build(sh)?;
    let headers = cmd!(sh, "readelf --program-headers {binary}").quiet().read()?;
    ensure!(!headers.contains("INTERP"), "{} is not static, and the packages hold no libc", binary.display());
    sh.remove_path(directory())?;
    sh.create_dir(directory())?;
    let scratch = sh.create_temp_dir()?;
    let name = format!("correlator-{VERSION}-{ARCH}-linux");
    let tree = scratch.path().join(&name);
    stage(sh, &binary, &tree)?;
    let (agent, installed) = (java::build(sh)?, tree.join("usr/share/correlator/correlator-agent.jar"));
    cmd!(sh, "install -D --mode=644 {agent} {installed}").quiet().run()?;
    sh.write_file(tree.join(DOCUMENTS).join("LICENSE-THIRD-PARTY"), licences::of_what_is_linked_in(sh)?)?;
    cmd!(sh, "chmod --recursive u=rwX,go=rX {tree}").quiet().run()?;

    let (parent, tarball) = (scratch.path(), directory().join(format!("{name}.tar.gz")));
    cmd!(sh, "tar --create --gzip --sort=name --owner=0 --group=0 -f {tarball} -C {parent} {name}").run()?;
    oci::build(sh, &tree, VERSION, &image())?;
    debian::build(sh, &tree, VERSION, "xz", &directory())?;
    chart::build(sh, VERSION, &directory())?;
    for package in sh.read_dir(directory())? {
        println!("{}", package.display());
    }
    Ok(())
}

/// Lays the files out under `tree` as they are installed, but for the Java agent and the licences of others.
pub fn stage(sh: &Shell, binary: &Path, tree: &Path) -> Result<()> {
    let put = |from: &Path, to: &str| {
        let to = tree.join(to);
        cmd!(sh, "install -D --mode=644 {from} {to}").quiet().run()
    };
    let installed = tree.join("usr/bin/correlator");
    cmd!(sh, "install -D --strip {binary} {installed}").run()?;
    put("packaging/correlator.toml".as_ref(), "etc/correlator/correlator.toml")?;
    put("packaging/correlator.service".as_ref(), "usr/lib/systemd/system/correlator.service")?;
    put("packaging/otel-collector.yaml".as_ref(), &format!("{DOCUMENTS}/packaging/otel-collector.yaml"))?;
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
