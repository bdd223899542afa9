//! Puts one question to the host's name servers.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use rustix::rand::{GetRandomFlags, getrandom};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// After this long without an answer the next server is asked too.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const TRIES_PER_SERVER: usize = 2;
const MAX_DATAGRAM_BYTES: usize = 4096;

/// Returns the first definite answer, or `None` once every server has failed. The caller bounds the
/// wait for a silent one.
pub(super) async fn ask(servers: &[SocketAddr], query: &Query) -> Option<Message> {
    let mut tries = JoinSet::new();
    for &server in servers
        .iter()
        .cycle()
        .take(TRIES_PER_SERVER * servers.len())
    {
        tries.spawn_local(ask_one(server, query.clone()));
        if let Ok(Some(Ok(Ok(answer)))) = timeout(RETRY_AFTER, tries.join_next()).await {
            return Some(answer);
        }
    }
    while let Some(result) = tries.join_next().await {
        if let Ok(Ok(answer)) = result {
            return Some(answer);
        }
    }
    None
}

/// The request is built anew, so it holds nothing of the sandbox's but the name and the type.
async fn ask_one(server: SocketAddr, query: Query) -> io::Result<Message> {
    // In a static program the library's own source of ids is a file, which we may not open.
    let mut id = [0; 2];
    getrandom(&mut id, GetRandomFlags::empty())?;
    let mut request = Message::new(u16::from_ne_bytes(id), MessageType::Query, OpCode::Query);
    request.metadata.recursion_desired = true;
    request.add_query(query);
    let mut answer = ask_over_udp(server, &request).await?;
    if answer.metadata.truncation {
        answer = ask_over_tcp(server, &request).await?;
    }
    match answer.metadata.response_code {
        ResponseCode::NoError | ResponseCode::NXDomain => Ok(answer),
        code => Err(io::Error::other(code.to_str())),
    }
}

async fn ask_over_udp(server: SocketAddr, request: &Message) -> io::Result<Message> {
    let socket = match server {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).await?,
    };
    socket.connect(server).await?;
    socket
        .send(&request.to_vec().map_err(io::Error::other)?)
        .await?;
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if let Some(answer) = answer_to(request, &buffer[..length]) {
            return Ok(answer);
        }
    }
}

async fn ask_over_tcp(server: SocketAddr, request: &Message) -> io::Result<Message> {
    let mut stream = TcpStream::connect(server).await?;
    write_framed(&mut stream, &request.to_vec().map_err(io::Error::other)?).await?;
    let bytes = read_framed(&mut stream).await?;
    answer_to(request, &bytes).ok_or(io::ErrorKind::InvalidData.into())
}

fn answer_to(request: &Message, bytes: &[u8]) -> Option<Message> {
    let answer = Message::from_vec(bytes).ok()?;
    let belongs = answer.metadata.message_type == MessageType::Response
        && answer.metadata.id == request.metadata.id
        && answer.queries == request.queries;
    belongs.then_some(answer)
}

/// Reads a message that follows its length, as DNS over TCP has it.
pub(crate) async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

pub(crate) async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream
        .write_all(&[&length.to_be_bytes(), message].concat())
        .await
}
