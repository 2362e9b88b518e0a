//! TLS libraries that are not read. Knowing them gives a process's unread connections a reason.

use crate::{elf::Elf, library::Library};

/// Each with a function that only it has.
const LIBRARIES: [(&str, &str); 5] = [
    ("GnuTLS", "gnutls_record_send"),
    ("NSS", "SSL_ImportFD"),
    ("wolfSSL", "wolfSSL_write"),
    ("Mbed TLS", "mbedtls_ssl_write"),
    ("s2n-tls", "s2n_send"),
];

pub fn search(elf: &Elf) -> Option<Library> {
    let (name, _) = LIBRARIES.iter().find(|(_, function)| elf.has_function(function))?;
    Some(Library::new(*name, Err("correlator has no probes for it")))
}
