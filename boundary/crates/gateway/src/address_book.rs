//! Remembers under which names the sandbox was given each address.
//!
//! A connection shows only an address, and this is how it gets its name back. Entries do not expire
//! with their DNS records, because programs keep addresses for longer than that.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use crate::rules::HostName;

/// The book holds at least this many of the latest answers, and at most twice as many.
const GENERATION_SIZE: usize = 8192;
const MAX_NAMES_PER_ADDRESS: usize = 8;

/// Stand-ins come from 198.18.0.0/15, which is set aside for benchmarks and routed nowhere.
const FIRST_STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const STAND_INS: u32 = (1 << 17) - 2;

/// What an address that the sandbox was given stands for.
#[derive(Clone)]
pub(crate) struct Entry {
    /// The latest comes first.
    pub(crate) names: Vec<HostName>,
    /// This is `None` if only the host's proxy can look up the name.
    pub(crate) real_address: Option<IpAddr>,
}

#[derive(Default)]
pub(crate) struct AddressBook {
    current: Generation,
    previous: Generation,
    stand_ins_given: u32,
}

#[derive(Default)]
struct Generation {
    entries: HashMap<IpAddr, Entry>,
    stand_ins: HashMap<(HostName, Option<IpAddr>), IpAddr>,
    /// The names that the host's search domains have completed.
    full_names: HashMap<HostName, HostName>,
}

impl AddressBook {
    pub(crate) fn get(&self, address: IpAddr) -> Option<&Entry> {
        let current = self.current.entries.get(&address);
        current.or_else(|| self.previous.entries.get(&address))
    }

    /// Notes that the sandbox is given this real address for the name.
    pub(crate) fn add(&mut self, name: &HostName, address: IpAddr) {
        self.insert(address, name, Some(address));
    }

    /// Returns a made-up address that stands for this name alone.
    pub(crate) fn add_stand_in(&mut self, name: &HostName, real_address: Option<IpAddr>) -> IpAddr {
        let key = (name.clone(), real_address);
        let current = self.current.stand_ins.get(&key);
        let stand_in = match current.or_else(|| self.previous.stand_ins.get(&key)) {
            Some(&known) => known,
            None => self.next_stand_in(),
        };
        self.insert(stand_in, name, real_address);
        self.current.stand_ins.insert(key, stand_in);
        stand_in
    }

    /// By the time the addresses are used up, the first ones have long left the book.
    fn next_stand_in(&mut self) -> IpAddr {
        let stand_in = Ipv4Addr::from(FIRST_STAND_IN.to_bits() + self.stand_ins_given);
        self.stand_ins_given = (self.stand_ins_given + 1) % STAND_INS;
        stand_in.into()
    }

    pub(crate) fn add_short_name(&mut self, short: &HostName, full: &HostName) {
        self.make_room();
        self.current.full_names.insert(short.clone(), full.clone());
    }

    /// Returns the name that the rules know `name` by.
    pub(crate) fn full_name(&self, name: HostName) -> HostName {
        let current = self.current.full_names.get(&name);
        let full = current.or_else(|| self.previous.full_names.get(&name));
        full.cloned().unwrap_or(name)
    }

    fn insert(&mut self, given: IpAddr, name: &HostName, real_address: Option<IpAddr>) {
        let mut names = vec![name.clone()];
        if let Some(entry) = self.get(given) {
            let others = entry.names.iter().filter(|other| *other != name);
            names.extend(others.take(MAX_NAMES_PER_ADDRESS - 1).cloned());
        }
        self.make_room();
        let entry = Entry {
            names,
            real_address,
        };
        self.current.entries.insert(given, entry);
    }

    fn make_room(&mut self) {
        if self.current.entries.len() + self.current.full_names.len() >= GENERATION_SIZE {
            self.previous = std::mem::take(&mut self.current);
        }
    }
}
