//! Tests the reading of a ClientHello.

use proptest::prelude::*;

use super::{assert_held_to_its_end, assert_passes, assert_refused};
use crate::testing::seeded;

fn with_length(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

/// The server names come after an extension of `padding` bytes.
fn hello(names: &[&str], padding: usize) -> Vec<u8> {
    let mut extensions = [vec![0, 21], with_length(2, &vec![0; padding])].concat();
    for name in names {
        let entry = [vec![0], with_length(2, name.as_bytes())].concat();
        extensions.extend([vec![0, 0], with_length(2, &with_length(2, &entry))].concat());
    }
    let session_ciphers_and_compression = [0, 0, 2, 0x13, 1, 1, 0];
    let body = [
        &[3; 34][..],
        &session_ciphers_and_compression,
        &with_length(2, &extensions),
    ]
    .concat();
    [vec![1], with_length(3, &body)].concat()
}

fn records(message: &[u8], size: usize) -> Vec<u8> {
    let record = |part| [vec![22, 3, 1], with_length(2, part)].concat();
    message.chunks(size).flat_map(record).collect()
}

#[test]
fn every_server_name_is_found() {
    for names in [&[][..], &["Example.ORG."], &["a.example", "b.example"]] {
        assert_passes(records(&hello(names, 0), 512), names);
    }
}

#[test]
fn a_greeting_that_cannot_be_read_is_refused() {
    let good = hello(&["example.org"], 0);
    let alert = [21, 3, 1, 0, 2, 1, 0];
    assert_refused([&alert[..], &records(&good, 512)].concat());
    assert_refused(
        [
            &records(&good[..9], 512)[..],
            &alert,
            &records(&good[9..], 512),
        ]
        .concat(),
    );
    assert_refused(records(&[&[2], &good[1..]].concat(), 512));
    let cut_short = [vec![1], with_length(3, &good[4..good.len() - 1])].concat();
    assert_refused(records(&cut_short, 512));
    for name in ["", "a.example\0b.example", "a.example..", "bücher.example"] {
        assert_refused(records(&hello(&[name], 0), 512));
    }
}

#[test]
fn a_greeting_cannot_fill_the_memory() {
    assert_refused(records(&[1, 0xff, 0xff, 0xff], 512));
    assert_refused([22, 3, 1, 0, 0].repeat(14_000));
    assert_refused(records(&hello(&["example.org"], 12_000), 1));
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_greeting_is_held_and_read_across_records(padding in 0..2000_usize, size in 1..300_usize) {
        let greeting = records(&hello(&["example.org"], padding), size);
        assert_held_to_its_end(b"", &greeting);
        assert_passes([&greeting[..], b"\x17\x03\x03 encrypted"].concat(), &["example.org"]);
    }
}
