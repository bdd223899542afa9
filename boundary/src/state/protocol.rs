//! Defines the requests that a client sends to a live boundary.
//!
//! A request is one packet of JSON with its descriptors attached, so the boundary never holds half
//! of one. The arguments and the environment can be large, so they travel in a memory file that
//! only the new supervisor reads. After the request, the connection is an ordinary channel with the
//! client in the launcher's place.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use boundary_supervisor::message::Order;
use boundary_supervisor::output::{MAX_OUTPUT_CAP, OutputPolicy};
use boundary_supervisor::policy::{MAX_DURATION, StopPolicy};
use boundary_supervisor::report_sink::SinkDescription;
use boundary_supervisor::workload::Workload;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, refuse};
use crate::spec::overrides::Overrides;

const VERSION: u32 = 2;
/// A request that needs nothing newer goes out as this version, which every release takes.
const FIRST_VERSION: u32 = 1;
/// The kernel passes at most this many descriptors with one packet.
pub(crate) const MAX_PACKET_DESCRIPTORS: usize = 253;
/// A command can be given this many descriptors. Its payload, report and event log take the rest.
pub(crate) const DESCRIPTOR_LIMIT: usize = MAX_PACKET_DESCRIPTORS - 3;
const CONTROL_BUFFER_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_PACKET_DESCRIPTORS));
const MAX_PACKET_BYTES: usize = 32 * 1024;
/// The kernel passes at most 6 MiB to a program, and each byte takes at most four in JSON.
const MAX_PAYLOAD_BYTES: u64 = 32 * 1024 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Runs a command in the boundary.
    Exec(Box<Exec>),
    /// Stops the boundary or one job. The answer comes when it is gone.
    Stop { job: Option<u64> },
    /// Asks for an answer when the boundary or one job is gone.
    Wait { job: Option<u64> },
    /// Asks for a [`LiveStatus`](super::status::LiveStatus), in as many packets as it takes.
    Status,
    /// Passes a signal or a size on to a command. The connection closes with no answer if it runs.
    Tell { job: u64, order: Order },
}

/// Holds what the boundary process itself must know of a new command.
///
/// The attached descriptors are, in order: the [`Payload`], the report's if `report` is set, the
/// event log if `has_events` is set, and one for each of `numbers`. The report's outbox may follow,
/// which the first release ignores.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exec {
    /// `status` shows this start of the command line.
    pub(crate) title: String,
    pub(crate) policy: StopPolicy,
    /// If this is false, the boundary's `--exec-timeout` applies.
    pub(crate) has_own_timeout: bool,
    pub(crate) output: OutputPolicy,
    pub(crate) is_detached: bool,
    pub(crate) report: Option<SinkDescription>,
    pub(crate) has_events: bool,
    /// If the client wants a timeline on stderr, its times count from this instant.
    pub(crate) timeline: Option<f64>,
    /// The command receives its descriptors under these numbers.
    pub(crate) numbers: Vec<RawFd>,
    /// The client has spent this much of the timeout before it could send the request.
    #[serde(default)]
    pub(crate) set_up_time: Duration,
    /// A boundary of the first release would ignore part of this command, and so must refuse it.
    #[serde(default)]
    pub(crate) needs_version_2: bool,
}

/// Holds the part of a new command that can be too large for a packet.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Payload {
    /// This describes the command as it would run if the client's caller started it directly.
    pub(crate) workload: Workload,
    #[serde(rename = "surroundings")]
    pub(crate) overrides: Overrides,
    #[serde(default)]
    pub(crate) extras: ExecExtras,
}

/// Holds what version 2 of the protocol has added to a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExecExtras {
    /// The arguments describe one end of a copy, and name no program.
    pub(crate) is_transfer: bool,
    /// These two limits end the command alone.
    pub(crate) memory: Option<u64>,
    pub(crate) cpu_time: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    request: T,
}

impl Request {
    pub(crate) fn send(
        &self,
        socket: &OwnedFd,
        descriptors: &[BorrowedFd<'_>],
    ) -> rustix::io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); CONTROL_BUFFER_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut buffer);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Errno::TOOMANYREFS);
        }
        let packet = self.encode();
        let slices = [IoSlice::new(&packet)];
        match net::sendmsg(socket, &slices, &mut control, SendFlags::NOSIGNAL) {
            Ok(_) => Ok(()),
            // Descriptors in transit count against the user's limit on open files. The kernel's
            // errno for that is obscure, so we return the familiar one.
            Err(Errno::TOOMANYREFS) => Err(Errno::MFILE),
            Err(errno) => Err(errno),
        }
    }

    /// Receives a request with its descriptors, or returns `None` if none has arrived yet.
    pub(crate) fn receive(socket: &OwnedFd) -> Option<Result<(Self, Vec<OwnedFd>)>> {
        let mut buffer = [MaybeUninit::uninit(); CONTROL_BUFFER_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut buffer);
        let mut packet = vec![0; MAX_PACKET_BYTES];
        let slices = &mut [IoSliceMut::new(&mut packet)];
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let received = match net::recvmsg(socket, slices, &mut control, flags) {
            Ok(received) => received,
            Err(Errno::AGAIN) => return None,
            Err(errno) => return Some(Err(StepError::new("read the request", errno).into())),
        };

        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(attached) = message {
                descriptors.extend(attached);
            }
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            let message = "the boundary has run out of descriptors; raise its limit (ulimit -n), \
                           or run fewer commands at once";
            return Some(Err(Error::Refused(message.into())));
        }
        packet.truncate(received.bytes);
        Some(Self::decode(&packet).map(|request| (request, descriptors)))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let version = match self {
            Self::Exec(exec) if exec.needs_version_2 => VERSION,
            _ => FIRST_VERSION,
        };
        let envelope = Envelope {
            version,
            request: self,
        };
        serde_json::to_vec(&envelope).unwrap_or_default()
    }

    pub(crate) fn decode(packet: &[u8]) -> Result<Self> {
        // The version is read on its own first, because another version's request may not parse.
        let version = Envelope::<IgnoredAny>::parse(packet)?.version;
        if !(FIRST_VERSION..=VERSION).contains(&version) {
            refuse!(
                "the boundary speaks protocol {VERSION} and this client {version}; use the program \
                 that started it"
            );
        }
        let request = Envelope::<Self>::parse(packet)?.request;
        let is_valid = match &request {
            Self::Exec(exec) => exec.is_valid(),
            Self::Tell { order, .. } => matches!(order, Order::Forward(..) | Order::Resize(_)),
            _ => true,
        };
        if !is_valid {
            refuse!("the request holds a value that is out of range");
        }
        Ok(request)
    }
}

impl<T: DeserializeOwned> Envelope<T> {
    fn parse(packet: &[u8]) -> Result<Self> {
        match serde_json::from_slice(packet) {
            Ok(envelope) => Ok(envelope),
            Err(error) => {
                refuse!("the request is garbled, or longer than {MAX_PACKET_BYTES} bytes: {error}")
            }
        }
    }
}

impl Exec {
    /// Checks the ranges again, because a request need not come from our own command line.
    fn is_valid(&self) -> bool {
        self.policy.is_valid()
            && self.set_up_time <= MAX_DURATION
            && self.output.cap.is_none_or(|cap| cap <= MAX_OUTPUT_CAP)
            && self.numbers.iter().all(|&number| number >= 0)
    }
}

impl Payload {
    /// Writes the payload to a new memory file, and returns that file.
    pub(crate) fn store(&self) -> Result<OwnedFd> {
        let fd = memfd_create(c"command", MemfdFlags::CLOEXEC).step("make a memory file")?;
        let mut file = File::from(fd);
        let json = serde_json::to_vec(self).unwrap_or_default();
        file.write_all(&json).step("store the command")?;
        Ok(file.into())
    }

    /// Reads a payload from the file that a client sent.
    pub(crate) fn load(file: OwnedFd) -> Result<Self> {
        let file = File::from(file);
        let size = file.metadata().step("read the command")?.len();
        if size > MAX_PAYLOAD_BYTES {
            refuse!(
                "the arguments and environment are larger than the kernel can pass; put them in a \
                 file"
            );
        }
        // The file's offset is shared with the client, which left it at the end.
        let mut json = vec![0; size as usize];
        file.read_exact_at(&mut json, 0).step("read the command")?;
        serde_json::from_slice(&json)
            .map_err(|error| Error::Refused(format!("the command is garbled: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn exec_request(title: String, timeout: Duration) -> Request {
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
            set_up_time: Duration::ZERO,
            needs_version_2: false,
        }))
    }

    #[test]
    fn another_version_is_named_whatever_its_request() {
        let refusal = Request::decode(br#"{"version":3,"request":{"Teleport":1}}"#).unwrap_err();
        assert!(refusal.to_string().contains("protocol 2 and this client 3"));
    }

    #[test]
    fn only_a_request_that_needs_it_is_kept_from_the_first_release() {
        let mut request = exec_request(String::new(), Duration::ZERO);
        assert!(request.encode().starts_with(br#"{"version":1,"#));
        if let Request::Exec(exec) = &mut request {
            exec.needs_version_2 = true;
        }
        assert!(request.encode().starts_with(br#"{"version":2,"#));
        assert_eq!(Request::decode(&request.encode()).unwrap(), request);
    }

    #[test]
    fn a_timeout_that_would_overflow_the_clock_is_refused() {
        assert!(Request::decode(&exec_request(String::new(), Duration::MAX).encode()).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_request_arrives_whole_or_not_at_all(
            title: String,
            millis: u32,
            cut: prop::sample::Index,
        ) {
            let request = exec_request(title, Duration::from_millis(millis.into()));
            let packet = request.encode();
            prop_assert!(Request::decode(&packet[..cut.index(packet.len())]).is_err());
            prop_assert_eq!(Request::decode(&packet).unwrap(), request);
        }
    }
}
