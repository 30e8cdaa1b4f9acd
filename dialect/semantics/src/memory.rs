//! How much memory there is. Linux may grant an allocation that it cannot back, and kill the process later.

use std::path::Path;
use std::sync::LazyLock;

/// Whether this many bytes are within the machine's memory and swap, and within the process's control groups.
pub fn could_hold(bytes: usize) -> bool {
    static CAPACITY: LazyLock<Option<usize>> =
        LazyLock::new(|| capacity(|path| std::fs::read_to_string(path).unwrap_or_default()));
    CAPACITY.is_none_or(|capacity| bytes <= capacity)
}

fn capacity(read: impl Fn(&Path) -> String) -> Option<usize> {
    let (figures, groups) = (read("/proc/meminfo".as_ref()), read("/proc/self/cgroup".as_ref()));
    let figure = |name: &str| {
        let kibibytes = figures.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
        kibibytes.trim().parse::<usize>().ok()?.checked_mul(1024)
    };
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let limit = |group| read(&Path::new("/sys/fs/cgroup").join(group).join("memory.max")).trim().parse().ok();
    let memory = Path::new(group).ancestors().filter_map(limit).chain(figure("MemTotal:")).min()?;
    Some(memory.saturating_add(figure("SwapTotal:").unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_counts() {
        let with_limit = |limit: &str| {
            capacity(|path| {
                String::from(match path.to_str().unwrap() {
                    "/proc/meminfo" => "MemTotal:     8 kB\nSwapTotal:    1 kB\n",
                    "/proc/self/cgroup" => "0::/job/step\n",
                    "/sys/fs/cgroup/job/memory.max" => limit,
                    _ => "max\n",
                })
            })
        };
        assert_eq!(["max\n", "4096\n", "9000\n"].map(with_limit), [9216, 5120, 9216].map(Some));
        assert_eq!(capacity(|_| String::new()), None);
    }
}
