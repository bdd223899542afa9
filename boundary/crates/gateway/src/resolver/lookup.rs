//! Finds the records of one type that a name has.

use std::net::IpAddr;

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};

use super::exchange;
use super::host_files::{ResolverSettings, addresses_in_hosts_file};
use crate::rules::HostName;

/// An answer holds at most this many records.
const MAX_RECORDS: usize = 64;

pub(crate) enum Lookup {
    /// The name exists, though it may have no record of the type.
    Found(Records),
    NoSuchName,
    Failed,
}

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) data: Vec<RData>,
    /// The names that CNAME records led through.
    pub(crate) aliases: Vec<HostName>,
    /// For how many seconds the answer may be kept.
    pub(crate) time_to_live: u32,
}

pub(crate) async fn look_up(
    settings: &ResolverSettings,
    name: &HostName,
    kind: RecordType,
) -> Lookup {
    let listed = addresses_in_hosts_file(name);
    if !listed.is_empty() {
        return Lookup::Found(Records::of_addresses(&listed, kind));
    }
    let Ok(absolute_name) = Name::from_ascii(format!("{name}.")) else {
        return Lookup::NoSuchName;
    };
    match exchange::ask(&settings.servers(), &Query::query(absolute_name, kind)).await {
        None => Lookup::Failed,
        Some(answer) if answer.metadata.response_code == ResponseCode::NXDomain => {
            Lookup::NoSuchName
        }
        Some(answer) => Lookup::Found(Records::in_answer(answer, kind)),
    }
}

impl Records {
    /// Makes records of those addresses that are of this type.
    pub(crate) fn of_addresses(addresses: &[IpAddr], kind: RecordType) -> Self {
        let all = addresses.iter().map(|&address| RData::from(address));
        Self {
            data: all
                .filter(|data| data.record_type() == kind)
                .take(MAX_RECORDS)
                .collect(),
            ..Self::default()
        }
    }

    fn in_answer(answer: Message, kind: RecordType) -> Self {
        let mut records = Self {
            time_to_live: answer
                .answers
                .iter()
                .map(|record| record.ttl)
                .min()
                .unwrap_or(0),
            ..Self::default()
        };
        for record in answer.answers {
            if let RData::CNAME(target) = &record.data {
                records.aliases.extend(target.to_ascii().parse());
            }
            if record.record_type() == kind && records.data.len() < MAX_RECORDS {
                records.data.push(record.data);
            }
        }
        records
    }
}
