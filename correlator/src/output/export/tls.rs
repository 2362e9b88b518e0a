//! The roots that an `https://` endpoint is checked against, and the certificate shown to it.

use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::signal::SignalKind;
use super::variables::{Setting, Variables};
use crate::output::pem;

#[derive(Clone)]
pub(super) struct Tls {
    roots: Vec<Certificate>,
    /// Roots that were set for this backend replace the system's. Those of another only join them.
    trusts_system: bool,
    identity: Option<Identity>,
    files: Files,
    /// What those held.
    contents: Vec<Vec<u8>>,
}

/// Those that could be used at the start.
#[derive(Clone)]
struct Files {
    roots: Option<Setting>,
    /// The certificate and its key.
    identity: Option<[Setting; 2]>,
}

impl Files {
    fn contents(&self) -> Vec<Vec<u8>> {
        let all = self.roots.iter().chain(self.identity.iter().flatten());
        all.map(|file| read(file).unwrap_or_default()).collect()
    }
}

impl Tls {
    /// Checks the files here, because the HTTP client's errors do not say which one is at fault.
    pub fn load(signal: SignalKind, variables: &Variables, is_agents_backend: bool) -> Self {
        let option = |name| variables.option(signal, name);
        let identity = match (option("CLIENT_CERTIFICATE"), option("CLIENT_KEY")) {
            (Some(certificate), Some(key)) => {
                identity(&certificate, &key).map(|it| Some((it, [certificate, key])))
            }
            (Some(certificate), None) => {
                Err(certificate.error("it has no key", "set OTEL_EXPORTER_OTLP_CLIENT_KEY too"))
            }
            (None, Some(key)) => {
                Err(key.error("it has no certificate", "set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too"))
            }
            (None, None) => Ok(None),
        };
        let (roots, roots_file) =
            option("CERTIFICATE").and_then(|file| Some((variables.usable(roots(&file))?, file))).unzip();
        let (identity, identity_files) = variables.usable(identity).flatten().unzip();
        let files = Files { roots: roots_file, identity: identity_files };
        Self {
            trusts_system: roots.is_none() || !is_agents_backend,
            roots: roots.unwrap_or_default(),
            identity,
            contents: files.contents(),
            files,
        }
    }

    /// Absent unless the files have changed, and can be used.
    pub fn renewed(&self) -> Option<Self> {
        let contents = Some(self.files.contents()).filter(|contents| *contents != self.contents)?;
        let roots = self.files.roots.as_ref().map(roots).transpose().ok()?.unwrap_or_default();
        let identity = self.files.identity.as_ref().map(|[certificate, key]| identity(certificate, key));
        Some(Self { roots, identity: identity.transpose().ok()?, contents, ..self.clone() })
    }
}

pub(super) fn configure(mut client: ClientBuilder, tls: Option<Tls>) -> ClientBuilder {
    // The only error is that a provider is installed already.
    let _ = provider().install_default();
    // Left to itself the client loads the system's roots even for plain HTTP, and fails without any.
    let Some(tls) = tls else { return client.tls_certs_only([]) };
    client =
        if tls.trusts_system { client.tls_certs_merge(tls.roots) } else { client.tls_certs_only(tls.roots) };
    if let Some(identity) = tls.identity {
        client = client.identity(identity);
    }
    client
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
pub(crate) fn provider() -> CryptoProvider {
    ring::default_provider()
}

fn roots(file: &Setting) -> anyhow::Result<Vec<Certificate>> {
    let convert = |der: CertificateDer| Certificate::from_der(&der).map_err(|_| no_certificates(file));
    certificates(file, &read(file)?)?.into_iter().map(convert).collect()
}

fn identity(certificate: &Setting, key: &Setting) -> anyhow::Result<Identity> {
    let (certificate_pem, key_pem) = (read(certificate)?, read(key)?);
    let chain = certificates(certificate, &certificate_pem)?;
    let unusable = || key.error("the file holds no usable private key", "name an unencrypted PEM key");
    let key_der = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|_| unusable())?;
    CertifiedKey::from_der(chain, key_der, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => key.error(
            format_args!("the key does not match {}", certificate.name),
            "name that certificate's key",
        ),
        rustls::Error::InvalidCertificate(_) => no_certificates(certificate),
        _ => unusable(),
    })?;
    Identity::from_pem(&[certificate_pem, key_pem].join(&b'\n')).map_err(|_| unusable())
}

fn certificates(file: &Setting, pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    pem::certificates(pem).ok_or_else(|| no_certificates(file))
}

fn no_certificates(file: &Setting) -> anyhow::Error {
    file.error("the file holds no usable certificate", "name a PEM file of X.509 version 3 certificates")
}

/// The error leaves the path out: it is a common mistake to put the key itself in the variable.
fn read(file: &Setting) -> anyhow::Result<Vec<u8>> {
    pem::read(file.value.as_ref()).map_err(|error| {
        file.error(format_args!("cannot read the file ({})", error.kind()), "give the path of a PEM file")
    })
}
