//! Gives an ordinary user's process the rights that root has, over that user's files alone.

use std::os::fd::AsFd;
use std::sync::OnceLock;

use boundary_image::IdRange;
use boundary_sys::sandbox::unshare;
use rustix::process::geteuid;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::id_maps::IdMaps;
use super::mapping::{PendingMaps, create};
use crate::spec::id_range;

/// Lets this process read and change all that its user and the users of its images own, whatever
/// the modes are. It does so by entering a user namespace in which every id keeps its number. Where
/// that is refused, such a file causes an error.
///
/// Returns the range of ids that the process can now use, or else the reason why it has none.
pub(crate) fn override_own_permissions() -> Result<IdRange, &'static str> {
    static RESULT: OnceLock<Result<IdRange, &'static str>> = OnceLock::new();
    *RESULT.get_or_init(|| {
        if geteuid().is_root() {
            return id_range::find();
        }
        let range = id_range::find().and_then(enter_with_range);
        if range.is_err()
            && let Ok(maps) = PendingMaps::new(IdMaps::own())
            && unshare(UnshareFlags::NEWUSER).is_ok()
        {
            let _ = maps.finish_from_inside();
        }
        range
    })
}

fn enter_with_range(range: IdRange) -> Result<IdRange, &'static str> {
    const REFUSED: &str = "a user namespace with the delegated ids was refused";
    let namespace = create(IdMaps::own_and(range)).map_err(|_| REFUSED)?;
    let user = Some(LinkNameSpaceType::User);
    move_into_link_name_space(namespace.as_fd(), user).map_err(|_| REFUSED)?;
    Ok(range)
}
