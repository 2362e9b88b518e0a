//! Builds the probes for the BPF target, into the object that the binary embeds.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=../correlator-ebpf");
    if let Err(error) = build_probes() {
        println!("cargo::error={error}");
    }
}

fn build_probes() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sysroot = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    if !PathBuf::from(String::from_utf8(sysroot)?.trim()).join("lib/rustlib/src/rust/library").exists() {
        return Err("the probes need Rust's source: run `rustup component add rust-src`".into());
    }
    if Command::new("bpf-linker").arg("--version").output().is_err() {
        return Err("the probes need a linker: run `cargo install bpf-linker@0.10.3 --locked`".into());
    }

    // A checkout shares one directory among its profiles, since building `core` is most of the work.
    let name = env::var("CARGO_CFG_TARGET_ARCH")?;
    let directory = env::var("CORRELATOR_PROBES_DIR").map_or(out.clone(), |it| format!("{it}-{name}").into());
    let architecture = format!("--cfg=bpf_target_arch=\"{name}\"");
    let flags = [&architecture, "-Clink-arg=--btf", "-Ctarget-cpu=v3"];
    let build = Command::new(env::var("CARGO")?)
        .args(["build", "--quiet", "--package=correlator-ebpf", "--features=probes", "--profile=probes"])
        .args(["--target=bpfel-unknown-none", "-Zbuild-std=core", "--target-dir"])
        .arg(&directory)
        // The BPF target has no prebuilt `core`, and building one is unstable.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !build.success() {
        eprintln!("the probes did not build");
        std::process::exit(1);
    }
    fs::copy(directory.join("bpfel-unknown-none/probes/probes"), out.join("probes.o"))?;
    Ok(())
}
