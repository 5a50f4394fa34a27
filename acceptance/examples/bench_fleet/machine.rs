//! What Linux tells of the machine and its processes.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Linux reports CPU time in hundredths of a second, whatever the kernel's own clock.
const TICKS: f64 = 100.0;

pub fn describe() -> String {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let memory = bytes("/proc/meminfo", "MemTotal").unwrap_or_default();
    format!("{} cores of {model}, {:.0} GB of memory", cores(), memory / 1e9)
}

/// The relays and the simulator hold a socket for every connection.
pub fn lift_open_file_limit() -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// Waits until the cores are mostly idle, since an API server stays busy for a while after it gets new CRDs.
pub fn settle(seconds: u64) {
    let idle = || fs::read_to_string("/proc/uptime").ok()?.split_whitespace().nth(1)?.parse::<f64>().ok();
    let (start, window) = (Instant::now(), Duration::from_millis(500));
    while start.elapsed().as_secs() < seconds {
        let before = idle();
        thread::sleep(window);
        let enough = 0.75 * window.as_secs_f64() * cores() as f64;
        if before.zip(idle()).is_none_or(|(before, after)| after - before >= enough) {
            return;
        }
    }
}

pub struct Process {
    pub name: String,
    pub parent: u32,
    /// Seconds, without its children's.
    pub cpu: f64,
}

pub fn process(id: u32) -> Option<Process> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').take(13).collect();
    let number = |position: usize| fields.get(position)?.parse::<u32>().ok();
    Some(Process { name: name.to_owned(), parent: number(1)?, cpu: f64::from(number(11)? + number(12)?) / TICKS })
}

/// The id that was given out last. While it stays the same, there is no new process to look for.
pub fn newest_id() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

pub fn process_ids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The most resident memory that a process has had, in bytes.
pub fn peak_memory(id: u32) -> Option<f64> {
    bytes(&format!("/proc/{id}/status"), "VmHWM")
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn bytes(path: &str, name: &str) -> Option<f64> {
    Some(field(path, name)?.strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0)
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}
