#![no_main]

use std::io::Cursor;

use correlator_engine::{
    recording::{Header, Parts},
    replay::Reader,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = Parts::new(Header::new("host", 1));
    let mut readers = Vec::new();
    for lines in input.split(|&byte| byte == b'~').take(8) {
        let beginning = parts.begin(lines.len() % 2 == 0);
        parts.note(lines);
        let part = Cursor::new([&beginning, lines, &parts.end()].concat());
        readers.push(Reader::open("part".into(), Box::new(part)).expect("each part has its header"));
    }
    readers.reverse();
    let mut joined = Reader::join_parts(readers);
    assert_eq!(joined.len(), 1);
    while let Ok(Some(_)) = joined[0].next_line() {}
    joined[0].damage();
});
