//! Reads the files of certificates and keys. They are read again as they are renewed, and only through here.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::custody::{Custody, Request};

/// A bundle of all public roots is a quarter of this.
const MAX_FILE: u64 = 1 << 20;

/// The files that were read at the start. The keeper is forked with this list, and opens no other.
static KNOWN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static CUSTODY: OnceLock<Custody> = OnceLock::new();

/// For a key that only root can read, once root has been given up.
pub fn fall_back_on(custody: Custody) {
    CUSTODY.get_or_init(|| custody);
}

pub fn open_known(number: usize) -> io::Result<File> {
    File::open(known().get(number).ok_or(io::ErrorKind::NotFound)?)
}

fn known() -> MutexGuard<'static, Vec<PathBuf>> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(path: &Path) -> io::Result<File> {
    let Some(custody) = CUSTODY.get() else {
        let mut known = known();
        if !known.iter().any(|known| known == path) {
            known.push(path.into());
        }
        return File::open(path);
    };
    let number = known().iter().position(|known| known == path);
    File::open(path)
        .or_else(|error| number.and_then(|it| custody.ask_for_file(Request::OpenPem(it)).ok()).ok_or(error))
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// Absent unless there is at least one, and all can be used.
pub fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let parses = |der: &CertificateDer| RootCertStore::empty().add(der.clone()).is_ok();
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok()?;
    (!found.is_empty() && found.iter().all(parses)).then_some(found)
}
