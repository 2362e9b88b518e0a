//! Reads the files of certificates and keys. They are read again as they are renewed, and only through here.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

/// A bundle of all public roots is a quarter of this.
const MAX_FILE: u64 = 1 << 20;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// Absent unless there is at least one, and all can be used.
pub fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let parses = |der: &CertificateDer| RootCertStore::empty().add(der.clone()).is_ok();
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok()?;
    (!found.is_empty() && found.iter().all(parses)).then_some(found)
}
