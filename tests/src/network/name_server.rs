//! A name server whose records a test sets, and which remembers all that it was sent.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{Name, RData, Record};

const PORT: u16 = 53;
const MAX_DATAGRAM_BYTES: usize = 512;

/// A handle on the server. Its threads serve until the test ends.
#[derive(Clone, Default)]
pub struct NameServer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The names are in lower case, with no dot at the end.
    records: HashMap<String, Vec<RData>>,
    is_silent: bool,
    requests: Vec<Vec<u8>>,
}

impl NameServer {
    /// Starts a server with no records, in the network that the calling thread is in.
    pub fn start(address: IpAddr) -> Self {
        let server = Self::default();
        let socket = UdpSocket::bind((address, PORT)).expect("bind the name server");
        let listener = TcpListener::bind((address, PORT)).expect("bind the name server");
        let (over_udp, over_tcp) = (server.clone(), server.clone());
        thread::spawn(move || over_udp.serve_udp(&socket));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = over_tcp.serve_tcp(stream);
            }
        });
        server
    }

    /// Replaces the name's records.
    pub fn set_records(&self, name: &str, records: Vec<RData>) {
        self.state().records.insert(name.into(), records);
    }

    /// Replaces the name's records with these addresses.
    pub fn set_addresses(&self, name: &str, addresses: &[IpAddr]) {
        self.set_records(name, addresses.iter().map(|&ip| ip.into()).collect());
    }

    /// Replaces the name's records with a CNAME.
    pub fn set_alias(&self, name: &str, target: &str) {
        let target = Name::from_ascii(format!("{target}.")).expect("a valid name");
        self.set_records(name, vec![RData::CNAME(CNAME(target))]);
    }

    /// Makes the server ignore requests, or answer them again.
    pub fn set_silent(&self, is_silent: bool) {
        self.state().is_silent = is_silent;
    }

    /// Returns the requests so far, as they arrived.
    pub fn requests(&self) -> Vec<Vec<u8>> {
        self.state().requests.clone()
    }

    /// Returns the names that were asked about, sorted and each once.
    pub fn names_asked(&self) -> Vec<String> {
        let mut names = Vec::new();
        for request in self.requests() {
            let request = Message::from_vec(&request).expect("a DNS message");
            names.extend(request.queries.iter().map(|query| key_of(&query.name)));
        }
        names.sort();
        names.dedup();
        names
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the name server works")
    }

    fn serve_udp(&self, socket: &UdpSocket) {
        let mut buffer = [0; 4096];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let Some(response) = self.state().respond(&buffer[..length]) else {
                continue;
            };
            let mut bytes = encode(&response);
            if bytes.len() > MAX_DATAGRAM_BYTES {
                bytes = encode(&response.truncate());
            }
            let _ = socket.send_to(&bytes, client);
        }
    }

    fn serve_tcp(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        let mut request = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut request)?;
        let response = self.state().respond(&request);
        let bytes = encode(&response.ok_or(io::ErrorKind::InvalidData)?);
        stream.write_all(&[&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat())
    }
}

impl State {
    fn respond(&mut self, bytes: &[u8]) -> Option<Message> {
        self.requests.push(bytes.to_vec());
        if self.is_silent {
            return None;
        }
        let request = Message::from_vec(bytes).ok()?;
        let query = request.queries.first()?;
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.recursion_available = true;
        response.add_query(query.clone());
        let mut next_name = Some(query.name.clone());
        while let Some(name) = next_name.take() {
            let Some(records) = self.records.get(&key_of(&name)) else {
                response.metadata.response_code = ResponseCode::NXDomain;
                break;
            };
            for data in records {
                if let RData::CNAME(CNAME(target)) = data {
                    next_name = Some(target.clone());
                } else if data.record_type() != query.query_type {
                    continue;
                }
                response.add_answer(Record::from_rdata(name.clone(), 60, data.clone()));
            }
        }
        Some(response)
    }
}

fn key_of(name: &Name) -> String {
    name.to_lowercase().to_ascii().trim_end_matches('.').into()
}

fn encode(message: &Message) -> Vec<u8> {
    message.to_vec().expect("encode a DNS message")
}
