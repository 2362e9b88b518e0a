//! The bytes that begin a frame (RFC 6455, section 5.2).

pub const MAX_SIZE: usize = 14;

pub const CONTINUATION: u8 = 0;
pub const TEXT: u8 = 1;
pub const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PONG: u8 = 10;

const FINAL: u8 = 0x80;
const COMPRESSED: u8 = 0x40;
const RESERVED: u8 = 0x30;
const MASKED: u8 = 0x80;
const MAX_CONTROL: u64 = 125;
/// No peer accepts a longer frame, so such a length shows that this is no header.
const MAX_LENGTH: u64 = 1 << 32;

#[derive(Clone, Copy)]
pub struct Header {
    flags: u8,
    mask: Option<[u8; 4]>,
    /// Of the payload.
    pub length: u64,
}

impl Header {
    /// Gives the bytes that follow it too, or `None` if not all of it is there.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[flags, second], mut rest) = bytes.split_first_chunk()?;
        let length = match second & !MASKED {
            126 => u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?).into(),
            127 => u64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?),
            short => short.into(),
        };
        let mask = if second & MASKED != 0 { rest.split_off(..4)?.try_into().ok() } else { None };
        Some((Self { flags, mask, length }, rest))
    }

    pub fn opcode(self) -> u8 {
        self.flags & 0x0f
    }

    pub fn is_final(self) -> bool {
        self.flags & FINAL != 0
    }

    pub fn is_compressed(self) -> bool {
        self.flags & COMPRESSED != 0
    }

    pub fn is_control(self) -> bool {
        self.opcode() >= CLOSE
    }

    pub fn begins_message(self) -> bool {
        matches!(self.opcode(), TEXT | BINARY)
    }

    /// Only a client masks its frames.
    pub fn is_masked(self) -> bool {
        self.mask.is_some()
    }

    /// Whether a receiver with no other extension than compression would accept it.
    pub fn is_legal(self) -> bool {
        let fits_opcode = match self.opcode() {
            TEXT | BINARY => true,
            CONTINUATION => !self.is_compressed(),
            CLOSE..=PONG => self.is_final() && !self.is_compressed() && self.length <= MAX_CONTROL,
            _ => false,
        };
        fits_opcode && self.flags & RESERVED == 0 && self.length < MAX_LENGTH
    }

    /// Undoes the mask of a piece that begins at `offset` in the payload.
    pub fn unmask(self, offset: u64, piece: &mut [u8]) {
        let Some(mut mask) = self.mask else { return };
        mask.rotate_left((offset % 4) as usize);
        let (words, rest) = piece.as_chunks_mut::<4>();
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
        }
        rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
    }
}
