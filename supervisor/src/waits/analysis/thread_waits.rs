//! Finds the other end of a thread's call among the members of the tree.

use super::tree_index::TreeIndex;
use super::wait::{OtherEnd, Wait};
use crate::waits::snapshot::{Call, Direction, Member, SleepLength, Socket, Target, Timeout};

impl TreeIndex<'_> {
    /// Lists all that can end the call, which is at least one thing.
    pub(super) fn resolve(&self, member: &Member, call: &Call, is_main: bool) -> Vec<Wait> {
        let lock = || self.snapshot.locks.get(&member.pid).cloned();
        let children = || self.children_of(member.pid);
        let is_alone = member.threads.len() == 1;
        let wait = match *call {
            Call::Running => Wait::Running,
            Call::Suspended => Wait::Suspended,
            Call::Disk(ref path) => Wait::Disk(path.clone()),
            Call::Child(Some(pid)) if children().contains(&pid) => Wait::Child(vec![pid]),
            Call::Child(Some(_)) if !self.snapshot.is_complete => Wait::Child(Vec::new()),
            Call::Child(_) => Wait::Child(children()),
            Call::Signal if is_main && !children().is_empty() => Wait::Child(children()),
            Call::Signal if is_main => Wait::Signal,
            // Many programs keep one thread just for their signals.
            Call::Signal => Wait::Thread { is_timed: false },
            Call::Futex {
                is_private: false, ..
            } if is_alone => Wait::Lock(None),
            Call::Futex { is_timed: true, .. } if is_alone => Wait::Timer,
            Call::Futex { is_timed, .. } => Wait::Thread { is_timed },
            Call::Sleep(SleepLength::Brief) if lock().is_some() => Wait::Lock(lock()),
            Call::Sleep(length) => Wait::Sleep(length),
            Call::Lock(Some(_)) => Wait::Lock(lock()),
            Call::Lock(None) => Wait::Lock(None),
            Call::Pipe(Some(ref path)) => {
                Wait::Pipe(Direction::Read, OtherEnd::Unopened(path.clone()))
            }
            Call::Pipe(None) => Wait::Pipe(Direction::Read, OtherEnd::Unknown),
            Call::Watch {
                ref watched,
                timeout,
            } => {
                return self.resolve_watch(member, watched, timeout, is_main);
            }
            Call::Unknown => Wait::Unknown,
        };
        vec![wait]
    }

    fn resolve_watch(
        &self,
        member: &Member,
        watched: &[(i32, Direction)],
        timeout: Timeout,
        is_main: bool,
    ) -> Vec<Wait> {
        let mut waits = Vec::new();
        for &(number, direction) in watched {
            match member.target_of(number) {
                Some(target)
                    if direction == Direction::Read
                        && self.is_for_waking_itself(member, target) => {}
                Some(target) => waits.push(self.resolve_target(member, target, direction)),
                None => waits.push(Wait::Unknown),
            }
        }
        if timeout == Timeout::OfATimer || (waits.is_empty() && timeout != Timeout::Never) {
            waits.push(Wait::Timer);
        }
        if waits.is_empty() {
            waits.push(self.resolve_wake_up(member, watched, is_main));
        }
        waits
    }

    /// Says what a thread waits for that only its own process can wake.
    fn resolve_wake_up(
        &self,
        member: &Member,
        watched: &[(i32, Direction)],
        is_main: bool,
    ) -> Wait {
        let is_alone = member.threads.len() == 1;
        let children = self.children_of(member.pid);
        // A reader that has forgotten to close its own writing end still waits for the pipe.
        if is_alone
            && let &[(number, direction)] = watched
            && let Some(pipe @ Target::Pipe(_)) = member.target_of(number)
            && (children.is_empty() || self.is_shared(member, pipe))
        {
            return Wait::Pipe(direction, self.other_end(member, pipe, direction));
        }
        if is_main && !children.is_empty() {
            Wait::Child(children)
        } else if is_alone {
            Wait::Signal
        } else {
            Wait::Thread { is_timed: false }
        }
    }

    /// An event loop hears of signals and of other threads through both ends of a pipe or a socket.
    fn is_for_waking_itself(&self, member: &Member, target: &Target) -> bool {
        match *target {
            Target::WakeUp => true,
            Target::Pipe(_) => self.can_write(member, target),
            Target::Socket(inode) => self.is_half_of_own_pair(member, inode),
            _ => false,
        }
    }

    /// The two sockets of a pair are created together, so their numbers are neighbours. Neither has
    /// a name, and the member waits only for one of them.
    fn is_half_of_own_pair(&self, member: &Member, inode: u64) -> bool {
        let is_own_and_unnamed = |inode: u64| {
            let socket = Target::Socket(inode);
            self.snapshot.sockets.get(&inode) == Some(&Socket::Local(None))
                && self.can_write(member, &socket)
                && !self.is_standard_input(&socket)
        };
        if !is_own_and_unnamed(inode) {
            return false;
        }
        let neighbours = [inode.wrapping_sub(1), inode.wrapping_add(1)];
        neighbours.into_iter().any(|neighbour| {
            is_own_and_unnamed(neighbour) && !member.waits_for(&Target::Socket(neighbour))
        })
    }

    fn resolve_target(&self, member: &Member, target: &Target, direction: Direction) -> Wait {
        let is_reading = direction == Direction::Read;
        match target {
            Target::Terminal(path) if is_reading => Wait::Input(Some(path.clone())),
            Target::TerminalMaster => {
                Wait::Pipe(direction, OtherEnd::Members(self.children_of(member.pid)))
            }
            // Apart from a named pipe, only these files make a reader wait.
            Target::Path(path)
                if ["/dev", "/proc", "/sys"]
                    .iter()
                    .any(|it| path.starts_with(it)) =>
            {
                Wait::Unknown
            }
            Target::Pipe(_) | Target::Path(_) => match self.other_end(member, target, direction) {
                OtherEnd::Outside if is_reading && self.is_input_pipe(member, target) => {
                    Wait::Input(None)
                }
                other_end => Wait::Pipe(direction, other_end),
            },
            Target::Socket(inode) => match self.snapshot.sockets.get(inode) {
                Some(Socket::Local(_)) if is_reading && self.is_standard_input(target) => {
                    Wait::Input(None)
                }
                socket => resolve_socket(socket, direction),
            },
            Target::Process => Wait::Child(self.children_of(member.pid)),
            Target::Timer => Wait::Timer,
            Target::Terminal(_) | Target::WakeUp | Target::Other => Wait::Unknown,
        }
    }

    /// A pipe without a name that no member can write to was inherited from the caller.
    fn is_input_pipe(&self, reader: &Member, pipe: &Target) -> bool {
        let is_unnamed = matches!(pipe, Target::Pipe(_));
        self.is_standard_input(pipe) || (is_unnamed && reader.target_of(0) == Some(pipe))
    }

    fn other_end(&self, waiter: &Member, pipe: &Target, direction: Direction) -> OtherEnd {
        // A server holds its named pipe open for writing too, while it waits for anyone to write.
        let is_named = matches!(pipe, Target::Path(_));
        if is_named && direction == Direction::Read && self.can_write(waiter, pipe) {
            return OtherEnd::Unknown;
        }
        let mut members = Vec::new();
        for &(pid, end) in self.holders_of(pipe) {
            let is_other_end = match direction {
                Direction::Read => end.is_writable,
                Direction::Write => end.is_readable,
            };
            if is_other_end && members.last() != Some(&pid) {
                members.push(pid);
            }
        }
        if !members.is_empty() {
            OtherEnd::Members(members)
        } else if self.has_all_descriptors {
            OtherEnd::Outside
        } else {
            OtherEnd::Unknown
        }
    }
}

fn resolve_socket(socket: Option<&Socket>, direction: Direction) -> Wait {
    let peer = match socket {
        Some(Socket::Listening(address)) => return Wait::Clients(address.clone()),
        Some(Socket::Connecting(address)) => {
            return Wait::Peer(format!("a connection to {address}"));
        }
        Some(Socket::Connected(address)) => address.to_string(),
        Some(Socket::Local(Some(path))) => format!("a client of {}", path.display()),
        Some(Socket::Local(None)) => "a Unix socket".into(),
        // It may be listening, or not be connected yet.
        None => return Wait::Peer("a socket".into()),
    };
    Wait::Peer(match direction {
        Direction::Read => format!("data from {peer}"),
        Direction::Write => format!("room to send to {peer}"),
    })
}
