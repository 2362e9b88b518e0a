//! The agent that lets correlator read a JVM's TLS, from `java/`.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{apt, workspace};

/// The parts of Jetty that a server of HTTP/2 needs.
const JETTY: &str = "server http io util alpn-server alpn-java-server http2-server http2-common http2-hpack";

/// Builds `target/java/correlator-agent.jar`, and returns its path. Any warning is an error.
pub fn build(sh: &Shell) -> Result<PathBuf> {
    apt::install(sh, &[("javac", "default-jdk-headless")])?;
    let scratch = sh.create_temp_dir()?;
    let classes = scratch.path();
    // The default way to join strings generates classes on first use, which would slow a JVM's start.
    let javac = || cmd!(sh, "javac -Werror -XDstringConcat=inline -d {classes}");
    // Newer JDKs call that release obsolete.
    javac()
        .args(["--release", "8", "-Xlint:all,-options", "java/start/correlator/agent/Start.java"])
        .run()?;
    let agent = sh.read_dir("java/agent/correlator/agent")?;
    let compiled = javac().args(["--release", "11", "-Xlint:all", "-cp"]).arg(classes).args(agent).run();
    compiled.context("cannot compile the Java agent, which needs JDK 11 or later")?;
    // `--release` hides the JDK's private types, which the hook uses. Doing without it is the one warning.
    javac()
        .args(["-source", "11", "-target", "11", "-Xlint:all,-options"])
        .args(["--patch-module", "java.base=java/hook"])
        .args(sh.read_dir("java/hook/sun/security/ssl")?)
        .run()?;

    let jar = sh.create_dir(workspace::root().join("target/java"))?.join("correlator-agent.jar");
    // With its own manifest, order and times, the same sources give the same archive.
    let manifest = format!("Manifest-Version: 1.0\n{}", sh.read_file("java/manifest.txt")?);
    let _in_classes = sh.push_dir(classes);
    sh.write_file("META-INF/MANIFEST.MF", manifest)?;
    let listing = cmd!(sh, "find . -type f").quiet().read()?;
    let files = &listing.lines().collect::<BTreeSet<_>>();
    cmd!(sh, "touch --date=2000-01-01 {files...}").quiet().run()?;
    cmd!(sh, "jar --create --no-manifest --file {jar} {files...}").quiet().run()?;
    Ok(jar)
}

/// Also compiles the tests' programs, into `target/java/programs.jar`, which names the libraries that it needs.
pub fn build_for_tests(sh: &Shell) -> Result<()> {
    apt::install(sh, &[("strace", "strace")])?;
    let agent = build(sh)?;
    apt::unpack(sh, "libjetty9-java")?;
    apt::unpack(sh, "libservlet-api-java")?;
    let library = |package, name: &str| apt::unpacked(package).join(format!("usr/share/java/{name}.jar"));
    let mut libraries = vec![library("libservlet-api-java", "servlet-api")];
    libraries.extend(JETTY.split(' ').map(|part| library("libjetty9-java", &format!("jetty9-{part}"))));
    let class_path = env::join_paths(libraries.iter().chain([&agent]))?;

    let scratch = sh.create_temp_dir()?;
    let classes = scratch.path().join("classes");
    let mut sources = sh.read_dir("tests/programs/runtimes")?;
    sources.extend(sh.read_dir("tests/programs/java_agent")?);
    sources.retain(|path| path.extension() == Some("java".as_ref()));
    cmd!(sh, "javac --release 11 -Xlint:all -Werror -cp {class_path} -d {classes} {sources...}").run()?;

    let directory = workspace::root().join("target/java");
    let mut manifest = String::from("Class-Path: \n");
    for library in libraries {
        sh.copy_file(&library, &directory)?;
        // A line that starts with a space continues the one before.
        manifest += &format!("  {}\n", library.file_name().unwrap_or_default().display());
    }
    let listing = scratch.path().join("manifest.txt");
    sh.write_file(&listing, manifest)?;
    Ok(cmd!(sh, "jar --create --file {directory}/programs.jar --manifest {listing} -C {classes} .").run()?)
}
