#![no_main]

use std::io::Cursor;

/// Those that the searches read. Chance would not find their names, so the input gives only their contents.
const SECTIONS: [&str; 8] =
    [".text", ".rodata", ".data.rel.ro", ".rela.dyn", ".gopclntab", ".go.buildinfo", ".symtab", ".strtab"];
const SECTION_SIZE: usize = 1024;
const HEADERS: usize = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for file in [input.to_vec(), executable(input)] {
        correlator_runtimes::language(&mut Cursor::new(&file));
        for library in correlator_runtimes::libraries(&mut Cursor::new(&file)) {
            assert!(library.name.chars().all(|it| it.is_ascii_graphic() || it == ' '));
            assert!(library.probes().iter().all(|probe| probe.offset >> 50 == 0));
        }
    }
});

/// The first byte says whether it is position-independent, and `~` parts the sections. Addresses are offsets.
fn executable(input: &[u8]) -> Vec<u8> {
    let (&kind, input) = input.split_first().unwrap_or((&0, &[]));
    let parts: Vec<_> = input.splitn(SECTIONS.len(), |&byte| byte == b'~').collect();
    let mut file = vec![0; HEADERS + SECTIONS.len() * SECTION_SIZE];
    let mut put = |at: usize, bytes: &[u8]| file[at..at + bytes.len()].copy_from_slice(bytes);
    let (segment, table, names, size) = (64, 128, 1024, HEADERS + SECTIONS.len() * SECTION_SIZE);
    put(0, b"\x7fELF\x02\x01\x01");
    put(16, &[2 + kind % 2, 0, 62, 0, 1]);
    put(32, &[segment, table].map(usize::to_le_bytes).concat());
    put(52, &[64, 0, 56, 0, 1, 0, 64, 0, SECTIONS.len() as u8 + 2, 0, 1]);
    put(segment, &[1 | 5 << 32, 0, 0, 0, size, size].map(usize::to_le_bytes).concat());
    put(table + 64, &[3 << 32, 0, 0, names, 1024].map(usize::to_le_bytes).concat());
    for (index, name) in SECTIONS.iter().enumerate() {
        let (start, part) = (HEADERS + index * SECTION_SIZE, parts.get(index).copied().unwrap_or_default());
        if part.is_empty() {
            continue;
        }
        let (kind, length) = (if *name == ".symtab" { 2 } else { 1 }, part.len().min(SECTION_SIZE));
        put(names + 16 + 16 * index, name.as_bytes());
        let header = [(16 + 16 * index) | kind << 32, 0, start, start, length, SECTIONS.len() + 1];
        put(table + 64 * (index + 2), &header.map(usize::to_le_bytes).concat());
        put(start, &part[..length]);
    }
    file
}
