//! The devices that drivers publish through Dynamic Resource Allocation (DRA), counted by DeviceClass and node.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube_cel::KubeCelExt;
use kube_cel::cel::{Context, Program, Value};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Cluster, Detail, Error, Kind, Nodes, Query};
use crate::syntax::json::Lookup;

type Labels = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceSlice {
    spec: SliceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: String,
    node_name: Option<String>,
    pool: PoolVersion,
    devices: Option<Vec<Json>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolVersion {
    name: String,
    generation: i64,
    resource_slice_count: usize,
}

/// The newest generation of one driver's pool.
#[derive(Default)]
struct DevicePool {
    generation: i64,
    missing_slices: usize,
    devices: BTreeMap<DeviceSort, usize>,
}

/// What a count needs to know of a device.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DeviceSort {
    node: Option<String>,
    /// The classes that may select it, and whether that is certain.
    classes: BTreeMap<String, bool>,
    /// It overlaps with other devices, or several claims can have it at once.
    is_divisible: bool,
}

#[derive(Default)]
pub struct Devices {
    /// Each DeviceClass's selectors. One is unset if it cannot be evaluated here.
    classes: BTreeMap<String, Vec<Option<Program>>>,
    /// By driver and name.
    pools: BTreeMap<(String, String), DevicePool>,
}

impl Cluster {
    /// The devices as this process first saw them. A cluster that does not serve DRA has none.
    pub async fn devices(&self) -> Result<&Devices, Error> {
        self.cache.devices.get_or_init(|| self.fresh_devices()).await.as_ref().map_err(Clone::clone)
    }

    pub async fn fresh_devices(&self) -> Result<Devices, Error> {
        let query = |kind| Query::new(Kind::new("resource.k8s.io/v1", kind), Detail::Full);
        let mut devices = Devices::default();
        self.scan(&query("DeviceClass"), |class: Json| devices.add_class(&class)).await?;
        self.scan(&query("ResourceSlice"), |slice: ResourceSlice| devices.add_slice(slice.spec)).await?;
        Ok(devices)
    }
}

/// A device as a selector sees it. Versions and quantities are there, but have no value.
fn selector_input(driver: &str, device: &Json) -> Value {
    let by_domain = |field: &str| {
        let mut domains = HashMap::<String, HashMap<String, Value>>::new();
        for (name, value) in device[field].as_object().into_iter().flatten() {
            let (domain, name) = name.split_once('/').unwrap_or((driver, name));
            let text = value["string"].as_str().map(Value::from);
            let value = text.or(value["int"].as_i64().map(Value::Int)).or(value["bool"].as_bool().map(Value::Bool));
            domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value.unwrap_or(Value::Null));
        }
        Value::from(domains)
    };
    let fields =
        [("driver", Value::from(driver)), ("attributes", by_domain("attributes")), ("capacity", by_domain("capacity"))];
    Value::from(HashMap::from(fields))
}

impl Devices {
    /// From DeviceClasses and ResourceSlices as the API gives them.
    #[cfg(test)]
    pub fn of(classes: &[Json], slices: &[Json]) -> Self {
        let mut devices = Self::default();
        classes.iter().for_each(|class| devices.add_class(class));
        slices.iter().for_each(|slice| devices.add_slice(ResourceSlice::deserialize(slice).unwrap().spec));
        devices
    }

    fn add_class(&mut self, class: &Json) {
        let compile = |selector: &Json| {
            let text = selector.text(&["cel", "expression"]);
            let needs_values = text.contains("semver(") || text.contains("quantity(");
            if needs_values { None } else { Program::compile(text).ok() }
        };
        let selectors = class.items(&["spec", "selectors"]).map(compile).collect();
        self.classes.insert(class.text(&["metadata", "name"]).to_owned(), selectors);
    }

    fn add_slice(&mut self, slice: SliceSpec) {
        let PoolVersion { name, generation, resource_slice_count: missing_slices } = slice.pool;
        let empty = || DevicePool { generation, missing_slices, devices: BTreeMap::new() };
        let pool = self.pools.entry((slice.driver.clone(), name)).or_insert_with(empty);
        if generation < pool.generation {
            return;
        }
        if generation > pool.generation {
            *pool = empty();
        }
        pool.missing_slices = pool.missing_slices.saturating_sub(1);
        let mut context = Context::default().with_all();
        for device in slice.devices.iter().flatten() {
            // At v1beta1 a device's fields are one level down.
            let device = device.get("basic").unwrap_or(device);
            context.add_variable_from_value("device", selector_input(&slice.driver, device));
            let verdict = |selector: &Option<Program>| match selector.as_ref()?.execute(&context) {
                Ok(Value::Bool(verdict)) => Some(verdict),
                _ => None,
            };
            let classes = self.classes.iter().filter_map(|(class, selectors)| {
                let is_certain = selectors.iter().map(verdict).try_fold(true, |is_certain, verdict| match verdict {
                    Some(false) => None,
                    verdict => Some(is_certain && verdict.is_some()),
                })?;
                Some((class.clone(), is_certain))
            });
            let sort = DeviceSort {
                node: slice.node_name.as_deref().or(device["nodeName"].as_str()).map(str::to_owned),
                classes: classes.collect(),
                is_divisible: device["consumesCounters"].is_array() || device["allowMultipleAllocations"] == true,
            };
            *pool.devices.entry(sort).or_default() += 1;
        }
    }

    /// The devices of any of these classes on the nodes that have the labels, or why their number is not known. A node
    /// that can allocate `resource` by itself is left out, so that no device counts twice.
    pub fn count(&self, classes: &[&str], nodes: &Nodes, labels: &Labels, resource: &str) -> Result<usize, String> {
        let mut total = 0;
        for ((driver, name), pool) in &self.pools {
            for (sort, count) in &pool.devices {
                let selecting = classes.iter().filter_map(|class| sort.classes.get_key_value(*class));
                let Some((class, is_certain)) = selecting.max_by_key(|(_, is_certain)| **is_certain) else { continue };
                match &sort.node {
                    Some(node) if !nodes.picks(node, labels) || nodes.allocates(node, resource) => {}
                    _ if !is_certain => {
                        return Err(format!("a selector of the DeviceClass {class} cannot be evaluated"));
                    }
                    None => return Err(format!("devices of the DeviceClass {class} belong to no single node")),
                    _ if sort.is_divisible => {
                        return Err(format!("devices of the DeviceClass {class} can be partitioned or shared"));
                    }
                    _ if pool.missing_slices > 0 => {
                        return Err(format!("{driver} has published only a part of its pool {name}"));
                    }
                    _ => total += count,
                }
            }
        }
        Ok(total)
    }

    pub fn has_class(&self, name: &str) -> bool {
        self.classes.contains_key(name)
    }

    /// The drivers that publish devices on the nodes that have the labels.
    pub fn drivers(&self, nodes: &Nodes, labels: &Labels) -> BTreeSet<&str> {
        let is_there = |sort: &DeviceSort| sort.node.as_ref().is_some_and(|node| nodes.picks(node, labels));
        let there = self.pools.iter().filter(|(_, pool)| pool.devices.keys().any(is_there));
        there.map(|((driver, _), _)| driver.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WHOLE: &str = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'";

    /// Each slice is a patch of one that has two whole GPUs and a part of one, on the node `a`.
    fn count(selector: &str, slices: &[Json]) -> Result<usize, String> {
        let (mut nodes, mut devices) = (Nodes::default(), Devices::default());
        for (name, pool, gpus) in [("a", "x", "0"), ("b", "y", "0"), ("plugin", "x", "8")] {
            let node =
                json!({"metadata": {"name": name, "labels": {"pool": pool}}, "status": {"allocatable": {"gpu": gpus}}});
            nodes.add(serde_json::from_value(node).unwrap());
        }
        devices
            .add_class(&json!({"metadata": {"name": "c"}, "spec": {"selectors": [{"cel": {"expression": selector}}]}}));
        for patch in slices {
            let device = |kind| json!({"attributes": {"type": {"string": kind}, "example.com/cores": {"int": 4}}});
            let mut slice = json!({
                "driver": "gpu.nvidia.com", "nodeName": "a", "devices": [device("gpu"), device("gpu"), device("mig")],
                "pool": {"name": "p", "generation": 1, "resourceSliceCount": 1},
            });
            json_patch::merge(&mut slice, patch);
            devices.add_slice(serde_json::from_value(slice).unwrap());
        }
        devices.count(&["c"], &nodes, &[("pool".into(), "x".into())].into(), "gpu")
    }

    #[test]
    fn each_device_of_a_class_on_the_picked_nodes_counts_once() {
        let halves = json!({"pool": {"resourceSliceCount": 2}});
        let newer =
            json!({"pool": {"generation": 2}, "devices": [{"basic": {"attributes": {"type": {"string": "gpu"}}}}]});
        for (selector, slices, expected) in [
            (WHOLE, vec![json!({})], 2),
            ("device.attributes['example.com'].cores > 2", vec![json!({})], 3),
            (WHOLE, vec![json!({"driver": "net.example.com"})], 0),
            (WHOLE, vec![json!({"nodeName": "b"})], 0),
            (WHOLE, vec![json!({"nodeName": "plugin"})], 0),
            (WHOLE, vec![halves.clone(), halves], 4),
            (WHOLE, vec![json!({}), newer.clone()], 1),
            (WHOLE, vec![newer, json!({})], 1),
        ] {
            assert_eq!(count(selector, &slices), Ok(expected), "{selector} on {slices:?}");
        }
    }

    #[test]
    fn devices_that_cannot_be_counted_are_not_counted_as_none() {
        for (selector, slice, cause) in [
            ("device.capacity['x'].memory == quantity('1Gi')", json!({}), "cannot be evaluated"),
            ("device.attributes['x'].absent", json!({}), "cannot be evaluated"),
            (WHOLE, json!({"nodeName": null}), "no single node"),
            (WHOLE, json!({"pool": {"resourceSliceCount": 2}}), "only a part"),
            ("true", json!({"devices": [{"consumesCounters": [{}]}]}), "partitioned"),
        ] {
            assert!(count(selector, &[slice]).is_err_and(|why| why.contains(cause)), "{selector}: {cause}");
        }
    }
}
