//! Loopback ports for programs that must be told their port in advance.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use anyhow::{Context, Result};

/// A TCP port that no other lab takes while this value lives.
///
/// The claim is a UDP socket of the same number, which the system frees however the process ends. The range lies below
/// the ephemeral ports, so no outgoing connection takes the port either.
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    /// Claims a free port.
    pub fn claim() -> Result<Self> {
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            drop(TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?);
            Some(Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(fastrand::u16(20000..32000))).context("no free port on loopback")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}
