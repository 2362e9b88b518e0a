//! An authority, a certificate for 127.0.0.1 and one for a client, made afresh for each test.

use std::path::Path;

use tempfile::TempDir;

use crate::{Program, shell};

/// A directory with `authority.pem`, `server.pem`, `server.key`, `client.pem` and `client.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn make() -> Self {
        let script = r#"
            cd "$1"
            new="openssl req -config /dev/null -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            $new -subj /CN=authority -keyout authority.key -out authority.pem \
                -addext keyUsage=keyCertSign -addext basicConstraints=critical,CA:TRUE &&
            $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE &&
            $new -subj /CN=client -keyout client.key -out client.pem -CA authority.pem -CAkey authority.key \
                -addext extendedKeyUsage=clientAuth -addext basicConstraints=CA:FALSE"#;
        let directory = TempDir::new().unwrap();
        shell(script).arg(directory.path()).run().has_code(0);
        Self(directory)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The same gate, which serves only the authority's clients.
    pub fn guarding(&self, gate: Program) -> Program {
        [("--tls-cert", "server.pem"), ("--tls-key", "server.key"), ("--tls-client-ca", "authority.pem")]
            .into_iter()
            .fold(gate, |gate, (option, file)| gate.arg(option).arg(self.path().join(file)))
    }

    /// The same program, whose OTLP exporter trusts the authority and is its client.
    pub fn for_exporter(&self, program: Program) -> Program {
        // Python's exporter would prefer the developer's bundle.
        let program = program.env("REQUESTS_CA_BUNDLE", self.path().join("authority.pem"));
        [("CERTIFICATE", "authority.pem"), ("CLIENT_CERTIFICATE", "client.pem"), ("CLIENT_KEY", "client.key")]
            .into_iter()
            .fold(program, |program, (name, file)| {
                program.env(&format!("OTEL_EXPORTER_OTLP_{name}"), self.path().join(file))
            })
    }

    /// The same program, which trusts the authority and can find the keys.
    pub fn given_to(&self, program: Program) -> Program {
        let authority = self.path().join("authority.pem");
        let trusting = program.env("SSL_CERT_FILE", &authority).env("NODE_EXTRA_CA_CERTS", &authority);
        trusting.env("TEST_CERTIFICATES", self.path())
    }
}
