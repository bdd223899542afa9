//! Encodes tables, chains and rules for nftables. The numbers are those of `linux/nf_tables.h`.

use std::net::SocketAddr;

use crate::netlink::{attribute, encode_address, message, nested};

const TABLE: &str = "boundary";
const FIRST_REGISTER: i32 = libc::NFT_REG_1;
const SECOND_REGISTER: i32 = libc::NFT_REG_2;

/// One step of a rule. A test that fails ends the rule, and the next rule is tried.
#[derive(Clone)]
pub(super) enum Expression {
    /// Loads a fact about the packet, named by an `NFT_META_*` key.
    Meta(i32),
    /// Loads this many bytes at this offset of the IP header.
    IpHeader {
        offset: i32,
        length: usize,
    },
    /// Loads the flags of the TCP header, and clears all but these.
    TcpFlags(u8),
    /// Tests what was loaded.
    Equals(Vec<u8>),
    Differs(Vec<u8>),
    /// Hands the packet to the listener at this address. This is also a test that one exists.
    HandTo(SocketAddr),
    /// Copies the packet to the reader of this log group.
    Log(u16),
    Accept,
    Drop,
    /// Answers the packet with a TCP reset.
    Reset,
}

/// A chain that sees the packets at a hook, one of `NF_INET_*`, and accepts those that no rule ends.
pub(super) struct Chain {
    pub(super) name: &'static str,
    pub(super) hook: i32,
    pub(super) rules: Vec<Vec<Expression>>,
}

/// Encodes the transaction that creates a table, for both IP versions, with these chains.
pub(super) fn create_table(chains: &[Chain]) -> Vec<u8> {
    let mut batch = batch_marker(libc::NFNL_MSG_BATCH_BEGIN);
    batch.extend(create(libc::NFT_MSG_NEWTABLE, &[text(1, TABLE)]));
    for chain in chains {
        let hook_and_priority = nested(4, &[number(1, chain.hook), number(2, 0)]);
        let attributes = [text(1, TABLE), text(3, chain.name), hook_and_priority];
        batch.extend(create(libc::NFT_MSG_NEWCHAIN, &attributes));
        for rule in &chain.rules {
            let steps: Vec<_> = rule.iter().flat_map(Expression::encode).collect();
            let attributes = [text(1, TABLE), text(2, chain.name), nested(4, &steps)];
            batch.extend(create(libc::NFT_MSG_NEWRULE, &attributes));
        }
    }
    batch.extend(batch_marker(libc::NFNL_MSG_BATCH_END));
    batch
}

fn batch_marker(kind: i32) -> Vec<u8> {
    let [high, low] = (libc::NFNL_SUBSYS_NFTABLES as u16).to_be_bytes();
    message(kind as u16, 0, &[0, 0, high, low], &[])
}

fn create(kind: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16;
    let header = [libc::NFPROTO_INET as u8, 0, 0, 0];
    let flags = libc::NLM_F_CREATE | libc::NLM_F_APPEND;
    message(kind, flags, &header, attributes)
}

impl Expression {
    /// Returns the kernel's own expressions that make up this one.
    fn encode(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Meta(key) => vec![step("meta", &[number(1, FIRST_REGISTER), number(2, *key)])],
            Self::IpHeader { offset, length } => {
                vec![payload(libc::NFT_PAYLOAD_NETWORK_HEADER, *offset, *length)]
            }
            Self::TcpFlags(mask) => {
                const FLAGS_OFFSET: i32 = 13;
                let load = payload(libc::NFT_PAYLOAD_TRANSPORT_HEADER, FLAGS_OFFSET, 1);
                vec![load, keep_bits(*mask)]
            }
            Self::Equals(value) => vec![compare(libc::NFT_CMP_EQ, value)],
            Self::Differs(value) => vec![compare(libc::NFT_CMP_NEQ, value)],
            Self::HandTo(listener) => hand_to(*listener),
            Self::Log(group) => {
                let group = attribute(1, &group.to_be_bytes());
                // The default is to gather packets for up to a second.
                let packets_per_message = attribute(4, &1_u16.to_be_bytes());
                vec![step("log", &[group, packets_per_message])]
            }
            Self::Accept => vec![verdict(libc::NF_ACCEPT)],
            Self::Drop => vec![verdict(libc::NF_DROP)],
            Self::Reset => vec![step("reject", &[number(1, libc::NFT_REJECT_TCP_RST)])],
        }
    }
}

fn payload(header: i32, offset: i32, length: usize) -> Vec<u8> {
    let attributes = [
        number(1, FIRST_REGISTER),
        number(2, header),
        number(3, offset),
        number(4, length as i32),
    ];
    step("payload", &attributes)
}

fn keep_bits(mask: u8) -> Vec<u8> {
    let (source, result) = (number(1, FIRST_REGISTER), number(2, FIRST_REGISTER));
    let (length, and, xor) = (number(3, 1), data(4, &[mask]), data(5, &[0]));
    step("bitwise", &[source, result, length, and, xor])
}

fn compare(operator: i32, value: &[u8]) -> Vec<u8> {
    let source = number(1, FIRST_REGISTER);
    step("cmp", &[source, number(2, operator), data(3, value)])
}

fn hand_to(listener: SocketAddr) -> Vec<Vec<u8>> {
    let (family, address) = encode_address(listener.ip());
    let load = |register, value: &[u8]| step("immediate", &[number(1, register), data(2, value)]);
    let attributes = [
        number(1, family.into()),
        number(2, FIRST_REGISTER),
        number(3, SECOND_REGISTER),
    ];
    vec![
        load(FIRST_REGISTER, &address),
        load(SECOND_REGISTER, &listener.port().to_be_bytes()),
        step("tproxy", &attributes),
    ]
}

fn verdict(code: i32) -> Vec<u8> {
    let value = nested(2, &[nested(2, &[number(1, code)])]);
    step("immediate", &[number(1, libc::NFT_REG_VERDICT), value])
}

fn step(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[text(1, name), nested(2, attributes)])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, &[value.as_bytes(), b"\0"].concat())
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(1, value)])
}
