//! Giving up capabilities, in the command's process.

use boundary_sys::error::{Step, StepError};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};

pub fn drop_all() -> Result<(), StepError> {
    let none = CapabilitySet::empty();
    set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )
    .step("drop capabilities")
}

/// While the process may still do this. Where it never could, no-new-privileges does as well.
pub fn empty_bounding_set() {
    for number in 0..u64::BITS {
        // The kernel refuses the first number past its last capability.
        if remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << number))
            .is_err()
        {
            break;
        }
    }
}
