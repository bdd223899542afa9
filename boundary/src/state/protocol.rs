//! What a client asks of a live boundary.
//!
//! A request is one packet of JSON with its descriptors attached, so the boundary never holds half of one. What can
//! be large, the arguments and the environment, travels in a memory file that only the new supervisor reads. After
//! the request the connection is an ordinary channel, with the client in the launcher's place.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use boundary_supervisor::output::{MAX_OUTPUT_CAP, OutputPolicy};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::report_sink::SinkDescription;
use boundary_supervisor::workload::Workload;
use boundary_sys::error::Step;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, refuse};
use crate::spec::overrides::Overrides;

pub const VERSION: u32 = 1;
/// The most descriptors that a command can be handed. The kernel takes 253 in a packet, and we need a few.
pub const DESCRIPTOR_LIMIT: usize = 250;
const PACKET_DESCRIPTORS: usize = 253;
const PACKET_LIMIT: usize = 32 * 1024;
/// The kernel passes at most 6 MiB to a program, and a byte takes at most four in JSON.
const PAYLOAD_LIMIT: u64 = 32 * 1024 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Exec(Box<Exec>),
    /// Stop the boundary or one job. The answer comes when it is gone.
    Stop {
        job: Option<u64>,
    },
    Wait {
        job: Option<u64>,
    },
    /// The answer is a [`super::status::Activity`], in as many packets as it takes.
    Status,
}

/// Its descriptors are the payload, the report's if there is one, the event log if there is one, and the command's.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Exec {
    /// The start of the command line, for `status`.
    pub title: String,
    pub policy: StopPolicy,
    /// If not, the boundary's `--exec-timeout` applies.
    pub has_own_timeout: bool,
    pub output: OutputPolicy,
    pub is_detached: bool,
    pub report: Option<SinkDescription>,
    pub has_events: bool,
    pub timeline: Option<f64>,
    /// The numbers that the command knows its descriptors by.
    pub numbers: Vec<RawFd>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    /// As it would be if the client's caller had run it.
    pub workload: Workload,
    #[serde(rename = "surroundings")]
    pub overrides: Overrides,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    request: T,
}

impl Request {
    pub fn send(&self, socket: &OwnedFd, descriptors: &[BorrowedFd<'_>]) -> rustix::io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(PACKET_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Errno::TOOMANYREFS);
        }
        let sent = net::sendmsg(
            socket,
            &[IoSlice::new(&self.encode())],
            &mut control,
            SendFlags::NOSIGNAL,
        );
        // The descriptors that a user has on their way count against the limit on open files, under an obscure name.
        sent.map(drop).map_err(|errno| {
            if errno == Errno::TOOMANYREFS {
                Errno::MFILE
            } else {
                errno
            }
        })
    }

    /// `None` while the client has sent nothing.
    pub fn receive(socket: &OwnedFd) -> Option<Result<(Self, Vec<OwnedFd>)>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(PACKET_DESCRIPTORS))];
        let (mut control, mut packet) =
            (RecvAncillaryBuffer::new(&mut space), vec![0; PACKET_LIMIT]);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let received = match net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut packet)],
            &mut control,
            flags,
        ) {
            Err(Errno::AGAIN) => return None,
            received => received.step("read the request"),
        };
        let descriptors = control.drain().filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
            _ => None,
        });
        let descriptors = descriptors.flatten().collect();
        Some(received.map_err(Error::from).and_then(|received| {
            if received.flags.contains(ReturnFlags::CTRUNC) {
                refuse!("the boundary has run out of descriptors; raise its limit (ulimit -n), or run fewer commands at once");
            }
            Ok((Self::decode(&packet[..received.bytes.min(PACKET_LIMIT)])?, descriptors))
        }))
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Envelope {
            version: VERSION,
            request: self,
        })
        .unwrap_or_default()
    }

    pub fn decode(packet: &[u8]) -> Result<Self> {
        let garbled = |error| {
            Error::Refused(format!(
                "the request is garbled, or longer than {PACKET_LIMIT} bytes: {error}"
            ))
        };
        let Envelope { version, .. } =
            serde_json::from_slice::<Envelope<serde::de::IgnoredAny>>(packet).map_err(garbled)?;
        if version != VERSION {
            refuse!(
                "the boundary speaks protocol {VERSION} and this client {version}; use the program that started it"
            );
        }
        match serde_json::from_slice::<Envelope<Self>>(packet)
            .map_err(garbled)?
            .request
        {
            Self::Exec(exec) if !exec.is_valid() => {
                refuse!("the request holds a value that is out of range")
            }
            request => Ok(request),
        }
    }
}

impl Exec {
    fn is_valid(&self) -> bool {
        self.policy.is_valid()
            && self.output.cap.is_none_or(|cap| cap <= MAX_OUTPUT_CAP)
            && self.numbers.iter().all(|&number| number >= 0)
    }
}

impl Payload {
    pub fn store(&self) -> Result<OwnedFd> {
        let mut file =
            File::from(memfd_create(c"command", MemfdFlags::CLOEXEC).step("make a memory file")?);
        file.write_all(&serde_json::to_vec(self).unwrap_or_default())
            .step("store the command")?;
        Ok(file.into())
    }

    pub fn load(file: OwnedFd) -> Result<Self> {
        let file = File::from(file);
        let size = file.metadata().step("read the command")?.len();
        if size > PAYLOAD_LIMIT {
            refuse!(
                "the arguments and environment are larger than the kernel can pass; put them in a file"
            );
        }
        let mut json = vec![0; size as usize];
        file.read_exact_at(&mut json, 0).step("read the command")?;
        serde_json::from_slice(&json)
            .map_err(|error| Error::Refused(format!("the command is garbled: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn exec(title: String, timeout: Duration) -> Request {
        Request::Exec(Box::new(Exec {
            title,
            policy: StopPolicy {
                timeout: Some(timeout),
                ..StopPolicy::default()
            },
            has_own_timeout: true,
            output: OutputPolicy::default(),
            is_detached: false,
            report: None,
            has_events: false,
            timeline: None,
            numbers: vec![0, 1, 2],
        }))
    }

    #[test]
    fn another_version_is_named_whatever_its_request() {
        let refusal = Request::decode(br#"{"version":2,"request":{"Teleport":1}}"#).unwrap_err();
        assert!(refusal.to_string().contains("protocol 1 and this client 2"));
    }

    #[test]
    fn a_timeout_that_would_overflow_the_clock_is_refused() {
        assert!(Request::decode(&exec(String::new(), Duration::MAX).encode()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_request_arrives_whole_or_not_at_all(title: String, millis: u32, cut: prop::sample::Index) {
            let request = exec(title, Duration::from_millis(millis.into()));
            let packet = request.encode();
            prop_assert!(Request::decode(&packet[..cut.index(packet.len())]).is_err());
            prop_assert_eq!(Request::decode(&packet).unwrap(), request);
        }
    }
}
