//! Provides a pseudo-terminal on which a test types and reads.

use std::fs::File;
use std::io::{Read, Write};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::{Launch, await_value};

/// The key that sends INT.
pub const CTRL_C: &str = "\x03";
/// The key that ends the input.
pub const CTRL_D: &str = "\x04";
/// The key that sends TSTP.
pub const CTRL_Z: &str = "\x1a";
/// The key that sends QUIT.
pub const CTRL_BACKSLASH: &str = "\x1c";

/// A pseudo-terminal. Dropping it hangs up the terminal.
pub struct Pty {
    master: File,
    /// This end stays open so that the terminal keeps its modes and its output between programs.
    slave: File,
    path: String,
    screen: String,
    /// How much of the screen [`Pty::expect`] has gone past.
    seen: usize,
}

impl Pty {
    /// Opens a terminal of 24 rows and 80 columns.
    pub fn open() -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
            .expect("open a pty");
        pty::unlockpt(&master).expect("unlock the pty");
        rustix::io::ioctl_fionbio(&master, true).expect("make the pty non-blocking");
        let path = pty::ptsname(&master, [])
            .expect("name the pty")
            .into_string()
            .expect("a plain name");
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave =
            rustix::fs::open(&path, flags, Mode::empty()).expect("open the pty's other end");
        let pty = Self {
            master: master.into(),
            slave: slave.into(),
            path,
            screen: String::new(),
            seen: 0,
        };
        pty.resize(24, 80);
        pty
    }

    /// Has the command lead a new session, with this as its controlling terminal, stdin, stdout and
    /// stderr.
    pub fn attach<'ctx>(&self, launch: Launch<'ctx>) -> Launch<'ctx> {
        launch
            .called_by("setsid -c")
            .redirect(&format!("<>{} >&0 2>&0", self.path))
            .env("TERM", "dumb")
    }

    /// Returns the slave end, for a program that is not started with [`Pty::attach`].
    pub fn open_slave(&self) -> File {
        self.slave.try_clone().expect("copy the pty's other end")
    }

    /// Types the keys.
    pub fn press(&self, keys: &str) {
        (&self.master)
            .write_all(keys.as_bytes())
            .expect("type on the pty");
    }

    /// Types the line and a newline.
    pub fn enter(&self, line: &str) {
        self.press(&format!("{line}\n"));
    }

    /// Sets the window size.
    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&self.master, size).expect("resize the pty");
    }

    /// Waits for the text, and returns the output between the previous match and this one. Typed
    /// text is echoed, so it can match too.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let at = await_value(&format!("{text:?} on the terminal"), || {
            self.drain();
            self.screen[self.seen..].find(text)
        });
        let between = self.screen[self.seen..][..at].to_owned();
        self.seen += at + text.len();
        between
    }

    /// Returns whether the terminal echoes and edits lines, as it does when it is opened.
    pub fn is_cooked(&self) -> bool {
        let modes = termios::tcgetattr(&self.master).expect("read the pty's modes");
        modes
            .local_modes
            .contains(LocalModes::ECHO | LocalModes::ICANON)
    }

    /// Returns the foreground process group.
    pub fn foreground(&self) -> Option<i32> {
        termios::tcgetpgrp(&self.master)
            .ok()
            .map(|group| group.as_raw_nonzero().get())
    }

    fn drain(&mut self) {
        let mut bytes = Vec::new();
        // The read ends with "would block" once it has taken all the output.
        let _ = self.master.read_to_end(&mut bytes);
        self.screen.push_str(&String::from_utf8_lossy(&bytes));
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if thread::panicking() {
            self.drain();
            eprintln!("terminal:\n{}\n", self.screen.replace('\r', ""));
        }
    }
}
