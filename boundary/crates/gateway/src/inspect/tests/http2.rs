//! Tests the reading of HTTP/2 without TLS.

use super::{assert_held_to_its_end, assert_passes, assert_refused};
use crate::inspect::Inspector;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

/// These are the first two requests of RFC 7541, appendix C.4. The second has its host from the first.
const FIRST: &[u8] = b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff";
const SECOND: &[u8] = b"\x82\x86\x84\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf";
const HOST: &str = "www.example.com";

fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
}

fn connection(frames: &[Vec<u8>]) -> Vec<u8> {
    [PREFACE, &frames.concat()].concat()
}

fn request(block: &[u8]) -> Vec<u8> {
    frame(HEADERS, END_HEADERS, block)
}

#[test]
fn the_host_of_each_request_is_found_and_data_is_not_read() {
    let data = frame(DATA, 0, &request(FIRST).repeat(4000));
    assert_passes(
        connection(&[request(FIRST), data, request(SECOND)]),
        &[HOST, HOST],
    );
}

#[test]
fn a_block_is_held_and_read_across_frames() {
    let padded_with_priority = [&[2, 0, 0, 0, 0, 0], &FIRST[..6], &[0, 0]].concat();
    let frames = [
        frame(HEADERS, 0x28, &padded_with_priority),
        frame(CONTINUATION, END_HEADERS, &FIRST[6..]),
    ];
    assert_held_to_its_end(PREFACE, &frames.concat());
    assert_passes(connection(&frames), &[HOST]);
}

#[test]
fn a_host_header_counts_beside_the_authority() {
    let block = [FIRST, b"\x00\x04host\x09b.example"].concat();
    assert_passes(connection(&[request(&block)]), &[HOST, "b.example"]);
}

#[test]
fn requests_are_still_read_after_an_upgrade() {
    let upgrade = b"GET / HTTP/1.1\r\nHost: a.example\r\nUpgrade: h2c\r\n\r\n";
    assert_passes(
        [upgrade, &connection(&[request(FIRST)])[..]].concat(),
        &["a.example", HOST],
    );
}

#[test]
fn a_block_that_cannot_be_read_is_refused() {
    assert_refused(connection(&[request(SECOND)]));
    assert_refused(connection(&[request(b"\x41\x0ba@b.example")]));
    assert_refused(connection(&[frame(CONTINUATION, END_HEADERS, FIRST)]));
    assert_refused(connection(&[frame(HEADERS, 0, FIRST), frame(DATA, 0, b"")]));
    assert_refused(connection(&[frame(
        HEADERS,
        END_HEADERS | 0x08,
        &[9, 0x82],
    )]));
}

#[test]
fn a_block_cannot_fill_the_memory() {
    let endless = frame(CONTINUATION, 0, b"").repeat(8000);
    assert_refused(connection(&[frame(HEADERS, 0, FIRST), endless]));
    assert_refused(connection(&[request(&[0x82; 70_000])]));
    assert_refused(connection(&[request(FIRST), request(&[0xbe; 1000])]));
    let table_of_two_mebibytes = b"\x3f\xff\xff\x7f\x82";
    assert_refused(connection(&[request(table_of_two_mebibytes)]));
}

#[test]
fn a_larger_table_is_taken_and_counts_as_memory() {
    let table_of_64_kibibytes = b"\x3f\xe1\xff\x03";
    let stream = connection(&[request(&[table_of_64_kibibytes, FIRST].concat())]);
    assert_passes(&stream, &[HOST]);
    let mut inspector = Inspector::default();
    inspector.feed(&stream).unwrap();
    assert!(inspector.buffer_bytes() >= 64 << 10);
}
