//! Keeps the head and the tail of a stream, in memory that does not grow with it.

use std::collections::VecDeque;

pub struct Cap {
    head_room: usize,
    tail: VecDeque<u8>,
    tail_limit: usize,
    cut: u64,
}

impl Cap {
    pub fn new(limit: usize) -> Self {
        Self {
            head_room: limit - limit / 2,
            tail: VecDeque::new(),
            tail_limit: limit / 2,
            cut: 0,
        }
    }

    /// How many more bytes pass straight through.
    pub fn head_room(&self) -> usize {
        self.head_room
    }

    /// Returns the part that may be delivered now, and holds the rest back.
    pub fn admit<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_room));
        self.head_room -= head.len();
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.tail_limit);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.cut += excess as u64;
        head
    }

    /// At the end of the stream: appends what was held back, behind a mark if any was cut. Returns how much was.
    pub fn release(&mut self, pending: &mut VecDeque<u8>) -> u64 {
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn head_and_tail_do_not_depend_on_the_chunks(limit in 1..80_usize, chunks in vec(vec(any::<u8>(), 0..30), 0..8)) {
            let (mut cap, mut seen) = (Cap::new(limit), VecDeque::new());
            chunks.iter().for_each(|chunk| seen.extend(cap.admit(chunk)));
            let (cut, mut wanted) = (cap.release(&mut seen), chunks.concat());
            prop_assert_eq!(cut as usize, wanted.len().saturating_sub(limit));
            if cut > 0 {
                let head = limit.div_ceil(2);
                wanted.splice(head..head + cut as usize, format!("\n[boundary: {cut} bytes cut]\n").bytes());
            }
            prop_assert_eq!(Vec::from(seen), wanted);
        }
    }
}
