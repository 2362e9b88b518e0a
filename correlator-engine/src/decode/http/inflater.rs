//! Undoes a body's compression as its bytes come, a bounded piece at a time.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use flate2::{Decompress, FlushDecompress, write::MultiGzDecoder};
use std::io::Write;
use zstd::stream::raw::{self, Operation};

use crate::{
    decode::{
        buffer::{Budget, MAX_MESSAGE, MAX_RATIO, Reservation},
        framing::headers::header,
    },
    wire::GapReason,
};

/// Deflate expands about a thousand times at most, so this much input gives no more than 1 MiB.
const GZIP_STEP: usize = 1024;
/// The others can expand without bound, and are asked for this much at a time.
const OUTPUT_STEP: usize = 8 << 10;
/// The tables and buffers of one decoder, with deflate's window.
const DECODER_SIZE: usize = 80 << 10;
/// Brotli and zstd keep up to this much of their output. Their windows take memory only as they fill.
const WINDOW_BITS: u32 = 24;

enum Codec {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Decompress),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(raw::Decoder<'static>),
}

pub struct Inflater {
    codec: Codec,
    allowance: u64,
    /// How much more of its window may fill.
    window: usize,
    reservation: Reservation,
}

impl Inflater {
    /// Gives none for a body that is not compressed, and fails for one that we cannot undo.
    pub fn new(headers: &[httparse::Header], budget: &Budget) -> Result<Option<Box<Self>>, GapReason> {
        let lists =
            ["content-encoding", "transfer-encoding"].into_iter().filter_map(|name| header(headers, name));
        let mut codec = None;
        for coding in lists.flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii) {
            let is = |name: &str| coding.eq_ignore_ascii_case(name.as_bytes());
            codec = Some(match codec {
                _ if is("chunked") || is("identity") || coding.is_empty() => continue,
                None if is("gzip") || is("x-gzip") => Codec::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))),
                None if is("deflate") => Codec::Zlib(Decompress::new(true)),
                None if is("br") => {
                    let memory = StandardAlloc::default;
                    Codec::Brotli(BrotliState::new_strict(memory(), memory(), memory()).into())
                }
                None if is("zstd") => Codec::Zstd(zstd_decoder().map_err(|_| GapReason::BufferBudget)?),
                _ => return Err(GapReason::ContentEncoding),
            });
        }
        let Some(codec) = codec else { return Ok(None) };
        let window = if matches!(codec, Codec::Brotli(_) | Codec::Zstd(_)) { 1 << WINDOW_BITS } else { 0 };
        let (allowance, reservation) = (2 * MAX_MESSAGE as u64, budget.reserve(DECODER_SIZE)?);
        Ok(Some(Self { codec, allowance, window, reservation }.into()))
    }

    /// Gives `take` the output, for as long as that wants more.
    pub fn inflate(
        &mut self,
        mut input: &[u8],
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), GapReason> {
        loop {
            let (read, output) = self.codec.step(input).ok_or(GapReason::Malformed)?;
            let allowance = self.allowance + read as u64 * MAX_RATIO;
            self.allowance = allowance.checked_sub(output.len() as u64).ok_or(GapReason::MessageTooLarge)?;
            let filled = output.len().min(self.window);
            self.window -= filled;
            self.reservation.grow(filled)?;
            input = &input[read..];
            let is_drained =
                output.len() < OUTPUT_STEP && (input.is_empty() || (read == 0 && output.is_empty()));
            if !take(&output) || is_drained {
                return Ok(());
            }
        }
    }
}

impl Codec {
    /// How much it read, and what it gave.
    fn step(&mut self, input: &[u8]) -> Option<(usize, Vec<u8>)> {
        let mut output = Vec::new();
        if !matches!(self, Self::Gzip(_)) {
            output.resize(OUTPUT_STEP, 0);
        }
        let (read, written) = match self {
            Self::Gzip(decoder) => {
                let input = &input[..input.len().min(GZIP_STEP)];
                decoder.write_all(input).and_then(|()| decoder.flush()).ok()?;
                return Some((input.len(), std::mem::take(decoder.get_mut())));
            }
            Self::Zlib(decoder) => {
                let before = (decoder.total_in(), decoder.total_out());
                decoder.decompress(input, &mut output, FlushDecompress::None).ok()?;
                ((decoder.total_in() - before.0) as usize, (decoder.total_out() - before.1) as usize)
            }
            Self::Brotli(state) => {
                let (mut left, mut room, mut read, mut written) = (input.len(), OUTPUT_STEP, 0, 0);
                let result = BrotliDecompressStream(
                    &mut left,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    &mut output,
                    &mut 0,
                    state,
                );
                (!matches!(result, BrotliResult::ResultFailure)).then_some((read, written))?
            }
            Self::Zstd(decoder) => {
                let status = decoder.run_on_buffers(input, &mut output).ok()?;
                (status.bytes_read, status.bytes_written)
            }
        };
        output.truncate(written);
        Some((read, output))
    }
}

fn zstd_decoder() -> std::io::Result<raw::Decoder<'static>> {
    let mut decoder = raw::Decoder::new()?;
    decoder.set_parameter(raw::DParameter::WindowLogMax(WINDOW_BITS))?;
    Ok(decoder)
}
