//! Keeps the head and the tail of a stream, in memory that does not grow with it.

use std::collections::VecDeque;

pub(super) struct Cap {
    /// This many more bytes pass straight through.
    head_room: usize,
    tail: VecDeque<u8>,
    tail_limit: usize,
    cut: u64,
}

impl Cap {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            head_room: limit - limit / 2,
            tail: VecDeque::new(),
            tail_limit: limit / 2,
            cut: 0,
        }
    }

    /// Returns whether all further bytes are held back or cut.
    pub(super) fn is_head_full(&self) -> bool {
        self.head_room == 0
    }

    /// Returns the part that may be delivered now, and holds the rest back.
    pub(super) fn admit<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_room));
        self.head_room -= head.len();
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.tail_limit);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.cut += excess as u64;
        head
    }

    /// Appends the tail to `pending` at the end of the stream, behind a mark if any bytes were cut.
    /// Returns how many were.
    pub(super) fn release(&mut self, pending: &mut VecDeque<u8>) -> u64 {
        if self.cut > 0 {
            pending.extend(format!("\n[boundary: {} bytes cut]\n", self.cut).bytes());
        }
        pending.append(&mut std::mem::take(&mut self.tail));
        std::mem::take(&mut self.cut)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn head_and_tail_do_not_depend_on_the_chunks(
            limit in 1..80_usize,
            chunks in vec(vec(any::<u8>(), 0..30), 0..8),
        ) {
            let mut cap = Cap::new(limit);
            let mut delivered = VecDeque::new();
            for chunk in &chunks {
                delivered.extend(cap.admit(chunk));
            }
            let cut = cap.release(&mut delivered) as usize;

            let mut expected = chunks.concat();
            prop_assert_eq!(cut, expected.len().saturating_sub(limit));
            if cut > 0 {
                let head = limit.div_ceil(2);
                let mark = format!("\n[boundary: {cut} bytes cut]\n");
                expected.splice(head..head + cut, mark.bytes());
            }
            prop_assert_eq!(Vec::from(delivered), expected);
        }
    }
}
