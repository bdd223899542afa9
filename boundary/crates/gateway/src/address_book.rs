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
        let known = current.or_else(|| self.previous.stand_ins.get(&key));
        let stand_in = match known {
            Some(&known) if self.stands_for(known, name, real_address) => known,
            _ => self.next_stand_in(),
        };
        self.insert(stand_in, name, real_address);
        self.current.stand_ins.insert(key, stand_in);
        stand_in
    }

    /// A name server can give out a stand-in's address as a real one, which then replaces it.
    fn stands_for(&self, given: IpAddr, name: &HostName, real_address: Option<IpAddr>) -> bool {
        self.get(given)
            .is_some_and(|entry| entry.real_address == real_address && entry.names.contains(name))
    }

    /// Skips the addresses that are in use. The book is far too small to hold them all.
    fn next_stand_in(&mut self) -> IpAddr {
        loop {
            let stand_in = Ipv4Addr::from(FIRST_STAND_IN.to_bits() + self.stand_ins_given).into();
            self.stand_ins_given = (self.stand_ins_given + 1) % STAND_INS;
            if self.get(stand_in).is_none() {
                return stand_in;
            }
        }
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
        if let Some(entry) = self.get(given)
            && entry.real_address == real_address
        {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{ip, name};

    fn numbered(number: usize) -> HostName {
        name(&format!("n{number}.example"))
    }

    #[test]
    fn an_address_keeps_its_latest_names_once_each() {
        let (mut book, address) = (AddressBook::default(), ip("192.0.2.1"));
        for number in (0..20).chain([17]) {
            book.add(&numbered(number), address);
        }
        assert_eq!(
            book.get(address).unwrap().names,
            [17, 19, 18, 16, 15, 14, 13, 12].map(numbered)
        );
    }

    #[test]
    fn a_flood_leaves_the_latest_answers_and_no_more_than_the_bound() {
        let mut book = AddressBook::default();
        let mut given = Vec::new();
        for number in 0..5 * GENERATION_SIZE {
            book.add_short_name(&numbered(number), &name("full.example"));
            given.push(book.add_stand_in(&numbered(number), None));
            for generation in [&book.current, &book.previous] {
                assert!(generation.entries.len() + generation.full_names.len() <= GENERATION_SIZE);
                assert!(generation.stand_ins.len() <= GENERATION_SIZE);
            }
        }
        assert!(book.get(given[0]).is_none());
        for (number, &address) in given.iter().enumerate().rev().take(GENERATION_SIZE / 2) {
            assert_eq!(book.get(address).unwrap().names, [numbered(number)]);
            assert_eq!(book.full_name(numbered(number)), name("full.example"));
        }
    }

    #[test]
    fn a_stand_in_that_is_in_use_is_not_given_to_another_name() {
        let mut book = AddressBook::default();
        let first = book.add_stand_in(&numbered(1), None);
        book.stand_ins_given = STAND_INS - 1;
        assert_eq!(book.add_stand_in(&numbered(2), None), ip("198.19.255.254"));
        assert_ne!(book.add_stand_in(&numbered(3), None), first);
        assert_eq!(book.add_stand_in(&numbered(1), None), first);
    }

    #[test]
    fn a_real_address_and_a_stand_in_never_share_their_names() {
        let mut book = AddressBook::default();
        let contested = book.add_stand_in(&numbered(1), Some(ip("127.0.0.1")));
        book.add(&numbered(2), contested);
        assert_ne!(
            book.add_stand_in(&numbered(1), Some(ip("127.0.0.1"))),
            contested
        );
        let entry = book.get(contested).unwrap();
        assert_eq!(entry.names, [numbered(2)]);
        assert_eq!(entry.real_address, Some(contested));
    }
}
