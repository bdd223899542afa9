//! Takes DNS requests over UDP and TCP, and bounds how many are under way.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use boundary_report::DenialReason;
use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, Record};
use socket2::SockRef;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::answer::answer;
use crate::gateway::Gateway;
use crate::resolver::{read_framed, write_framed};

/// This many requests are looked up at once, and the others wait for their turn.
const MAX_LOOKUPS: usize = 128;
/// This many requests are taken at once, and the others fail.
const MAX_REQUESTS: usize = 4096;
const MAX_TCP_CLIENTS: usize = 128;
/// A request fails after this long, which is just before its client would give up.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(4500);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 1024;
/// This holds a burst of requests, as far as the host's `rmem_max` allows.
const QUEUE_BYTES: usize = 4 << 20;

pub(crate) struct NameServer {
    gateway: Rc<Gateway>,
    lookups: Semaphore,
    requests: Arc<Semaphore>,
    tcp_clients: Arc<Semaphore>,
}

impl NameServer {
    pub(crate) fn new(gateway: Rc<Gateway>) -> Self {
        Self {
            gateway,
            lookups: Semaphore::new(MAX_LOOKUPS),
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            tcp_clients: Arc::new(Semaphore::new(MAX_TCP_CLIENTS)),
        }
    }

    pub(crate) async fn serve_udp(self: Rc<Self>, socket: UdpSocket) {
        let _ = SockRef::from(&socket).set_recv_buffer_size(QUEUE_BYTES);
        let socket = Rc::new(socket);
        let mut buffer = [0; MAX_REQUEST_BYTES];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut buffer).await else {
                continue;
            };
            let Some(request) = parse_request(&buffer[..length]) else {
                continue;
            };
            let Ok(permit) = Arc::clone(&self.requests).try_acquire_owned() else {
                let _ = socket.try_send_to(
                    &encode_datagram(&self.refuse_for_limit(&request), &request),
                    client,
                );
                continue;
            };
            let (server, socket) = (Rc::clone(&self), Rc::clone(&socket));
            spawn_local(async move {
                let response = server.respond(&request).await;
                let _ = socket
                    .send_to(&encode_datagram(&response, &request), client)
                    .await;
                drop(permit);
            });
        }
    }

    /// Serves a client that has connected, or closes its connection if there are too many.
    pub(crate) fn serve_tcp(self: &Rc<Self>, mut stream: TcpStream) {
        let Ok(permit) = Arc::clone(&self.tcp_clients).try_acquire_owned() else {
            return;
        };
        let server = Rc::clone(self);
        spawn_local(async move {
            while let Ok(Ok(())) = timeout(IDLE_TIMEOUT, server.serve_one(&mut stream)).await {}
            drop(permit);
        });
    }

    async fn serve_one(&self, stream: &mut TcpStream) -> io::Result<()> {
        let bytes = read_framed(stream).await?;
        let request = parse_request(&bytes).ok_or(io::ErrorKind::InvalidData)?;
        let response = self.respond(&request).await;
        write_framed(stream, &response.to_vec().map_err(io::Error::other)?).await
    }

    async fn respond(&self, request: &Message) -> Message {
        let [query] = &request.queries[..] else {
            return response_to(request, ResponseCode::FormErr);
        };
        if request.metadata.op_code != OpCode::Query || query.query_class != DNSClass::IN {
            return response_to(request, ResponseCode::NotImp);
        }
        let lookup = answer(&self.gateway, query, &self.lookups);
        let records = match timeout(ANSWER_TIMEOUT, lookup).await {
            Ok(Ok(records)) => records,
            Ok(Err(code)) => return response_to(request, code),
            Err(_) => return response_to(request, ResponseCode::ServFail),
        };
        let mut response = response_to(request, ResponseCode::NoError);
        for data in records.data {
            response.add_answer(Record::from_rdata(
                query.name.clone(),
                records.time_to_live,
                data,
            ));
        }
        response
    }

    fn refuse_for_limit(&self, request: &Message) -> Message {
        if let Some(query) = request.queries.first() {
            let name = query.name.to_lowercase().to_ascii();
            self.gateway
                .count_denial(name.trim_end_matches('.'), None, DenialReason::Limit);
        }
        response_to(request, ResponseCode::ServFail)
    }
}

fn parse_request(bytes: &[u8]) -> Option<Message> {
    if bytes.len() > MAX_REQUEST_BYTES {
        return None;
    }
    let mut request = Message::from_vec(bytes).ok()?;
    if request.metadata.message_type != MessageType::Query {
        return None;
    }
    // Two questions are enough to refuse it, and the rest would only take memory while it waits.
    request.queries.truncate(2);
    request.queries.shrink_to_fit();
    request.take_all_sections().for_each(drop);
    Some(request)
}

fn response_to(request: &Message, code: ResponseCode) -> Message {
    let mut response = Message::error_msg(request.metadata.id, request.metadata.op_code, code);
    response.metadata.recursion_desired = request.metadata.recursion_desired;
    response.metadata.recursion_available = true;
    response.add_queries(request.queries.clone());
    response
}

/// Encodes a response, or one that sends the client to TCP if it is too large for a datagram.
fn encode_datagram(response: &Message, request: &Message) -> Vec<u8> {
    match response.to_vec() {
        Ok(bytes) if bytes.len() <= request.max_payload().into() => bytes,
        _ => response.truncate().to_vec().unwrap_or_default(),
    }
}
