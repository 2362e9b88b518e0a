//! Finds the frames in one flow, and joins and expands its header blocks.

use super::{
    header::{self, CONTINUATION, DATA, HEADERS, Header, RST_STREAM},
    table::{Fields, HeaderTable, MAX_BLOCK},
};
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::GapReason,
};

pub enum Frame<'a> {
    /// A head or trailers, and whether they end the stream.
    Fields(Fields, bool),
    Data(&'a [u8]),
    /// Part of the stream's data is missing.
    DataGap,
    End,
    Reset,
    /// Whole frames may be missing, of any stream.
    Adrift,
    Lost(GapReason, u64),
}

#[derive(Clone, Copy)]
enum State {
    Searching,
    Header,
    Payload { header: Header, taken: usize, padding: usize },
}

pub struct Frames {
    state: State,
    /// The last `filled` bytes are those that have come of the next header.
    window: [u8; header::SIZE],
    filled: usize,
    highest_stream: u32,
    /// The frame that began the block in progress.
    opening: Option<Header>,
    /// Absent once part of the block has been lost.
    block: Option<Buffer>,
    table: HeaderTable,
    budget: Budget,
}

impl Frames {
    /// It begins by searching, which also passes over the text of a client's preface.
    pub fn new(is_from_start: bool, budget: &Budget) -> Self {
        Self {
            state: State::Searching,
            window: [0; header::SIZE],
            filled: 0,
            highest_stream: 0,
            opening: None,
            block: None,
            table: HeaderTable::new(is_from_start, budget),
            budget: budget.clone(),
        }
    }

    /// `emit` is given the number of the stream too.
    pub fn push(&mut self, mut input: &[u8], emit: &mut impl FnMut(u32, Frame)) {
        while let Some((&byte, after)) = input.split_first() {
            if let State::Payload { header, taken, padding } = self.state {
                let (piece, rest) = input.split_at(input.len().min(header.length - taken));
                let padding = if taken == 0 && header.is_padded() { byte.into() } else { padding };
                self.payload(header, taken, padding, piece, emit);
                input = rest;
            } else {
                self.header_byte(byte, after, emit);
                input = after;
            }
        }
    }

    pub fn gap(&mut self, length: u64, emit: &mut impl FnMut(u32, Frame)) {
        match self.state {
            State::Payload { header, taken, padding }
                if length <= (header.length - taken) as u64 && !(taken == 0 && header.is_padded()) =>
            {
                match header.kind {
                    DATA => emit(header.stream, Frame::DataGap),
                    _ if header.holds_block() => self.block = None,
                    _ => {}
                }
                self.pass(header, taken + length as usize, padding, emit);
            }
            _ => self.lose_place(emit),
        }
    }

    fn header_byte(&mut self, byte: u8, after: &[u8], emit: &mut impl FnMut(u32, Frame)) {
        self.window.copy_within(1.., 0);
        self.window[header::SIZE - 1] = byte;
        self.filled = header::SIZE.min(self.filled + 1);
        if self.filled < header::SIZE {
            return;
        }
        let header = Header::parse(&self.window);
        if matches!(self.state, State::Searching) && !header.is_boundary(after, self.highest_stream) {
            return;
        }
        let continues = |opening: Header| (header.kind, header.stream) == (CONTINUATION, opening.stream);
        if !header.is_legal() || !self.opening.is_none_or(continues) {
            return self.fail(header, emit);
        }
        self.filled = 0;
        if header.holds_block() && header.kind != CONTINUATION {
            self.highest_stream = self.highest_stream.max(header.stream);
            (self.opening, self.block) = (Some(header), Some(Buffer::new(&self.budget)));
        }
        self.pass(header, 0, 0, emit);
    }

    fn payload(
        &mut self,
        header: Header,
        taken: usize,
        padding: usize,
        piece: &[u8],
        emit: &mut impl FnMut(u32, Frame),
    ) {
        if header.prefix() + padding > header.length {
            return self.fail(header, emit);
        }
        let within = |offset: usize| offset.saturating_sub(taken).min(piece.len());
        let content = &piece[within(header.prefix())..within(header.length - padding)];
        if header.kind == DATA && !content.is_empty() {
            emit(header.stream, Frame::Data(content));
        } else if let Some(block) = &mut self.block {
            let length = block.len() + content.len();
            let kept = if length > MAX_BLOCK { Err(GapReason::MessageTooLarge) } else { block.push(content) };
            if let Err(reason) = kept {
                emit(header.stream, Frame::Lost(reason, length as u64));
                self.block = None;
            }
        }
        self.pass(header, taken + piece.len(), padding, emit);
    }

    fn pass(&mut self, header: Header, taken: usize, padding: usize, emit: &mut impl FnMut(u32, Frame)) {
        if taken < header.length {
            return self.state = State::Payload { header, taken, padding };
        }
        self.state = State::Header;
        match header.kind {
            DATA if header.ends_stream() => emit(header.stream, Frame::End),
            RST_STREAM => emit(header.stream, Frame::Reset),
            _ if header.holds_block() && header.ends_block() => self.end_block(header.stream, emit),
            _ => {}
        }
    }

    /// A promise is expanded too, since it changes the table.
    fn end_block(&mut self, stream: u32, emit: &mut impl FnMut(u32, Frame)) {
        let fields = match self.block.take() {
            Some(block) => self.table.decode(&block).unwrap_or_else(|reason| {
                emit(stream, Frame::Lost(reason, block.len() as u64));
                Fields::UNKNOWN
            }),
            None => {
                self.table.forget();
                Fields::UNKNOWN
            }
        };
        if let Some(opening) = self.opening.take().filter(|opening| opening.kind == HEADERS) {
            emit(stream, Frame::Fields(fields, opening.ends_stream()));
        }
    }

    fn fail(&mut self, header: Header, emit: &mut impl FnMut(u32, Frame)) {
        emit(header.stream, Frame::Lost(GapReason::Malformed, header::SIZE as u64));
        self.lose_place(emit);
    }

    fn lose_place(&mut self, emit: &mut impl FnMut(u32, Frame)) {
        (self.state, self.filled, self.opening, self.block) = (State::Searching, 0, None, None);
        self.table.forget();
        emit(0, Frame::Adrift);
    }
}
