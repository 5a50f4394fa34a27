//! A unix socket in a private folder, and signals.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

const SOCKET: &str = "plugin";
const PARENT_POLL: Duration = Duration::from_millis(200);

/// Dropping it removes the socket.
pub struct Listener {
    socket: UnixListener,
    folder: TempDir,
}

impl Listener {
    pub fn bind() -> io::Result<Self> {
        let named = std::env::var_os("PLUGIN_UNIX_SOCKET_DIR").filter(|folder| !folder.is_empty());
        // A socket's path has about 100 bytes, which a deep TMPDIR uses up.
        Self::bind_in(&named.map_or_else(std::env::temp_dir, PathBuf::from)).or_else(|_| Self::bind_in("/tmp".as_ref()))
    }

    fn bind_in(parent: &Path) -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("kueue").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        if folder.path().to_str().is_none_or(|path| path.contains(['|', '\n'])) {
            return Err(io::Error::other("the path cannot be written in the handshake line"));
        }
        Ok(Self { socket: UnixListener::bind(folder.path().join(SOCKET))?, folder })
    }

    /// As the handshake line has it.
    pub fn address(&self) -> String {
        format!("unix|{}", self.folder.path().join(SOCKET).display())
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.socket.accept().await?.0)
    }
}

/// Ends on SIGTERM or when Terraform has died. From this call on SIGINT does not end the process: Ctrl-C reaches the
/// whole process group, and Terraform waits for the state that we reached.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    // A handler stays installed after its stream is dropped.
    drop(signal(SignalKind::interrupt())?);
    let mut terminate = signal(SignalKind::terminate())?;
    let parent = parent_id();
    Ok(
        async move { while parent_id() == parent && tokio::time::timeout(PARENT_POLL, terminate.recv()).await.is_err() {} },
    )
}
