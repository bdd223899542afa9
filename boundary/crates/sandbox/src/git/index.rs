//! Lists the paths in a git index, as gitformat-index(5) describes it.

/// An entry starts with this many bytes of times, mode, owner and size.
const STAT_SIZE: usize = 40;

const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// This one is among the further flags.
const SKIP_WORK_TREE: u16 = 0x4000;

/// Calls `visit` with each path that git compares with the work tree. An object's name has
/// `hash_size` bytes. It stops, and returns nothing, at the first part that is not valid.
pub(super) fn for_each_compared_path(
    index: &[u8],
    hash_size: usize,
    mut visit: impl FnMut(&[u8]),
) -> Option<()> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    let count = u32::from_be_bytes(take(&mut rest)?);
    let mut path = Vec::new();
    for _ in 0..count {
        let size_before = rest.len();
        rest = rest.get(STAT_SIZE + hash_size..)?;
        let flags = u16::from_be_bytes(take(&mut rest)?);
        let mut more_flags = 0;
        if flags & HAS_MORE_FLAGS != 0 {
            more_flags = u16::from_be_bytes(take(&mut rest)?);
        }
        // Version 4 stores only how a path differs from the one before it.
        let mut shared = 0;
        if version == 4 {
            shared = path.len().checked_sub(take_number(&mut rest)?)?;
        }
        let end = rest.iter().position(|&byte| byte == 0)?;
        if shared + end > libc::PATH_MAX as usize {
            return None;
        }
        path.truncate(shared);
        path.extend(&rest[..end]);
        rest = &rest[end + 1..];
        if version != 4 {
            let size = size_before - rest.len();
            rest = rest.get(size.next_multiple_of(8) - size..)?;
        }
        if flags & ASSUME_UNCHANGED == 0 && more_flags & SKIP_WORK_TREE == 0 {
            visit(&path);
        }
    }
    Some(())
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (bytes, after) = rest.split_first_chunk()?;
    *rest = after;
    Some(*bytes)
}

/// Takes a number that has 7 bits in each byte. Each further byte also adds one to those before it.
fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let [byte] = take(rest)?;
        number += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
