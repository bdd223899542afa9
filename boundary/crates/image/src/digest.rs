//! The SHA-256 digests by which an archive names its parts.

use std::io::{self, Read};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use boundary_sys::error::Step;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::{Error, Result};

const BATCH_BYTES: usize = 1 << 19;
const MAX_WAITING_BATCHES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        Some(Self(bytes))
    }

    pub(crate) fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Fails unless this, the digest of `what`, is the expected one.
    pub(crate) fn check(self, expected: Self, what: &str) -> Result<()> {
        if self != expected {
            return Err(Error::damaged(format_args!(
                "{what} has the digest {self}, and should have {expected}"
            )));
        }
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "sha256:{}", self.hex())
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digest = text.strip_prefix("sha256:").and_then(Self::from_hex);
        digest.ok_or("a digest is not `sha256:` and 64 hexadecimal digits")
    }
}

/// Passes bytes on, and keeps their digest. That is a third of an import's work, so another thread
/// does it meanwhile.
pub(crate) struct HashingReader<R> {
    inner: R,
    /// These bytes have been read, but not yet sent to the thread.
    batch: Vec<u8>,
    batches: SyncSender<Vec<u8>>,
    thread: JoinHandle<Digest>,
}

impl<R> HashingReader<R> {
    pub(crate) fn new(inner: R) -> Result<Self> {
        let (batches, received) = sync_channel(MAX_WAITING_BATCHES);
        let thread = thread::Builder::new().spawn(move || {
            let mut hasher = Sha256::new();
            for batch in received {
                hasher.update(batch);
            }
            Digest(hasher.finalize().into())
        });
        Ok(Self {
            inner,
            batch: Vec::new(),
            batches,
            thread: thread.step("start a thread")?,
        })
    }

    fn send_batch(&mut self) {
        let batch = mem::replace(&mut self.batch, Vec::with_capacity(BATCH_BYTES));
        self.batches.send(batch).expect("the thread is running");
    }

    pub(crate) fn finish(mut self) -> Digest {
        self.send_batch();
        drop(self.batches);
        self.thread.join().expect("hashing cannot fail")
    }
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if self.batch.len() + count > BATCH_BYTES {
            self.send_batch();
        }
        self.batch.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
