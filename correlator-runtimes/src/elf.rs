//! An ELF file, read in pieces. It is never mapped, since one that shrinks under a mapping kills its reader.

use std::{
    cell::RefCell,
    io::{Read, Seek, SeekFrom},
};

use memchr::memmem::Finder;
use object::{
    NativeEndian, ReadCache,
    elf::{
        EM_X86_64, ET_DYN, FileHeader64, PF_X, PT_LOAD, R_X86_64_RELATIVE, Rela64, SHT_DYNSYM, SHT_SYMTAB,
        STT_FUNC, Sym64,
    },
    pod,
    read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym},
};

use crate::library::Probe;

/// The most that is read at once. Node's symbol names take about 10 MB.
const MAX_READ: u64 = 64 << 20;
/// The most of a section that is scanned. Bun has 130 MB of code.
const MAX_SCAN: u64 = 512 << 20;
/// Small enough to stay in the processor's cache between the read and the search.
const PIECE: u64 = 128 << 10;
const MAX_MATCHES: usize = 4096;
const MAX_SECTIONS: usize = 4096;
const MAX_NAME: usize = 512;

pub trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    offset: u64,
    is_symbol_table: bool,
    link: usize,
}

impl Section {
    /// What it has between two addresses.
    pub fn part(&self, start: u64, end: u64) -> Option<Self> {
        let (skipped, size) = (start.checked_sub(self.address)?, end.checked_sub(start)?);
        let part =
            || Self { name: String::new(), address: start, size, offset: self.offset + skipped, ..*self };
        (end <= self.address + self.size).then(part)
    }
}

struct Segment {
    address: u64,
    offset: u64,
    size: u64,
    is_code: bool,
}

pub struct Elf<'a> {
    input: RefCell<&'a mut dyn Input>,
    pub sections: Vec<Section>,
    segments: Vec<Segment>,
    pub is_x86_64: bool,
    pub is_position_independent: bool,
}

impl<'a> Elf<'a> {
    pub fn parse(input: &'a mut dyn Input) -> Option<Self> {
        let (data, endian) = (&ReadCache::new(&mut *input), NativeEndian);
        let header = *FileHeader64::<NativeEndian>::parse(data).ok()?;
        if header.shnum(endian, data).ok()? > MAX_SECTIONS || header.phnum(endian, data).ok()? > MAX_SECTIONS
        {
            return None;
        }
        let table = header.sections(endian, data).ok()?;
        let sections = table.iter().map(|it| Section {
            name: String::from_utf8_lossy(table.section_name(endian, it).unwrap_or_default()).into(),
            address: it.sh_addr(endian),
            size: it.sh_size(endian),
            offset: it.sh_offset(endian),
            is_symbol_table: [SHT_DYNSYM, SHT_SYMTAB].contains(&it.sh_type(endian)),
            link: it.sh_link(endian) as usize,
        });
        let loaded =
            header.program_headers(endian, data).ok()?.iter().filter(|it| it.p_type(endian) == PT_LOAD);
        let segments = loaded.map(|it| Segment {
            address: it.p_vaddr(endian),
            offset: it.p_offset(endian),
            size: it.p_filesz(endian),
            is_code: it.p_flags(endian) & PF_X == PF_X,
        });
        // Beyond this, adding a length to an address could overflow.
        let is_sane = |words: [u64; 3]| words.iter().all(|word| word >> 48 == 0);
        let sections: Vec<_> = sections.collect();
        let segments: Vec<_> = segments.filter(|it| is_sane([it.address, it.offset, it.size])).collect();
        sections.iter().all(|it| is_sane([it.address, it.offset, it.size])).then(|| Self {
            input: RefCell::new(input),
            sections,
            segments,
            is_x86_64: header.e_machine(endian) == EM_X86_64,
            is_position_independent: header.e_type(endian) == ET_DYN,
        })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn was_compiled_by(&self, compiler: &str) -> bool {
        self.section(".comment").is_some_and(|notes| !self.find(notes, compiler.as_bytes()).is_empty())
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.segment(address).is_some_and(|segment| segment.is_code)
    }

    pub fn probe(&self, address: u64, cookie: u64) -> Option<Probe> {
        let segment = self.segment(address).filter(|segment| segment.is_code)?;
        Some(Probe { offset: segment.offset + (address - segment.address), cookie })
    }

    /// So many bytes from an address on, or fewer where its segment ends.
    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let segment = self.segment(address)?;
        let within = address - segment.address;
        self.read(segment.offset + within, length.min(segment.size - within))
    }

    /// `N` numbers of `WIDTH` bytes each.
    pub fn numbers<const N: usize, const WIDTH: usize>(&self, address: u64) -> Option<[u64; N]> {
        let bytes = self.bytes(address, (N * WIDTH) as u64)?;
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
        bytes.chunks_exact(WIDTH).map(number).collect::<Vec<_>>().try_into().ok()
    }

    /// The words from an address on, with the pointers among them as the loader would set them at base zero.
    pub fn relocated(&self, address: u64, length: u64) -> Option<Vec<u64>> {
        let bytes = self.bytes(address, length)?;
        let mut words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let Some(table) = self.section(".rela.dyn").or(self.section(".rela")) else { return Some(words) };
        let table = self.read(table.offset, table.size)?;
        for relocation in pod::slice_from_all_bytes::<Rela64<NativeEndian>>(&table).ok()? {
            let index = relocation.r_offset.get(NativeEndian).wrapping_sub(address) / 8;
            if let Some(word) = words.get_mut(index as usize)
                && relocation.r_type(NativeEndian, false) == R_X86_64_RELATIVE
            {
                *word = relocation.r_addend.get(NativeEndian) as u64;
            }
        }
        Some(words)
    }

    /// The addresses at which a section has these bytes.
    pub fn find(&self, section: &Section, needle: &[u8]) -> Vec<u64> {
        let finder = Finder::new(needle);
        self.scan(section, needle.len(), |_, piece| finder.find_iter(piece).collect())
    }

    pub fn find_constant(&self, needle: &[u8]) -> Vec<u64> {
        self.section(".rodata").map(|section| self.find(section, needle)).unwrap_or_default()
    }

    /// The addresses of the matches of `length` bytes that `search` finds, given each piece and its address.
    pub fn scan(
        &self,
        section: &Section,
        length: usize,
        search: impl Fn(u64, &[u8]) -> Vec<usize>,
    ) -> Vec<u64> {
        let (mut found, size) = (Vec::new(), section.size.min(MAX_SCAN));
        let mut buffer = vec![0; PIECE as usize + length - 1];
        for start in (0..size).step_by(PIECE as usize) {
            let wanted = buffer.len().min((size - start) as usize);
            let (piece, address) = (&mut buffer[..wanted], section.address + start);
            if found.len() >= MAX_MATCHES || self.fill(section.offset + start, piece).is_none() {
                break;
            }
            found.extend(search(address, piece).into_iter().take(MAX_MATCHES).map(|at| address + at as u64));
        }
        found
    }

    /// The functions whose names contain this text, with their addresses. A static copy of a library that is not
    /// exported is only in the second symbol table.
    pub fn functions(&self, text: &str) -> Vec<(String, u64)> {
        let tables = self.sections.iter().filter(|section| section.is_symbol_table).take(2);
        tables
            .filter_map(|table| self.functions_in(table, text))
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.functions(name).iter().any(|(found, _)| found == name)
    }

    fn functions_in(&self, table: &Section, text: &str) -> Option<Vec<(String, u64)>> {
        let names = self.sections.get(table.link)?;
        let places: Vec<_> = self.find(names, text.as_bytes()).iter().map(|at| at - names.address).collect();
        places.first()?;
        let symbols = self.read(table.offset, table.size)?;
        let named = |symbol: &Sym64<NativeEndian>| {
            let start = u64::from(symbol.st_name(NativeEndian));
            let next = places.get(places.partition_point(|&place| place < start))?;
            if next - start >= MAX_NAME as u64
                || symbol.st_type() != STT_FUNC
                || symbol.is_undefined(NativeEndian)
            {
                return None;
            }
            let bytes = self.read(names.offset + start, (names.size - start).min(MAX_NAME as u64))?;
            let name = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?);
            name.contains(text).then(|| (name.into(), symbol.st_value(NativeEndian)))
        };
        Some(pod::slice_from_all_bytes(&symbols).ok()?.iter().filter_map(named).take(MAX_MATCHES).collect())
    }

    fn segment(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|it| (it.address..it.address + it.size).contains(&address))
    }

    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = (length <= MAX_READ).then(|| vec![0; length as usize])?;
        self.fill(offset, &mut bytes).map(|()| bytes)
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let mut input = self.input.borrow_mut();
        input.seek(SeekFrom::Start(offset)).and_then(|_| input.read_exact(buffer)).ok()
    }
}
