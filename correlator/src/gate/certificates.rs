//! The gate's certificate and its clients' authority, which are read again when their files change.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use crate::output::{export::crypto_provider, pem};

pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Without it, any client is served.
    pub client_authority: Option<PathBuf>,
}

/// What the files held. It has a key, so there is no `Debug`.
#[derive(PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    client_authority: Option<Vec<u8>>,
}

pub struct Certificates {
    files: TlsFiles,
    in_use: Contents,
    config: Arc<ServerConfig>,
}

impl Certificates {
    pub fn load(files: TlsFiles) -> Result<Self> {
        let in_use = files.read()?;
        Ok(Self { config: files.configure(&in_use)?, in_use, files })
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.config)
    }

    /// Returns whether the files have changed. After an error, what was in use still is.
    pub fn renew(&mut self) -> Result<bool> {
        let contents = self.files.read()?;
        let is_new = contents != self.in_use;
        if is_new {
            (self.config, self.in_use) = (self.files.configure(&contents)?, contents);
        }
        Ok(is_new)
    }
}

impl TlsFiles {
    fn read(&self) -> Result<Contents> {
        Ok(Contents {
            certificate: read("--tls-cert", &self.certificate)?,
            key: read("--tls-key", &self.key)?,
            client_authority: self
                .client_authority
                .as_ref()
                .map(|it| read("--tls-client-ca", it))
                .transpose()?,
        })
    }

    fn configure(&self, contents: &Contents) -> Result<Arc<ServerConfig>> {
        let provider = Arc::new(crypto_provider());
        let verifier = match self.client_authority.as_ref().zip(contents.client_authority.as_ref()) {
            Some((path, pem)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("--tls-client-ca", path, pem)?);
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider)).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let chain = certificates("--tls-cert", &self.certificate, &contents.certificate)?;
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let unusable =
            || anyhow!("--tls-key: {key} holds no usable private key; name an unencrypted PEM key");
        let private_key = PrivateKeyDer::from_pem_slice(&contents.key).map_err(|_| unusable())?;
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, private_key);
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                anyhow!("--tls-key: {key} does not match {certificate}; name that certificate's key")
            }
            _ => unusable(),
        })?;
        // gRPC clients insist on the first.
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}

/// The error leaves the path out, in case the key itself was given in its place.
fn read(option: &str, path: &Path) -> Result<Vec<u8>> {
    pem::read(path).map_err(|error| {
        anyhow!("{option}: cannot read the file ({}); give the path of a PEM file", error.kind())
    })
}

fn certificates(option: &str, path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    pem::certificates(pem).with_context(|| {
        let path = path.display();
        format!(
            "{option}: {path} holds no usable certificate; name a PEM file of X.509 version 3 certificates"
        )
    })
}
