//! A fleet too large to run: one real worker, which the simulator repeats, and a manager that really holds them all.

use acceptance::prelude::*;
use acceptance::{SIMULATED_DOMAIN, SOURCE, Simulator, load};

use super::LATENCY;

/// The most workers that Kueue allows in one MultiKueueConfig.
const GROUP: usize = 20;

pub struct SimulatedFleet {
    pub tf: Terraform,
    pub workers: Simulator,
    pub manager: Simulator,
    pub lab: Lab,
}

pub fn name(number: usize) -> String {
    format!("worker-{number:05}")
}

impl SimulatedFleet {
    /// The count includes the manager. `queues` is what goes beside the installs and `kueue_multikueue`.
    pub fn start(clusters: usize, queues: &str) -> Result<Self> {
        let lab = Lab::start(Needs::fleet(1).upstream().stand_ins())?;
        let tf = lab.terraform(&load::installs("10m"))?;
        tf.install_binary()?;
        tf.write("queues.tf", queues)?;
        tf.write("multikueue.tf", multikueue(&["worker1".to_owned()]))?;
        tf.apply()?;

        let (workers, manager) =
            (Simulator::start(&lab["worker1"], LATENCY)?, Simulator::start(&lab["manager"], LATENCY)?);
        let names: Vec<_> = (1..clusters).map(name).collect();
        tf.write("terraform.tfstate", widened(serde_json::from_str(&tf.state())?, &names)?.to_string())?;
        tf.write("multikueue.tf", multikueue(&names))?;
        // The manager gets its connections to all workers, and the sum of their quota.
        tf.write("lab.tf", provider_block(lab["manager"].access(), &workers, clusters))?;
        workers.rehearse();
        tf.apply()?;
        tf.write("lab.tf", provider_block(&manager.access(0), &workers, clusters))?;
        Ok(Self { tf, workers, manager, lab })
    }

    pub fn rehearse(&self) {
        [&self.workers, &self.manager].into_iter().for_each(Simulator::rehearse);
    }

    pub fn replay(&self, restart: Duration) {
        [&self.workers, &self.manager].into_iter().for_each(|simulator| simulator.replay(restart));
    }

    pub fn requests(&self) -> Result<usize> {
        Ok(self.workers.requests()? + self.manager.requests()?)
    }
}

fn multikueue(workers: &[String]) -> String {
    let groups =
        workers.chunks(GROUP).enumerate().map(|(n, names)| (format!("group-{n}"), json!({ "workers": names })));
    let connections =
        workers.iter().map(|name| (name, json!({ "host": format!("https://{name}.{SIMULATED_DOMAIN}") })));
    let (groups, connections) = (hcl(groups.collect::<Value>()), hcl(connections.collect::<Value>()));
    format!(
        r#"
        resource "kueue_multikueue" "this" {{
          groups      = {groups}
          connections = {connections}
          depends_on  = [kueue_config.this]
        }}
        "#
    )
}

fn provider_block(manager: &Access, workers: &Simulator, clusters: usize) -> String {
    let mut entries: Value = (1..clusters).map(|number| (name(number), workers.access(number).attributes())).collect();
    entries["manager"] = manager.attributes();
    entries["manager"]["role"] = "manager".into();
    let clusters = hcl(entries);
    format!(
        r#"
        terraform {{
          required_providers {{
            kueue = {{ source = "{SOURCE}" }}
          }}
        }}

        provider "kueue" {{
          fleet    = "lab"
          clusters = {clusters}
        }}
        "#
    )
}

/// The state with the real worker's entries repeated for each simulated one.
fn widened(mut state: Value, workers: &[String]) -> Result<Value> {
    let resources = state["resources"].as_array_mut().context("the state has no resources")?;
    let instances = resources.iter_mut().filter_map(|resource| resource["instances"].as_array_mut()).flatten();
    for attributes in instances.filter_map(|instance| instance["attributes"].as_object_mut()) {
        for by_cluster in attributes.values_mut().filter_map(Value::as_object_mut) {
            if let Some(entry) = by_cluster.remove("worker1") {
                by_cluster.extend(workers.iter().map(|name| (name.clone(), entry.clone())));
            }
        }
    }
    Ok(state)
}
