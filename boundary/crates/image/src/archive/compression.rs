//! Undoes the compression that a stream's first bytes name. Media types are often wrong about it.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// An xz stream may ask for this much memory, which is what the decoder of zstd allows too.
const MAX_XZ_KIBIBYTES: u32 = 128 << 10;
const MAGIC_BYTES: u64 = 10;

enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

fn compression_of(start: &[u8]) -> Option<Compression> {
    match start {
        [0x1f, 0x8b, 0x08, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Compression::Zstd)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Compression::Xz),
        [b'B', b'Z', b'h', _, rest @ ..] if rest.starts_with(b"1AY&SY") => Some(Compression::Bzip2),
        _ => None,
    }
}

pub(crate) fn is_compressed(stream: impl Read) -> io::Result<bool> {
    Ok(compression_of(&read_start(stream)?).is_some())
}

fn read_start(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(MAGIC_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

/// Returns the plain bytes of a stream, which need not be compressed at all.
pub(crate) fn decompress<'a>(mut stream: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let start = read_start(&mut stream)?;
    let compression = compression_of(&start);
    let stream = io::Cursor::new(start).chain(stream);
    Ok(match compression {
        None => Box::new(stream),
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        Some(Compression::Xz) => Box::new(lzma_rust2::XzReader::new_mem_limit(
            stream,
            true,
            MAX_XZ_KIBIBYTES,
        )),
        Some(Compression::Zstd) => Box::new(ZstdFrames {
            stream,
            decoder: FrameDecoder::new(),
        }),
    })
}

/// The library's own reader ends with the first frame, and a chunked layer has thousands.
struct ZstdFrames<R> {
    stream: R,
    decoder: FrameDecoder,
}

impl<R: BufRead> ZstdFrames<R> {
    fn start_frame(&mut self) -> io::Result<()> {
        let found = self.decoder.get_checksum_from_data();
        if found.is_some() && found != self.decoder.get_calculated_checksum() {
            return Err(io::Error::other("a zstd frame has the wrong checksum"));
        }
        if self.stream.fill_buf()?.is_empty() {
            return Ok(());
        }
        match self.decoder.reset(&mut self.stream) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                io::copy(&mut (&mut self.stream).take(length.into()), &mut io::sink())?;
                Ok(())
            }
            result => result.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if self.decoder.is_finished() {
                let is_at_end = self.stream.fill_buf()?.is_empty();
                self.start_frame()?;
                if is_at_end {
                    return Ok(0);
                }
            } else {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                let decoded = self.decoder.decode_blocks(&mut self.stream, one_block);
                decoded.map_err(io::Error::other)?;
            }
        }
        self.decoder.read(buffer)
    }
}
