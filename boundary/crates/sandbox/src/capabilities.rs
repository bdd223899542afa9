//! Drops the capabilities of the command's process.
//!
//! This code runs between `vfork` and `exec`, where nothing may allocate. It therefore uses rustix
//! and not the `caps` crate, whose sets and errors live on the heap.

use boundary_sys::error::{Step, StepError};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};

/// Root keeps these in an image, where they hold only for the ids of its user namespace. None of
/// them reaches a mount, the network's rules or the memory of another process.
pub(crate) const OF_ROOT_IN_IMAGE: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// Empties the effective, permitted and inheritable sets.
pub fn drop_all() -> Result<(), StepError> {
    keep_only(CapabilitySet::empty())
}

pub(crate) fn keep_only(kept: CapabilitySet) -> Result<(), StepError> {
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets).step("drop capabilities")
}

/// Takes all but `kept` from the bounding set. This takes `CAP_SETPCAP`, so it must precede a change
/// of user.
///
/// A failure is ignored: in a process that never had that capability, no-new-privileges keeps
/// `exec` from granting any.
pub(crate) fn limit_bounding_set(kept: CapabilitySet) {
    for number in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << number);
        // The kernel refuses the first number past its last capability.
        if !kept.contains(capability) && remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
}
