//! An HTTP `CONNECT` proxy, for the provider's `proxy_url`.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::runtime::{block_on, spawn};
use crate::server::{TUNNEL_OPEN, TUNNEL_REFUSED, is_loopback, read_connect};

/// Tunnels to loopback, and nowhere else.
pub struct ConnectProxy {
    url: String,
    tunnels: Arc<AtomicUsize>,
    _stops: DropGuard,
}

impl ConnectProxy {
    pub fn start() -> Result<Self> {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let url = format!("http://{}", listener.local_addr()?);
        let (tunnels, stop) = (Arc::<AtomicUsize>::default(), CancellationToken::new());
        let (count, connections) = (tunnels.clone(), stop.clone());
        spawn(&stop, async move {
            while let Ok((stream, _)) = listener.accept().await {
                spawn(&connections, tunnel(stream, count.clone()));
            }
        });
        Ok(Self { url, tunnels, _stops: stop.drop_guard() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// How many tunnels it has opened.
    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::Relaxed)
    }
}

async fn tunnel(mut client: TcpStream, count: Arc<AtomicUsize>) -> Result<()> {
    let target = read_connect(&mut client).await?;
    let (host, _) = target.rsplit_once(':').context("no port")?;
    let server = if is_loopback(host) { TcpStream::connect(&target).await.ok() } else { None };
    let Some(mut server) = server else { return Ok(client.write_all(TUNNEL_REFUSED).await?) };
    count.fetch_add(1, Ordering::Relaxed);
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    client.write_all(TUNNEL_OPEN).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
