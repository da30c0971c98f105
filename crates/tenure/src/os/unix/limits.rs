//! How much memory and address space Linux allows the process now. Any of these limits may change while it runs.

use std::fs;
use std::path::Path;

use super::{ANONYMOUS, cgroup, map, page_size, physical_memory, pointer, release};

/// The mappings that are left for `malloc`, whose failure would abort.
const SPARE_MAPPINGS: usize = 16;

/// The machine's physical memory, the container's limit, or what strict overcommit has left, whichever is least.
pub fn memory_limit() -> usize {
    memory_limit_under(Path::new("/"))
}

fn memory_limit_under(root: &Path) -> usize {
    let uncommitted = || {
        let sizes = fs::read_to_string(root.join("proc/meminfo")).ok()?;
        let left = kibibytes_named(&sizes, "CommitLimit:")?.saturating_sub(kibibytes_named(&sizes, "Committed_AS:")?);
        Some(left.saturating_mul(1024))
    };
    let limits = [cgroup::memory_limit(root), is_overcommit_strict_under(root).then(uncommitted).flatten()];
    limits.into_iter().flatten().fold(physical_memory(), usize::min)
}

/// Whether the kernel charges for every writable page, touched or not.
pub(super) fn is_overcommit_strict() -> bool {
    is_overcommit_strict_under(Path::new("/"))
}

fn is_overcommit_strict_under(root: &Path) -> bool {
    fs::read(root.join("proc/sys/vm/overcommit_memory")).is_ok_and(|mode| mode.starts_with(b"2"))
}

/// The bytes that `ulimit -v` and `ulimit -d` still allow the process to map, if either is set.
pub fn quota_left() -> Option<usize> {
    Quota::all().into_iter().flatten().map(Quota::left).min()
}

/// Whether those quotas would leave `spare` bytes once `reserved` ones are made writable; `None` if neither is set, or if
/// the system does not say what is in use.
pub fn quotas_leave(spare: usize, reserved: usize) -> Option<bool> {
    leave(Quota::all(), spare, reserved)
}

fn leave([space, data]: [Option<Quota>; 2], spare: usize, reserved: usize) -> Option<bool> {
    let needs = [space.zip(Some(spare)), data.zip(Some(spare.saturating_add(reserved)))];
    needs.into_iter().flatten().map(|(quota, need)| quota.used.map(|_| quota.left() >= need)).min()?
}

#[derive(Clone, Copy)]
struct Quota {
    whole: usize,
    used: Option<usize>,
}

impl Quota {
    /// Those on address space and on data.
    fn all() -> [Option<Self>; 2] {
        let mut status = None;
        [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")].map(|(resource, line)| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: The call writes only to `limit`.
            unsafe { libc::getrlimit(resource, &mut limit) };
            (limit.rlim_cur != libc::RLIM_INFINITY).then(|| {
                let status = status.get_or_insert_with(|| fs::read("/proc/self/status").unwrap_or_default());
                Self { whole: limit.rlim_cur as usize, used: size_named(&String::from_utf8_lossy(status), line) }
            })
        })
    }

    fn left(self) -> usize {
        self.whole.saturating_sub(self.used.unwrap_or(0))
    }
}

/// Whether `count` more threads would leave the host a quarter of its address space and of its data, and some mappings.
///
/// A thread takes a stack and its guard, and glibc gives it an arena of 64 MiB in two more mappings, of which only a little
/// is data. If that fails, so may its every allocation, which aborts.
pub fn has_room_for_threads(count: usize) -> bool {
    let leaves_a_quarter =
        |quota: Option<Quota>, each: usize| quota.is_none_or(|it| it.left() >= it.whole / 4 + count * each);
    let [space, data] = Quota::all();
    leaves_a_quarter(space, 66 << 20) && leaves_a_quarter(data, 3 << 20) && can_map(SPARE_MAPPINGS + 4 * count)
}

/// Whether the heap may add a mapping.
pub fn has_room_for_mapping() -> bool {
    can_map(SPARE_MAPPINGS + 2)
}

/// Whether `vm.max_map_count` allows `count` more mappings. Trying is quicker than counting those that there are.
fn can_map(count: usize) -> bool {
    let (page, bytes) = (page_size(), (count + 1) * page_size());
    // SAFETY: The range is this function's own.
    unsafe {
        let Ok(start) = map(0, bytes, libc::PROT_NONE, ANONYMOUS, -1) else { return false };
        let mut odd_pages = (start + page..start + bytes).step_by(2 * page);
        let is_allowed = odd_pages.all(|odd| libc::mprotect(pointer(odd), page, libc::PROT_READ) == 0);
        release(start..start + bytes);
        is_allowed
    }
}

/// Reads the line `NAME 123 kB`.
fn size_named(text: &str, name: &str) -> Option<usize> {
    Some(kibibytes_named(text, name)?.saturating_mul(1024))
}

fn kibibytes_named(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name))?.trim().strip_suffix(" kB")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_whose_use_is_unknown_promises_nothing() {
        let quota = |used| Some(Quota { whole: 100, used });
        assert_eq!(
            [50, 51].map(|reserved| leave([quota(Some(40)), quota(Some(40))], 10, reserved)),
            [Some(true), Some(false)]
        );
        assert_eq!([leave([quota(None), None], 10, 0), leave([None, None], 10, 0)], [None, None]);
    }

    #[test]
    fn the_limit_follows_the_container_and_strict_overcommit_as_they_change() {
        let root = tempfile::tempdir().unwrap();
        let limit_after_writing = |name: &str, text: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            memory_limit_under(root.path())
        };
        limit_after_writing("proc/self/cgroup", "0::/\n");
        limit_after_writing("proc/self/mountinfo", "30 23 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
        assert_eq!(limit_after_writing("cg/memory.max", "4096\n"), 4096);
        assert_eq!(limit_after_writing("cg/memory.max", "8192\n"), 8192);
        assert_eq!(limit_after_writing("proc/meminfo", "CommitLimit:    9 kB\nCommitted_AS:   7 kB\n"), 8192);
        assert_eq!(limit_after_writing("proc/sys/vm/overcommit_memory", "2\n"), 2048);
    }
}
