//! The container image: an OCI layout in a tar file, which also has the `manifest.json` that Docker reads.
//!
//! It holds no time, owner or order of the machine that builds it, so the same files give the same bytes.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use crate::apt;

const TYPE: &str = "application/vnd.oci.image";
const USERS: &str = "root:x:0:0::/:/sbin/nologin\nnobody:x:65534:65534::/:/sbin/nologin\n";
const GROUPS: &str = "root:x:0:\nnogroup:x:65534:\n";

/// Takes what an image needs from `tree`, which has the files of the other packages.
pub fn build(sh: &Shell, tree: &Path, version: &str, output: &Path) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let (root, layout) = (scratch.path().join("root"), scratch.path().join("layout"));
    fill_root(sh, tree, &root)?;
    let layer = scratch.path().join("layer.tar");
    archive(sh, &root, &layer)?;
    let contents = digest(sh, &sh.read_binary_file(&layer)?)?;
    let compressed = cmd!(sh, "gzip --no-name --stdout {layer}").quiet().output()?.stdout;

    let store = |kind: &str, bytes: &[u8]| -> Result<(Value, String)> {
        let digest = digest(sh, bytes)?;
        let path = format!("blobs/{}", digest.replace(':', "/"));
        sh.write_file(layout.join(&path), bytes)?;
        Ok((json!({"mediaType": format!("{TYPE}.{kind}"), "digest": digest, "size": bytes.len()}), path))
    };
    let architecture = cmd!(sh, "dpkg --print-architecture").quiet().read()?;
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "created": "1970-01-01T00:00:00Z",
        "config": {"Entrypoint": ["/usr/bin/correlator"], "Env": ["PATH=/usr/bin"], "Labels": labels(sh, version)},
        "rootfs": {"type": "layers", "diff_ids": [contents]},
    });
    let (layer, layer_path) = store("layer.v1.tar+gzip", &compressed)?;
    let (config, config_path) = store("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2, "mediaType": format!("{TYPE}.manifest.v1+json"), "config": config, "layers": [layer],
    });
    let (mut manifest, _) = store("manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    manifest["annotations"] = json!({
        "org.opencontainers.image.ref.name": version,
        // A kubelet asks for `correlator:VERSION` by this full name.
        "io.containerd.image.name": format!("docker.io/library/correlator:{version}"),
    });
    let tags = [format!("correlator:{version}")];
    for (name, document) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        (
            "index.json",
            json!({"schemaVersion": 2, "mediaType": format!("{TYPE}.index.v1+json"), "manifests": [manifest]}),
        ),
        ("manifest.json", json!([{"Config": config_path, "RepoTags": tags, "Layers": [layer_path]}])),
    ] {
        sh.write_file(layout.join(name), document.to_string())?;
    }
    cmd!(sh, "chmod --recursive u=rwX,go=rX {layout}").quiet().run()?;
    archive(sh, &layout, output)
}

fn fill_root(sh: &Shell, tree: &Path, root: &Path) -> Result<()> {
    // This machine's own bundle may trust private authorities too.
    apt::unpack(sh, "ca-certificates")?;
    let authorities = apt::unpacked("ca-certificates");
    let files = sh.read_dir(authorities.join("usr/share/ca-certificates/mozilla"))?;
    let bundle = files.iter().map(|file| sh.read_file(file)).collect::<Result<Vec<_>, _>>()?;
    sh.write_file(root.join("etc/ssl/certs/ca-certificates.crt"), bundle.join("\n"))?;
    sh.write_file(root.join("etc/passwd"), USERS)?;
    sh.write_file(root.join("etc/group"), GROUPS)?;

    let copy = |from: &Path, path: &str| {
        let _there = sh.push_dir(from);
        cmd!(sh, "cp --parents {path} {root}").quiet().run()
    };
    for path in ["usr/bin/correlator", "usr/share/correlator/correlator-agent.jar"] {
        copy(tree, path)?;
    }
    for licence in ["APACHE", "MIT", "THIRD-PARTY"] {
        copy(tree, &format!("usr/share/doc/correlator/LICENSE-{licence}"))?;
    }
    copy(&authorities, "usr/share/doc/ca-certificates/copyright")?;
    cmd!(sh, "chmod --recursive u=rwX,go=rX {root}").quiet().run()?;
    Ok(cmd!(sh, "mkdir --mode=1777 {root}/tmp").quiet().run()?)
}

fn labels(sh: &Shell, version: &str) -> Value {
    let mut labels = json!({
        "org.opencontainers.image.title": "correlator",
        "org.opencontainers.image.description": "Finds stale trace context in the traffic of AI agents",
        "org.opencontainers.image.version": version,
        "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
    });
    // A source archive has none.
    if let Ok(revision) = cmd!(sh, "git rev-parse HEAD").quiet().ignore_stderr().read() {
        labels["org.opencontainers.image.revision"] = revision.into();
    }
    labels
}

fn archive(sh: &Shell, directory: &Path, output: &Path) -> Result<()> {
    let entries = sh.read_dir(directory)?;
    let names = entries.iter().filter_map(|entry| entry.file_name());
    let tar =
        cmd!(sh, "tar --create --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner");
    Ok(tar.arg("-f").arg(output).arg("-C").arg(directory).args(names).quiet().run()?)
}

fn digest(sh: &Shell, bytes: &[u8]) -> Result<String> {
    let line = cmd!(sh, "sha256sum").stdin(bytes).quiet().read()?;
    Ok(format!("sha256:{}", line.split(' ').next().context("`sha256sum` gave no digest")?))
}
