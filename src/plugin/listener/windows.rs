//! A loopback port, and console events.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::signal::windows::{ctrl_c, ctrl_close};

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub fn bind() -> io::Result<Self> {
        let port = |name| std::env::var(name).ok().and_then(|port| port.parse::<u16>().ok());
        let ports = port("PLUGIN_MIN_PORT").unwrap_or(0)..=port("PLUGIN_MAX_PORT").unwrap_or(u16::MAX);
        let addresses: Vec<_> = ports.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))).collect();
        let socket = std::net::TcpListener::bind(addresses.as_slice())?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket: TcpListener::from_std(socket)? })
    }

    /// As the handshake line has it.
    pub fn address(&self) -> String {
        format!("tcp|{}", self.address)
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let (stream, _) = self.socket.accept().await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// Ends when the console closes. Ctrl-C does not end the process: Terraform waits for the state that we reached.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (interrupt, mut close) = (ctrl_c()?, ctrl_close()?);
    Ok(async move {
        close.recv().await;
        drop(interrupt);
    })
}
