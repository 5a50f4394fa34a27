//! A lab whose clusters are each behind a relay, so that a step's requests and traffic can be counted.

use acceptance::Request;
use acceptance::prelude::*;

use crate::Options;
use crate::contender::Target;
use crate::meter::Timing;
use crate::relay::Relay;

/// One run of one step. The counts are those of the cluster that had the most.
pub struct Sample {
    pub timing: Timing,
    pub requests: f64,
    pub writes: f64,
    pub bytes: f64,
}

pub struct Arena {
    pub lab: Lab,
    pub relays: Vec<Relay>,
    pub targets: Vec<Target>,
    prints_requests: bool,
}

impl Arena {
    pub fn start(options: &Options, needs: Needs) -> Result<Self> {
        let lab = Lab::start(needs.upstream().stand_ins().audit())?;
        let relays = lab.clusters().map(Relay::start).collect::<Result<Vec<_>>>()?;
        let target = |(cluster, relay): (&Cluster, &Relay)| {
            let name = cluster.name().to_owned();
            Ok(Target {
                kubeconfig: lab.files().write(format!("relayed/{name}"), relay.access.kubeconfig(&name))?,
                name,
            })
        };
        let targets = lab.clusters().zip(&relays).map(target).collect::<Result<_>>()?;
        Ok(Self { lab, relays, targets, prints_requests: options.requests })
    }

    /// A working folder in which this provider goes through the relays.
    pub fn terraform(&self, main: &str) -> Result<Terraform> {
        let tf = self.lab.terraform(main)?;
        tf.install_binary()?;
        for Target { name, kubeconfig } in &self.targets {
            tf.set(name, "config_path", kubeconfig.to_string_lossy())?;
        }
        tf.init()?;
        Ok(tf)
    }

    pub fn measure(&self, step: impl FnOnce() -> Result<Timing>) -> Result<Sample> {
        let (audit, before) = (self.lab.mark()?, self.relays.iter().map(Relay::bytes).collect::<Vec<_>>());
        let timing = step()?;
        let bytes = self.relays.iter().zip(before).map(|(relay, before)| relay.bytes() - before).max();
        let requests = audit.requests()?;
        let by_cluster = || requests.chunk_by(|a, b| a.cluster == b.cluster);
        let busiest = by_cluster().max_by_key(|all| all.len()).unwrap_or_default();
        if self.prints_requests {
            busiest.iter().for_each(|request| println!("    {:.3} {request:?}", request.received));
        }
        let writes = by_cluster().map(|all| all.iter().filter(|one| Request::is_write(one)).count()).max();
        Ok(Sample {
            timing,
            requests: busiest.len() as f64,
            writes: writes.unwrap_or(0) as f64,
            bytes: bytes.unwrap_or(0) as f64,
        })
    }
}
