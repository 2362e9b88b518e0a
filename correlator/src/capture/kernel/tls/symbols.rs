//! Where a file has OpenSSL's entry points, if it has them.

use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
};

use correlator_ebpf::function::{EX, FREE, READS, WRITES};
use object::{
    NativeEndian, ReadCache,
    elf::{FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB},
    read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym},
};

use correlator_engine::table::{Limit, Table};

const FUNCTIONS: [(&[u8], u64); 5] = [
    (b"SSL_read_ex\0", READS | EX),
    (b"SSL_write_ex\0", WRITES | EX),
    (b"SSL_read\0", READS),
    (b"SSL_write\0", WRITES),
    (b"SSL_free\0", FREE),
];
/// Files are chosen by observed processes. Node's largest table has about 10 MB.
const MAX_TABLE: u64 = 64 << 20;
/// An eviction costs only a second reading.
const MAX_FILES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Function {
    /// In the file.
    pub offset: u64,
    pub cookie: u64,
}

/// An inode, and its time of change, since numbers are reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64, i64, i64);

impl From<&Metadata> for FileId {
    fn from(file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
    }
}

pub struct Symbols(Table<FileId, Vec<Function>>);

impl Symbols {
    pub fn new() -> Self {
        Self(Table::new(Limit::cache(MAX_FILES)))
    }

    pub fn of(&mut self, id: FileId, file: &File) -> &[Function] {
        self.0.touch_or_insert_with(id, || functions(file).unwrap_or_default())
    }
}

/// The file is read and not mapped, since one that shrinks under a mapping kills its reader.
fn functions(file: &File) -> Option<Vec<Function>> {
    let (data, endian) = (&ReadCache::new(file), NativeEndian);
    let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
    let (sections, segments) =
        (header.sections(endian, data).ok()?, header.program_headers(endian, data).ok()?);
    let in_file = |address: u64| {
        segments.iter().filter(|segment| segment.p_type(endian) == PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(endian))?;
            if within < segment.p_filesz(endian) {
                segment.p_offset(endian).checked_add(within)
            } else {
                None
            }
        })
    };
    // A static copy that is not exported is only in the second table.
    [SHT_DYNSYM, SHT_SYMTAB].into_iter().find_map(|kind| {
        let table = sections.iter().find(|section| section.sh_type(endian) == kind)?;
        let names = sections.section(table.link(endian)).ok()?;
        if table.sh_size(endian).max(names.sh_size(endian)) > MAX_TABLE {
            return None;
        }
        let names = names.data(endian, data).ok()?;
        memchr::memmem::find(names, b"SSL_free\0")?;
        let symbols: &[object::elf::Sym64<NativeEndian>] = table.data_as_array(endian, data).ok()?;
        let mut found = [None; FUNCTIONS.len()];
        for symbol in symbols {
            if let Some(name @ [b'S', b'S', b'L', ..]) = names.get(symbol.st_name(endian) as usize..)
                && let Some(index) = FUNCTIONS.iter().position(|(wanted, _)| name.starts_with(wanted))
                && symbol.st_type() == object::elf::STT_FUNC
                && !symbol.is_undefined(endian)
            {
                let cookie = FUNCTIONS[index].1;
                found[index] = in_file(symbol.st_value(endian)).map(|offset| Function { offset, cookie });
            }
        }
        let found: Vec<_> = found.into_iter().flatten().collect();
        let abilities = found.iter().fold(EX, |all, function| all | function.cookie);
        (abilities == READS | WRITES | EX | FREE).then_some(found)
    })
}
