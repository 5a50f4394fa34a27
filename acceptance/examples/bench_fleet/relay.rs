//! A TCP relay that counts bytes. It leaves TLS alone, so it costs each contender the same copy and no more.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use acceptance::prelude::*;

pub struct Relay {
    pub access: Access,
    bytes: Arc<AtomicU64>,
}

impl Relay {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let server: SocketAddr = cluster.access().host.trim_start_matches("https://").parse()?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let access = Access { host: format!("https://{}", listener.local_addr()?), ..cluster.access().clone() };
        let bytes = Arc::default();
        let counter = Arc::downgrade(&bytes);
        thread::spawn(move || accept(&listener, server, &counter));
        Ok(Self { access, bytes })
    }

    /// In both directions, so far.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}

fn accept(listener: &TcpListener, server: SocketAddr, counter: &Weak<AtomicU64>) -> io::Result<()> {
    for client in listener.incoming() {
        // Once the lab is gone, its port may be someone else's.
        let Some(bytes) = counter.upgrade() else { break };
        let (client, server) = (client?, TcpStream::connect(server)?);
        for (from, to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            to.set_nodelay(true)?;
            let bytes = bytes.clone();
            thread::spawn(move || copy(from, to, &bytes));
        }
    }
    Ok(())
}

fn copy(mut from: TcpStream, mut to: TcpStream, bytes: &AtomicU64) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        bytes.fetch_add(length as u64, Ordering::Relaxed);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
