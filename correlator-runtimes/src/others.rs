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
    if let Some((name, _)) = LIBRARIES.iter().find(|(_, function)| elf.has_function(function)) {
        return Some(Library::new(*name, Err("correlator has no probes for it")));
    }
    elf.find_constant(b"ssl/ssl_lib.c\0").first()?;
    Some(Library::new("OpenSSL", Err("it is linked in, and stripped of its symbols")))
}
