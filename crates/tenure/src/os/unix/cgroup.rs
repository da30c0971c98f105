//! The memory limit of the process's control group, version 1 or 2.
//!
//! `/proc/self/cgroup` names the group within its hierarchy, and `/proc/self/mountinfo` says which part of the
//! hierarchy is mounted where. Every ancestor's limit applies too, so the answer is the least on the way up.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// Version 1 spells "no limit" as `i64::MAX` rounded down to a page.
const UNLIMITED: u64 = 1 << 62;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

/// The limit, if there is one, as the file tree under `root` tells it.
pub fn memory_limit(root: &Path) -> Option<usize> {
    let groups = read(&root.join("proc/self/cgroup"))?;
    let mounts = read(&root.join("proc/self/mountinfo"))?;
    let mut limits = Vec::new();
    for (version, group) in groups.lines().filter_map(parse_group) {
        for mount in mounts.lines().filter_map(Mount::parse).filter(|mount| mount.version == version) {
            // A group outside the mounted subtree, or outside our namespace (`/..`), is not bound by what we can see.
            let Ok(below) = group.strip_prefix(&mount.subtree) else { continue };
            if below.components().all(|part| part != Component::ParentDir) {
                let top = root.join(mount.point.strip_prefix("/").unwrap_or(&mount.point));
                limits.extend(below.ancestors().filter_map(|ancestor| limit_of(&top.join(ancestor), version)));
            }
        }
    }
    limits.into_iter().min().filter(|&limit| (limit as u64) < UNLIMITED)
}

fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn limit_of(group: &Path, version: Version) -> Option<usize> {
    match version {
        Version::Two => read(&group.join("memory.max"))?.trim().parse().ok(),
        Version::One => {
            let own = read(&group.join("memory.limit_in_bytes")).and_then(|text| text.trim().parse().ok());
            // This one also covers the ancestors that are not mounted.
            let inherited = read(&group.join("memory.stat")).and_then(|text| {
                text.lines().find_map(|line| line.strip_prefix("hierarchical_memory_limit ")?.parse().ok())
            });
            own.into_iter().chain(inherited).min()
        }
    }
}

fn lists_memory(names: &str) -> bool {
    names.split(',').any(|name| name == "memory")
}

/// Reads `ID:CONTROLLERS:PATH`, if that hierarchy can limit memory.
fn parse_group(line: &str) -> Option<(Version, &Path)> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    match controllers {
        "" => Some((Version::Two, Path::new(path))),
        _ => lists_memory(controllers).then_some((Version::One, Path::new(path))),
    }
}

struct Mount {
    version: Version,
    subtree: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Reads `ID PARENT DEVICE SUBTREE POINT ... - TYPE SOURCE OPTIONS`, if that hierarchy can limit memory.
    fn parse(line: &str) -> Option<Mount> {
        let (place, filesystem) = line.split_once(" - ")?;
        let version = match filesystem.split_once(' ')? {
            ("cgroup2", _) => Version::Two,
            ("cgroup", rest) if lists_memory(rest.rsplit(' ').next()?) => Version::One,
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(|path| {
            path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\").into()
        });
        Some(Mount { version, subtree: paths.next()?, point: paths.next()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIFIED: &str = "30 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
    const HYBRID: &str = "29 23 0:25 / /cg/unified rw - cgroup2 cgroup2 rw\n\
                          31 23 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
                          32 23 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n";

    fn limit(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)].iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn a_version_2_container_sees_its_limit_at_the_top() {
        assert_eq!(limit("0::/\n", UNIFIED, &[("cg/memory.max", "4096\n")]), Some(4096));
        assert_eq!(limit("0::/\n", UNIFIED, &[("cg/memory.max", "max\n")]), None);
    }

    #[test]
    fn the_tightest_ancestor_wins_and_siblings_do_not_count() {
        let files = [
            ("cg/a/memory.max", "300\n"),
            ("cg/a/b:1/memory.max", "max\n"),
            ("cg/a/b:1/c/memory.max", "500\n"),
            ("cg/a/other/memory.max", "100\n"),
        ];
        assert_eq!(limit("0::/a/b:1/c\n", UNIFIED, &files), Some(300));
    }

    #[test]
    fn a_hybrid_layout_uses_the_version_1_memory_controller() {
        let (groups, file) = ("5:cpu,cpuacct:/x\n4:memory:/job\n0::/\n", "cg/memory/job/memory.limit_in_bytes");
        assert_eq!(limit(groups, HYBRID, &[(file, "8192\n")]), Some(8192));
        assert_eq!(limit(groups, HYBRID, &[(file, "9223372036854771712\n")]), None);
    }

    #[test]
    fn a_mounted_subtree_inherits_from_ancestors_out_of_sight() {
        let mounts = r"32 23 0:28 /pod\134x2d1/box /my\040groups ro - cgroup cgroup rw,memory";
        let files = [
            ("my groups/memory.limit_in_bytes", "9223372036854771712\n"),
            ("my groups/memory.stat", "cache 1\nhierarchical_memory_limit 700\n"),
        ];
        assert_eq!(limit(r"4:memory:/pod\x2d1/box", mounts, &files), Some(700));
    }

    #[test]
    fn a_group_outside_the_namespace_or_a_missing_tree_has_no_limit() {
        assert_eq!(limit("0::/../other\n", UNIFIED, &[("cg/memory.max", "4096\n")]), None);
        assert_eq!(limit("nonsense", "nonsense - cgroup2 x", &[]), None);
        assert_eq!(memory_limit(tempfile::tempdir().unwrap().path()), None);
    }
}
