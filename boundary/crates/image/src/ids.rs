//! Says which ids of the host stand for the users and groups of an image.

use serde::{Deserialize, Serialize};

/// The host's ids that stand for an image's ids from 1 on. Its id 0 is always the caller's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdRange {
    pub first_uid: u32,
    pub first_gid: u32,
}

impl IdRange {
    /// The number of ids in a range, which is also the highest id that an image can use.
    pub const COUNT: u32 = 65_535;

    pub fn has_uid(self, host_uid: u32) -> bool {
        host_uid.wrapping_sub(self.first_uid) < Self::COUNT
    }

    pub fn has_gid(self, host_gid: u32) -> bool {
        host_gid.wrapping_sub(self.first_gid) < Self::COUNT
    }
}
