//! What `cargo xtask dist` has left in `target/dist`, unpacked outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use correlator_tests::{Collector, Observer, Program, Report, plain, shell};
use serde_json::{Value, json};
use tempfile::TempDir;

fn package(ending: &str) -> PathBuf {
    let dist = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/dist");
    let mut files = fs::read_dir(dist).into_iter().flatten().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_string_lossy().ends_with(ending)).expect("no package: run `cargo xtask dist`")
}

fn installed() -> TempDir {
    let root = TempDir::new().unwrap();
    Program::new("dpkg-deb").arg("--extract").arg(package(".deb")).arg(root.path()).run().has_code(0);
    root
}

#[test]
#[ignore = "needs root and the packages: cargo xtask release-check"]
fn installed_binary_finds_a_fault_with_the_packaged_configuration() {
    let root = installed();
    let correlator = shell(r#"cd "$1" && shift && exec usr/bin/correlator "$@""#).arg(root.path());
    let correlator = correlator.args("run --config etc/correlator/correlator.toml");
    let report = Observer::run(correlator, plain("client.py pipe initialize stale stale")).finish();
    report.has_only("session_scoped_context", "suspected", 2);
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn tarball_has_the_same_files() {
    let (root, unpacked) = (installed(), TempDir::new().unwrap());
    let tar = Program::new("tar").args("--extract --strip-components=1 -f").arg(package(".tar.gz"));
    tar.arg("-C").arg(unpacked.path()).run().has_code(0);
    let diff = Program::new("diff").args("--recursive --brief").arg(root.path()).arg(unpacked.path()).run();
    assert_eq!(diff.code, Some(0), "{diff:?}");
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn installed_agent_hooks_a_jvm() {
    let root = installed();
    let agent = root.path().join("usr/share/correlator/correlator-agent.jar");
    let java = Program::new("java").arg(format!("-javaagent:{}", agent.display()));
    let exit = java.args("-Xlog:class+load --version").run();
    assert!(!exit.has_code(0).stderr.contains("correlator-agent"), "{}", exit.stderr);
    assert!(exit.stdout.iter().any(|line| line.contains("sun.security.ssl.CorrelatorHook")));
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn unit_is_valid_and_hardened() {
    let root = installed();
    // systemd looks for the program, and for the manual page, on this machine.
    let unit = root.path().join("usr/lib/systemd/system/correlator.service");
    let start = format!("ExecStart={}/", root.path().display());
    fs::write(&unit, fs::read_to_string(&unit).unwrap().replace("ExecStart=/", &start)).unwrap();
    let analyze = Program::new("systemd-analyze").env("MANPATH", root.path().join("usr/share/man"));
    let verdict = analyze.clone().arg("verify").arg(&unit).run();
    // An unknown setting is only a warning.
    assert!(!verdict.has_code(0).stderr.contains("correlator.service"), "{verdict:?}");
    // An exposure of at most 3 out of 10.
    let exposure = analyze.args("security --offline=yes --threshold=30").arg(&unit).run();
    assert_eq!(exposure.code, Some(0), "{}", exposure.stdout.join("\n"));
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn manual_and_completions_know_the_options() {
    let root = installed();
    let share = root.path().join("usr/share");
    let manual = Program::new("man").arg("correlator-watch").env("MANPATH", share.join("man")).run();
    assert!(manual.has_code(0).stdout.concat().contains("--cgroup"), "{manual:?}");

    let script = r#"source "$0"; COMP_WORDS=(correlator watch --cg); COMP_CWORD=2
        _correlator correlator --cg watch; echo "${COMPREPLY[@]}""#;
    let bash =
        Program::new("bash").arg("-c").arg(script).arg(share.join("bash-completion/completions/correlator"));
    assert_eq!(bash.run().stdout, ["--cgroup"]);
    for file in ["zsh/vendor-completions/_correlator", "fish/vendor_completions.d/correlator.fish"] {
        assert!(fs::read_to_string(share.join(file)).unwrap().contains("cgroup"), "{file}");
    }
}

/// The image's files, under `rootfs`. umoci checks each digest as it unpacks.
fn unpacked_image() -> TempDir {
    let directory = TempDir::new().unwrap();
    let script =
        r#"cd "$1" && skopeo copy "oci-archive:$2" oci:layout:it && umoci unpack --image layout:it bundle"#;
    shell(script).arg(directory.path()).arg(package("-image.tar")).run().has_code(0);
    directory
}

#[test]
#[ignore = "needs the packages: cargo xtask release-check"]
fn image_is_read_in_both_formats() {
    let (image, version) = (package("-image.tar"), env!("CARGO_PKG_VERSION"));
    for (format, name) in
        [("oci-archive", version.into()), ("docker-archive", format!("correlator:{version}"))]
    {
        let source = format!("{format}:{}:{name}", image.display());
        let exit = Program::new("skopeo").args("inspect --config").arg(source).run();
        let config = &serde_json::from_str::<Value>(&exit.has_code(0).stdout.concat()).unwrap()["config"];
        assert_eq!(config["Entrypoint"], json!(["/usr/bin/correlator"]));
        assert_eq!(config["Labels"]["org.opencontainers.image.version"], version);
    }
}

#[test]
#[ignore = "needs root and the packages: cargo xtask release-check"]
fn image_has_the_packages_binary_agent_and_licences() {
    let (image, root) = (unpacked_image(), installed());
    let in_image = |path: &str| fs::read(image.path().join("bundle/rootfs").join(path)).unwrap();
    let licences = "usr/share/doc/correlator/LICENSE-THIRD-PARTY";
    for path in ["usr/bin/correlator", "usr/share/correlator/correlator-agent.jar", licences] {
        assert!(in_image(path) == fs::read(root.path().join(path)).unwrap(), "{path} differs");
    }
    let text = |path| String::from_utf8(in_image(path)).unwrap();
    assert!(["rustls v", "aya v", "glibc 2"].iter().all(|name| text(licences).contains(name)));
    assert!(text("etc/ssl/certs/ca-certificates.crt").matches("BEGIN CERTIFICATE").count() > 100);
}

#[test]
#[ignore = "needs root and the packages: cargo xtask release-check"]
fn image_finds_a_fault_and_exports_it_to_a_named_host() {
    let (image, collector) = (unpacked_image(), Collector::start("http/protobuf"));
    let root = image.path().join("bundle/rootfs");
    fs::write(root.join("etc/hosts"), "127.0.0.1 collector.test\n").unwrap();
    // A static binary must not try a module that this file names.
    fs::write(root.join("etc/nsswitch.conf"), "hosts: absent [UNAVAIL=return] files\n").unwrap();
    let client = plain("client.py pipe pause initialize stale stale").start();
    assert_eq!(client.read_line(), "paused");

    // What a container runtime adds.
    let script = r#"set -e; cd "$1"; shift; mkdir dev proc sys; touch dev/null dev/random dev/urandom
        for path in dev/* proc sys; do mount --rbind /$path $path; done
        exec chroot . /usr/bin/correlator "$@""#;
    let endpoint = collector.url.replace("127.0.0.1", "collector.test");
    let watch = format!("watch --pid {} --json /tmp/records --otlp-endpoint {endpoint}", client.pid());
    let mut observer =
        Program::new("unshare").arg("--mount").wrapping(shell(script).arg(&root).args(&watch)).start();
    observer.wait_until_it_says("watching");
    client.finish().has_code(0);
    let exit = observer.finish();
    exit.has_code(0);
    let report = Report::parse(fs::read_to_string(root.join("tmp/records")).unwrap(), exit);
    report.has_only("session_scoped_context", "suspected", 2);
    assert!(collector.finish_after(0).concat().contains("session_scoped_context"));
}

/// The binary's own glibc keeps to `/etc`, so `getent` here stands for a directory service.
#[test]
#[ignore = "needs root and the packages: cargo xtask release-check"]
fn a_user_whom_only_the_host_knows_keeps_name_and_groups_under_sudo() {
    let root = installed();
    let getent =
        "#!/bin/sh\ncase $2 in passwd) echo ada:x:54321:54321::/:/bin/sh;; *) echo 'ada   777 778';; esac\n";
    let script = r#"cd "$1" && printf %s "$2" > getent && chmod +x getent && mount --bind getent /usr/bin/getent &&
        SUDO_UID=54321 SUDO_GID=54321 exec usr/bin/correlator run -- sh -c 'echo $USER; id -G'"#;
    let exit =
        Program::new("unshare").arg("--mount").wrapping(shell(script).arg(root.path()).arg(getent)).run();
    assert_eq!(exit.has_code(0).stdout, ["ada", "54321 777 778"]);
}
