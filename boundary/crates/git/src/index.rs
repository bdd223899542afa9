//! Lists the entries of a git index, as gitformat-index(5) describes it.

/// An entry starts with this many bytes of times, mode, owner and size.
const STAT_SIZE: usize = 40;
const MODE_OFFSET: usize = 24;

const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_MORE_FLAGS: u16 = 0x4000;
/// This one is among the further flags.
const SKIP_WORK_TREE: u16 = 0x4000;

/// These bits of the flags hold the length of the path, or are all set for a longer one.
const PATH_LENGTH: u16 = 0x0fff;
/// Each path is rebuilt from the one before it, so without a limit the work could be quadratic.
const MAX_PATH_LENGTH: usize = 4096;

/// What an index says of one path, without the times that git only caches there.
pub struct Entry<'a> {
    pub path: &'a [u8],
    pub mode: u32,
    /// The name of the object that holds the content.
    pub object: &'a [u8],
    /// The flags, which include the stage of a merge, and then the further flags.
    pub flags: [u16; 2],
}

impl Entry<'_> {
    /// Returns whether git compares this path with the work tree.
    pub fn is_compared(&self) -> bool {
        self.flags[0] & ASSUME_UNCHANGED == 0 && self.flags[1] & SKIP_WORK_TREE == 0
    }
}

/// Returns the size of an object's name with which the index is valid: that of SHA-1 or SHA-256.
pub fn hash_size(index: &[u8]) -> Option<usize> {
    let is_valid = |size: &usize| for_each_entry(index, *size, |_| {}).is_some();
    [20, 32].into_iter().find(is_valid)
}

/// Calls `visit` with each entry, and returns the extensions that follow them. An object's name has
/// `hash_size` bytes. It stops, and returns nothing, at the first part that is not valid.
pub fn for_each_entry(
    index: &[u8],
    hash_size: usize,
    mut visit: impl FnMut(Entry),
) -> Option<&[u8]> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    let count = u32::from_be_bytes(take(&mut rest)?);
    let mut path = Vec::new();
    for _ in 0..count {
        let size_before = rest.len();
        let mode = u32::from_be_bytes(take(&mut rest.get(MODE_OFFSET..)?)?);
        let object;
        (object, rest) = rest.get(STAT_SIZE..)?.split_at_checked(hash_size)?;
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
        let length = shared + end;
        let stated_length = usize::from(flags & PATH_LENGTH);
        if length > MAX_PATH_LENGTH || stated_length != length.min(PATH_LENGTH.into()) {
            return None;
        }
        path.truncate(shared);
        path.extend(&rest[..end]);
        rest = &rest[end + 1..];
        if version != 4 {
            let size = size_before - rest.len();
            rest = rest.get(size.next_multiple_of(8) - size..)?;
        }
        visit(Entry {
            path: &path,
            mode,
            object,
            flags: [flags, more_flags],
        });
    }
    Some(rest)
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
