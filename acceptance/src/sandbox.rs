//! A temporary folder and a process group that both end with their owner, even when it is killed.
//!
//! A shell leads the group and reads a pipe that only this process holds. When the pipe closes, the shell kills the
//! group. A second shell waits for the first in the same way, and then removes the folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

const LEADER: &str = "trap '' TERM; read _; kill -s KILL 0";
const JANITOR: &str = r#"trap '' TERM; read _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A folder for files, and a process group for programs.
pub struct Sandbox {
    dir: PathBuf,
    leader: Child,
    janitor: Child,
}

impl Sandbox {
    /// A sandbox in the system's temporary folder.
    pub fn new() -> Result<Self> {
        Self::under(&std::env::temp_dir())
    }

    /// A sandbox in memory where there is room. Containers often have too little for etcd's preallocated log.
    pub(crate) fn in_memory() -> Result<Self> {
        let memory = Path::new("/dev/shm");
        match rustix::fs::statvfs(memory) {
            Ok(space) if space.f_bavail.saturating_mul(space.f_frsize) > 2 << 30 => Self::under(memory),
            _ => Self::new(),
        }
    }

    fn under(parent: &Path) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("kueue-lab-").permissions(private).tempdir_in(parent)?;
        let shell = |script| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script, "lab"]).process_group(0).stderr(Stdio::null());
            command
        };
        let mut leader = shell(LEADER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let leader_alive = leader.stdout.take().context("the supervisor has no output")?;
        let janitor = shell(JANITOR).arg(dir.path()).stdin(leader_alive).stdout(Stdio::null()).spawn()?;
        Ok(Self { dir: dir.keep(), leader, janitor })
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        fs::write(&path, content).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// Replaces a file in one step, for a reader that may look at any time.
    pub(crate) fn replace(&self, name: impl AsRef<Path>, content: &str) -> Result<()> {
        Ok(fs::rename(self.write("replacement", content)?, self.dir.join(name))?)
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: impl AsRef<Path>, body: &str) -> Result<PathBuf> {
        // A file that this process has had open for writing may still be open in another thread's forked child, and
        // executing it then fails with "text file busy". So a child writes it.
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        let write = r##"printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""##;
        output(self.command("/bin/sh").args(["-c", write, "lab"]).arg(&path).arg(body))?;
        Ok(path)
    }

    /// A command in the group. Of the caller's environment it gets only `PATH`, so no kubeconfig or proxy leaks in.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", &self.dir).env("TMPDIR", &self.dir).current_dir(&self.dir).stdin(Stdio::null());
        command.process_group(Pid::from_child(&self.leader).as_raw_nonzero().get());
        command
    }

    /// Starts a server whose output goes to `<name>.log`.
    pub(crate) fn start(&self, name: &str, command: &mut Command) -> Result<Server> {
        let log = self.dir.join(format!("{name}.log"));
        let file = File::create(&log)?;
        let child =
            command.stdout(file.try_clone()?).stderr(file).spawn().with_context(|| format!("starting {name}"))?;
        Ok(Server { name: name.to_owned(), child, log })
    }

    /// Signals one process, if it is still in the group.
    pub(crate) fn signal(&self, pid: i32, signal: Signal) -> Result<()> {
        let member = Pid::from_raw(pid).filter(|pid| getpgid(Some(*pid)) == Ok(Pid::from_child(&self.leader)));
        Ok(kill_process(member.context("the process has ended")?, signal)?)
    }

    /// Asks every program in the group to stop.
    pub(crate) fn terminate(&self) {
        let _ = kill_process_group(Pid::from_child(&self.leader), Signal::TERM);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.leader.wait();
        let _ = self.janitor.wait();
    }
}

/// A long-running program, killed when dropped.
pub(crate) struct Server {
    name: String,
    child: Child,
    pub log: PathBuf,
}

impl Server {
    pub fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Fails, with the end of its log, if the program has exited.
    pub fn check(&mut self) -> Result<()> {
        match self.exit() {
            Some(status) => bail!("{} ended ({status}):\n{}", self.name, self.last_lines()),
            None => Ok(()),
        }
    }

    pub fn last_lines(&self) -> String {
        tail(&fs::read_to_string(&self.log).unwrap_or_default(), 15)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("running {program}"))?;
    if !output.status.success() {
        bail!("{program} failed ({}):\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The last lines of a text.
pub(crate) fn tail(text: &str, count: usize) -> String {
    text.split_inclusive('\n').skip(text.lines().count().saturating_sub(count)).collect()
}

/// Quotes a path or a text for a shell.
pub(crate) fn quoted(text: impl AsRef<OsStr>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
