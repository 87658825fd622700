//! What programs read about the machine, for a tool that has no `/proc` of its own.

use std::path::{Path, PathBuf};

/// The rest of the host's `/proc` shows other processes' command lines.
const FACTS: &str = "/proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version \
    /proc/filesystems /proc/vmstat /proc/cgroups /proc/sys/kernel/osrelease /proc/sys/kernel/ostype \
    /proc/sys/kernel/pid_max /proc/sys/kernel/threads-max /proc/sys/kernel/ngroups_max \
    /proc/sys/kernel/cap_last_cap /proc/sys/kernel/random/uuid /proc/sys/kernel/yama/ptrace_scope \
    /proc/sys/vm/overcommit_memory /proc/sys/vm/max_map_count /proc/sys/vm/mmap_min_addr /proc/sys/fs/inotify \
    /proc/sys/fs/nr_open /proc/sys/net/core/somaxconn /proc/sys/crypto/fips_enabled \
    /sys/kernel/mm/transparent_hugepage /sys/kernel/mm/hugepages /sys/devices/system/node";

/// The limits and use of a control group, in both versions. Its list of processes is left out.
const LIMITS: &str = "cgroup.controllers cpu.max cpu.weight cpu.stat cpuset.cpus cpuset.cpus.effective \
    memory.max memory.high memory.current memory.stat memory.swap.max pids.max cpu.cfs_quota_us \
    cpu.cfs_period_us cpu.shares memory.limit_in_bytes memory.soft_limit_in_bytes memory.usage_in_bytes \
    memory.use_hierarchy";

/// Without private mounts a program finds that these exist, and some then take a refusal as fatal.
pub fn files() -> Vec<PathBuf> {
    let mut files: Vec<_> = FACTS.split_ascii_whitespace().map(PathBuf::from).collect();
    // Each line holds a number, the controllers (none in version 2) and this process's group.
    for line in std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let root = Path::new("/sys/fs/cgroup").join(controllers);
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            files.extend(LIMITS.split_ascii_whitespace().map(|name| root.join(group).join(name)));
        }
    }
    files
}
