//! How much memory the process may have. A container limits that by a job object.

use std::ptr::null_mut;

use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION as Limits,
    JobObjectExtendedLimitInformation, QueryInformationJobObject,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// The physical memory, or the limit of the process's job if that is less.
pub fn memory_limit() -> usize {
    let mut limits = Limits::default();
    let (place, size) = ((&raw mut limits).cast(), size_of::<Limits>() as u32);
    // SAFETY: the call writes only to `limits`, whose size it is told, and not at all for a process without a job.
    unsafe { QueryInformationJobObject(null_mut(), JobObjectExtendedLimitInformation, place, size, null_mut()) };
    within(&limits, physical_memory())
}

fn within(limits: &Limits, physical: usize) -> usize {
    let all = [
        (JOB_OBJECT_LIMIT_JOB_MEMORY, limits.JobMemoryLimit),
        (JOB_OBJECT_LIMIT_PROCESS_MEMORY, limits.ProcessMemoryLimit),
    ];
    let in_force = all.into_iter().filter(|(flag, _)| limits.BasicLimitInformation.LimitFlags & flag != 0);
    in_force.map(|(_, bytes)| bytes).fold(physical, usize::min)
}

fn physical_memory() -> usize {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call writes only to `status`, whose length it is told.
    let is_known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    if is_known { usize::try_from(status.ullTotalPhys).unwrap_or(usize::MAX) } else { 1 << 30 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_of_the_limits_that_are_in_force_counts() {
        let limit = |flags, physical| {
            let mut limits = Limits { JobMemoryLimit: 300, ProcessMemoryLimit: 200, ..Limits::default() };
            limits.BasicLimitInformation.LimitFlags = flags;
            within(&limits, physical)
        };
        let (job, both) = (JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_JOB_MEMORY | JOB_OBJECT_LIMIT_PROCESS_MEMORY);
        assert_eq!([limit(0, 900), limit(job, 900), limit(both, 900), limit(both, 100)], [900, 300, 200, 100]);
    }
}
