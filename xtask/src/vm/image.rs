//! A guest's only file system: Debian 12 with systemd and Python, and the tests at their paths on the host.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::{guests::Guest, programs::Programs};
use crate::stamp::install_once;
use crate::{dist, python, workspace};

/// Busybox stands in for every other command.
const SYSTEM: [&str; 12] = [
    "base-files",
    "base-passwd",
    "busybox",
    "coreutils",
    "dash",
    "diffutils",
    "dpkg",
    "libc-bin",
    "openssl",
    "python3",
    "systemd",
    "util-linux",
];

/// Makes the archive in `scratch`, and returns its path.
pub fn build(
    sh: &Shell,
    guest: Guest,
    programs: &Programs,
    filters: &[String],
    scratch: &Path,
) -> Result<PathBuf> {
    let system = guest.archive("bookworm").unpack_system(sh, &SYSTEM)?;
    let (interpreter, library) = (python::program("new", "python"), system.join("usr/lib/python3.11"));
    // Emulated, compiling each module takes seconds. The bytecode is the same on every architecture.
    install_once(sh, &system.join("compiled"), "", || {
        Ok(cmd!(sh, "{interpreter} -m compileall -q --invalidation-mode unchecked-hash {library}").run()?)
    })?;

    let tree = sh.create_dir(scratch.join("tree"))?;
    let (strip, directory) = (programs.strip, sh.create_dir(tree.join("opt/tests"))?);
    for (name, path) in &programs.executables {
        cmd!(sh, "{strip} -o {directory}/{name} {path}").quiet().run()?;
    }
    if guest.takes_the_package() {
        add_packages(sh, &directory)?;
    }
    let inside = |path: &Path| anyhow::Ok(tree.join(path.strip_prefix("/")?));
    let checkout = sh.create_dir(inside(workspace::root())?)?;
    cmd!(sh, "cp --recursive --parents demo tests/programs {checkout}").quiet().run()?;
    sh.create_dir(inside(interpreter.parent().context("Python has no directory")?)?)?;
    symlink("/usr/bin/python3", inside(&interpreter)?)?;
    let init = tree.join("init");
    sh.write_file(&init, include_str!("init.sh").replace("# The guest's steps.", &guest.steps(filters)))?;
    cmd!(sh, "chmod --recursive a+rX {tree}").quiet().run()?;
    cmd!(sh, "chmod +x {init}").quiet().run()?;

    // The kernel unpacks one archive after the other.
    let archive = scratch.join("initramfs.cpio");
    let output = File::create(&archive)?;
    pack(&system, &output)?;
    pack(&tree, &output)?;
    Ok(archive)
}

/// The package, and an earlier version to upgrade from, whose configuration file differs. Neither is compressed.
fn add_packages(sh: &Shell, directory: &Path) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let (tree, version) = (scratch.path().join("tree"), dist::VERSION);
    dist::stage(sh, &directory.join("correlator"), &tree)?;
    dist::debian::build(sh, &tree, version, "none", &directory.join("current.deb"))?;
    let configuration = tree.join("etc/correlator/correlator.toml");
    sh.write_file(&configuration, sh.read_file(&configuration)? + "# Earlier.\n")?;
    dist::debian::build(sh, &tree, &format!("{version}~earlier"), "none", &directory.join("earlier.deb"))
}

fn pack(root: &Path, archive: &File) -> Result<()> {
    let script = "find . -mindepth 1 ! -path './usr/share/doc/*' ! -path './usr/share/locale/*' \
                  ! -path './usr/share/man/*' | cpio --create --format=newc --owner=0:0 --quiet";
    let status =
        Command::new("sh").args(["-c", script]).current_dir(root).stdout(archive.try_clone()?).status()?;
    ensure!(status.success(), "cpio could not pack the guest's files");
    Ok(())
}
