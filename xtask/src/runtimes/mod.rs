//! The runtimes whose TLS the tests read, and `tests/programs/runtimes` built with each.
//!
//! Each has a directory of its name in `target/runtimes`, and the built programs are in `programs` there.

mod pythons;

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::{root, target_directory};
use crate::{apt, conda, node};

const SOURCES: &str = "tests/programs/runtimes";

/// What the tests of every change need.
pub fn install_common(sh: &Shell) -> Result<()> {
    apt::install(sh, &[("curl", "curl")])?;
    install_go(sh, "1.26", "1.26.3")?;
    build_go(sh, "1.26", "-stripped", &["-ldflags=-s -w"])?;
    install_bun(sh, "1.5", "1.5.0")?;
    conda::create(sh, &directory("deno-2.8"), &["deno=2.8.0"])
}

/// What only the matrix tests need.
pub fn install_matrix(sh: &Shell) -> Result<()> {
    build_go(sh, "1.26", "", &[])?;
    build_go(sh, "1.26", "-for-debuggers", &["-gcflags=all=-N -l"])?;
    build_go(sh, "1.26", "-race", &["-race"])?;
    build_go(sh, "1.26", "-pie", &["-buildmode=pie"])?;
    build_go(sh, "1.26", "-pie-stripped", &["-buildmode=pie", "-ldflags=-s -w"])?;
    for (release, version) in [("1.25", "1.25.10"), ("1.24", "1.24.13")] {
        install_go(sh, release, version)?;
        build_go(sh, release, "", &[])?;
        build_go(sh, release, "-stripped", &["-ldflags=-s -w"])?;
    }
    conda::create(sh, &directory("go-tools"), &["traefik=3.7.1", "grpcurl=1.9.3"])?;

    install_bun(sh, "1.3", "1.3.11")?;
    install_bun(sh, "1.2", "1.2.23")?;
    let (bun, compiled) = (directory("bun-1.5").join("bin/bun"), program("bun-1.5-compiled"));
    cmd!(sh, "{bun} build --compile {SOURCES}/js/program.mjs --outfile {compiled}")
        .env("DO_NOT_TRACK", "1")
        .run()?;
    node::unpack_into(sh, &directory("deno-2.9"), "@deno/linux-x64-glibc", "2.9.6")?;
    build_rustls_releases(sh)?;

    conda::create(sh, &directory("java-8"), &["openjdk=8.0.472"])?;
    conda::create(sh, &directory("java-25"), &["openjdk=25.0.2"])?;
    conda::create(sh, &directory("python-3.13"), &["python=3.13.16"])?;
    conda::create(sh, &directory("node-24"), &["nodejs=24.16.0"])?;
    let (python, newer) = (directory("python-static"), directory("openssl-3.6"));
    pythons::build_with_static_openssl(sh, &python)?;
    conda::create(sh, &newer, &["libopenssl-static=3.6.4"])?;
    pythons::link_stripped(sh, &python, "python-stripped-3.0", None)?;
    pythons::link_stripped(sh, &python, "python-stripped-3.6", Some(&newer.join("lib")))?;
    pythons::build_on_musl(sh, &directory("python-musl"))
}

/// With cargo's default profile, and as one unit, in which much more is inlined. Each is also stripped.
pub fn build_rustls_releases(sh: &Shell) -> Result<()> {
    for (name, lto, units) in [("rustls-release", "false", "16"), ("rustls-lto", "true", "1")] {
        cmd!(sh, "cargo build --release --package rustls-program")
            .env("CARGO_PROFILE_RELEASE_LTO", lto)
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", units)
            .run()?;
        let built = target_directory(sh).join("release/rustls-program");
        let (whole, stripped) = (program(name), program(&format!("{name}-stripped")));
        cmd!(sh, "install -D {built} {whole}").run()?;
        cmd!(sh, "install --strip {built} {stripped}").run()?;
    }
    Ok(())
}

fn directory(name: &str) -> PathBuf {
    root().join("target/runtimes").join(name)
}

fn program(name: &str) -> PathBuf {
    directory("programs").join(name)
}

fn install_bun(sh: &Shell, release: &str, version: &str) -> Result<()> {
    node::unpack_into(sh, &directory(&format!("bun-{release}")), "@oven/bun-linux-x64", version)
}

fn install_go(sh: &Shell, release: &str, version: &str) -> Result<()> {
    conda::create(sh, &directory(&format!("go-{release}")), &[&format!("go-nocgo={version}")])
}

fn build_go(sh: &Shell, release: &str, suffix: &str, flags: &[&str]) -> Result<()> {
    let go = directory(&format!("go-{release}")).join("bin/go");
    let output = program(&format!("go-{release}{suffix}"));
    let needs_c = if flags.contains(&"-race") { "1" } else { "0" };
    // Go keeps the choice about telemetry in a file, which must not be the developer's own.
    let _own_settings = sh.push_env("XDG_CONFIG_HOME", directory("go-settings"));
    cmd!(sh, "{go} telemetry off").quiet().run()?;
    Ok(cmd!(sh, "{go} build -C {SOURCES}/go -buildvcs=false {flags...} -o {output}")
        .envs([("CGO_ENABLED", needs_c), ("CC", "cc"), ("GOTOOLCHAIN", "local"), ("GOROOT", "")])
        .env("GOCACHE", directory("go-cache"))
        .run()?)
}
