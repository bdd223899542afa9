//! Asks a proxy for a connection.

use std::io;
use std::net::IpAddr;

use hickory_proto::rr::RecordType;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::variables::Proxy;
use crate::inspect::ProxyRewriting;
use crate::resolver::{Lookup, ResolverSettings, look_up};
use crate::rules::{Destination, HostName};

const MAX_ANSWER_BYTES: usize = 16 * 1024;

/// What a connection that was made outside can carry.
pub(crate) enum Route {
    /// It takes any bytes to the destination.
    Stream,
    /// It ends at a proxy, and takes only HTTP requests that are rewritten for that.
    Requests(ProxyRewriting),
}

pub(crate) enum Failure {
    Unreachable,
    RefusedByProxy,
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Unreachable
    }
}

/// Opens a tunnel. It is asked for by name, because proxies have lists of names of their own.
pub(crate) async fn connect(
    proxy: &Proxy,
    destination: &Destination,
) -> Result<(TcpStream, Route), Failure> {
    let mut host = destination.host();
    if host.contains(':') {
        host = format!("[{host}]");
    }
    let (target, authorization) = (format!("{host}:{}", destination.port), &proxy.authorization);
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n");
    let mut stream = connect_to_proxy(proxy).await?;
    stream.write_all(request.as_bytes()).await?;
    match read_status(&mut stream).await? {
        200..=299 => Ok((stream, Route::Stream)),
        // Tinyproxy answers a wrong password with 401.
        401 | 407 => Err(Failure::RefusedByProxy),
        // Many proxies tunnel only to port 443, and take plain HTTP as requests for a URL.
        400..=499 | 501 if destination.port == 80 => {
            let rewriting = ProxyRewriting {
                host,
                authorization: authorization.clone(),
            };
            Ok((connect_to_proxy(proxy).await?, Route::Requests(rewriting)))
        }
        400..=499 | 501 => Err(Failure::RefusedByProxy),
        _ => Err(Failure::Unreachable),
    }
}

async fn connect_to_proxy(proxy: &Proxy) -> io::Result<TcpStream> {
    if let Ok(ip) = proxy.host.parse::<IpAddr>() {
        return TcpStream::connect((ip, proxy.port)).await;
    }
    let name: HostName = proxy.host.parse().map_err(io::Error::other)?;
    let settings = ResolverSettings::read();
    for full_name in settings.names_to_try(&name) {
        for kind in [RecordType::A, RecordType::AAAA] {
            let Lookup::Found(records) = look_up(&settings, &full_name, kind).await else {
                break;
            };
            for ip in records.data.iter().filter_map(|data| data.ip_addr()) {
                if let Ok(stream) = TcpStream::connect((ip, proxy.port)).await {
                    return Ok(stream);
                }
            }
        }
    }
    Err(io::ErrorKind::HostUnreachable.into())
}

/// Reads the proxy's answer byte by byte, because what follows it is the destination's.
async fn read_status(stream: &mut TcpStream) -> io::Result<u16> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() == MAX_ANSWER_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        head.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut answer = httparse::Response::new(&mut headers);
    answer.parse(&head).map_err(io::Error::other)?;
    answer.code.ok_or(io::ErrorKind::InvalidData.into())
}
