//! Drops the capabilities of the command's process.
//!
//! This code runs between `vfork` and `exec`, where nothing may allocate. It therefore uses rustix
//! and not the `caps` crate, whose sets and errors live on the heap.

use boundary_sys::error::{Step, StepError};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};

/// Empties the effective, permitted and inheritable sets.
pub fn drop_all() -> Result<(), StepError> {
    let sets = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets).step("drop capabilities")
}

/// Empties the bounding set. This takes `CAP_SETPCAP`, so it must precede a change of user.
///
/// A failure is ignored: in a process that never had that capability, no-new-privileges keeps
/// `exec` from granting any.
pub fn empty_bounding_set() {
    for number in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << number);
        // The kernel refuses the first number past its last capability.
        if remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
}
