//! Two kinds of Python that neither Debian nor conda-forge has, built from Debian's sources.
//!
//! Each is `python` in its directory, and has only the modules that the test program needs.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::apt;
use crate::stamp::install_once;

const MODULES: &str = "*static*
_random _randommodule.c
_sha512 sha512module.c
_socket socketmodule.c
_struct _struct.c
array arraymodule.c
binascii binascii.c
math mathmodule.c
select selectmodule.c
unicodedata unicodedata.c
";

/// As in the builds that uv installs, OpenSSL is inside the executable, which does not export its functions.
pub fn build_with_static_openssl(sh: &Shell, directory: &Path) -> Result<()> {
    let modules =
        format!("{MODULES}_ssl _ssl.c -l:libssl.a -l:libcrypto.a -Wl,--exclude-libs,libssl.a:libcrypto.a\n");
    install_once(sh, directory, &modules, || {
        apt::install(sh, &[("make", "make"), ("/usr/include/openssl/ssl.h", "libssl-dev")])?;
        build_python(sh, directory, "cc", &modules)
    })
}

/// Links that interpreter again, with the OpenSSL in `libraries` or the system's, and with no symbols.
pub fn link_stripped(sh: &Shell, directory: &Path, name: &str, libraries: Option<&Path>) -> Result<()> {
    let _inside = sh.push_dir(directory);
    let search = libraries.map(|path| format!("-L{}", path.display()));
    let inputs = ["Programs/python.o", "libpython3.11.a", "-l:libssl.a", "-l:libcrypto.a", "-lm", "-lz"];
    Ok(cmd!(sh, "cc -s -o {name} {search...} {inputs...}").run()?)
}

/// As on Alpine, musl's loader brings in `libssl.so.3` when `ssl` is imported.
pub fn build_on_musl(sh: &Shell, directory: &Path) -> Result<()> {
    let openssl = directory.join("openssl");
    let path = openssl.display();
    let modules = format!(
        "{MODULES}*shared*\n_ssl _ssl.c -I{path}/include -L{path} -Wl,-rpath,{path} -lssl -lcrypto\n"
    );
    install_once(sh, directory, &modules, || {
        apt::install(sh, &[("make", "make"), ("musl-gcc", "musl-tools")])?;
        build_openssl_on_musl(sh, &openssl)?;
        build_python(sh, directory, "musl-gcc", &modules)
    })
}

fn build_openssl_on_musl(sh: &Shell, directory: &Path) -> Result<()> {
    apt::unpack_source(sh, "openssl", directory)?;
    let _inside = sh.push_dir(directory);
    // These need the kernel's headers, or functions that musl lacks.
    let left_out = ["no-async", "no-engine", "no-secure-memory"];
    cmd!(sh, "./Configure CC=musl-gcc CFLAGS=-O1 no-tests {left_out...}").ignore_stdout().run()?;
    make(sh, &["build_generated"])?;
    make(sh, &["libssl.so"])
}

fn build_python(sh: &Shell, directory: &Path, compiler: &str, modules: &str) -> Result<()> {
    apt::unpack_source(sh, "python3.11", directory)?;
    let _inside = sh.push_dir(directory);
    sh.write_file("Modules/Setup.local", modules)?;
    // Left to guess, it stops when it finds musl behind a compiler that was made for glibc.
    let machine = cmd!(sh, "{compiler} -dumpmachine").read()?;
    // The libraries that pkg-config knows are all built for glibc.
    cmd!(sh, "./configure --quiet --build={machine} --with-pkg-config=no CC={compiler} OPT=-DNDEBUG")
        .run()?;
    make(sh, &["pybuilddir.txt", "oldsharedmods"])
}

fn make(sh: &Shell, targets: &[&str]) -> Result<()> {
    let jobs = std::thread::available_parallelism()?.to_string();
    Ok(cmd!(sh, "make --silent --jobs {jobs} {targets...}").run()?)
}
