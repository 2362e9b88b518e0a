//! An authority and a certificate for 127.0.0.1, made afresh for each test.

use std::path::Path;

use tempfile::TempDir;

use crate::{Program, shell};

/// A directory with `authority.pem`, `server.pem` and `server.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn make() -> Self {
        let script = r#"
            cd "$1"
            new="openssl req -config /dev/null -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            $new -subj /CN=authority -keyout authority.key -out authority.pem \
                -addext keyUsage=keyCertSign -addext basicConstraints=critical,CA:TRUE &&
            $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"#;
        let directory = TempDir::new().unwrap();
        shell(script).arg(directory.path()).run().has_code(0);
        Self(directory)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The same program, which trusts the authority and can find the keys.
    pub fn given_to(&self, program: Program) -> Program {
        let authority = self.path().join("authority.pem");
        let trusting = program.env("SSL_CERT_FILE", &authority).env("NODE_EXTRA_CA_CERTS", &authority);
        trusting.env("TEST_CERTIFICATES", self.path())
    }
}
