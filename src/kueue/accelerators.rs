//! GKE's TPU generations and GPUs: their node labels, resources and slice shapes.

use std::collections::BTreeMap;

use crate::syntax::{names, suggest};

pub const TPU_RESOURCE: &str = "google.com/tpu";
pub const GPU_RESOURCE: &str = "nvidia.com/gpu";
pub const TPU_LABEL: &str = "cloud.google.com/gke-tpu-accelerator";
pub const TPU_TOPOLOGY_LABEL: &str = "cloud.google.com/gke-tpu-topology";
pub const GPU_LABEL: &str = "cloud.google.com/gke-accelerator";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// The labels whose value says which accelerator a node has: GKE's, NVIDIA's own, EKS's and Karpenter's.
pub const TYPE_LABELS: [&str; 5] = [
    TPU_LABEL,
    GPU_LABEL,
    "nvidia.com/gpu.product",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
];

/// The value of the `NoSchedule` taint on accelerator nodes, whose key is the resource's name.
pub const TAINT_VALUE: &str = "present";

/// GKE's placement labels, widest first.
pub const GKE_LEVELS: [&str; 4] = [
    "cloud.google.com/gce-topology-block",
    "cloud.google.com/gce-topology-subblock",
    "cloud.google.com/gce-topology-host",
    HOSTNAME_LABEL,
];

/// The values of [`GPU_LABEL`] that the provider knows. Any other that starts with `nvidia-` is taken too.
pub const GPUS: [&str; 14] = [
    "nvidia-tesla-p4",
    "nvidia-tesla-p100",
    "nvidia-tesla-v100",
    "nvidia-tesla-t4",
    "nvidia-l4",
    "nvidia-tesla-a100",
    "nvidia-a100-80gb",
    "nvidia-h100-80gb",
    "nvidia-h100-mega-80gb",
    "nvidia-h200-141gb",
    "nvidia-b200",
    "nvidia-gb200",
    "nvidia-gb300",
    "nvidia-rtx-pro-6000",
];

const TPUS: [Tpu; 6] = [
    Tpu::new("tpu-v4", "tpu-v4-podslice", "ct4p-hightpu", &[4], Shapes::Cubes { most: 64, any_order: true }),
    Tpu::new("tpu-v5e", "tpu-v5-lite-podslice", "ct5lp-hightpu", &[4, 1, 8], Shapes::Flat),
    Tpu::new("tpu-v5p", "tpu-v5p-slice", "ct5p-hightpu", &[4], Shapes::Cubes { most: 140, any_order: false }),
    Tpu::new("tpu-v6e", "tpu-v6e-slice", "ct6e-standard", &[4, 1, 8], Shapes::Flat),
    Tpu::new("tpu7", "tpu7", "tpu7-standard", &[4, 1], Shapes::Cubes { most: 4, any_order: false }),
    Tpu::new("tpu7x", "tpu7x", "tpu7x-standard", &[4, 1], Shapes::Cubes { most: 144, any_order: false }),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tpu {
    pub name: &'static str,
    /// The value of [`TPU_LABEL`].
    pub label: &'static str,
    machine_family: &'static str,
    /// The chips of each machine type, the default first.
    host_sizes: &'static [u64],
    shapes: Shapes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shapes {
    Flat,
    /// A few small shapes, then any box of 4x4x4 cubes.
    Cubes {
        most: u64,
        any_order: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub hosts: u64,
    pub chips: u64,
    pub chips_per_host: u64,
    pub machine_type: String,
    pub node_labels: BTreeMap<String, String>,
}

/// Says what is wrong, and what would be right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAccelerator {
    #[error("{0}")]
    Type(String),
    #[error("{0}")]
    Topology(String),
    #[error("{0}")]
    MachineType(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accelerator<'a> {
    Tpu(Tpu),
    Gpu(&'a str),
}

impl<'a> Accelerator<'a> {
    /// By a TPU's name or label value, or a GPU's label value.
    pub fn named(name: &'a str) -> Result<Self, InvalidAccelerator> {
        let gpu = || (name.starts_with("nvidia-") && names::label_value(name).is_ok()).then_some(Self::Gpu(name));
        Tpu::named(name).ok().map(Self::Tpu).or_else(gpu).ok_or_else(|| {
            let known: Vec<_> = TPUS.iter().map(|tpu| tpu.name).chain(GPUS).collect();
            InvalidAccelerator::Type(format!("{name:?} is not a known accelerator. Choose from: {}.", known.join(", ")))
        })
    }

    pub fn resource_name(self) -> &'static str {
        match self {
            Self::Tpu(_) => TPU_RESOURCE,
            Self::Gpu(_) => GPU_RESOURCE,
        }
    }

    /// The labels of its nodes; for a TPU, of those in a slice of that topology, if one is given.
    pub fn node_labels(self, topology: Option<&str>) -> Result<BTreeMap<String, String>, InvalidAccelerator> {
        let one = |key: &str, value: &str| Ok(BTreeMap::from([(key.to_owned(), value.to_owned())]));
        match (self, topology) {
            (Self::Tpu(tpu), Some(topology)) => Ok(tpu.slice(topology, None)?.node_labels),
            (Self::Tpu(tpu), None) => one(TPU_LABEL, tpu.label),
            (Self::Gpu(gpu), None) => one(GPU_LABEL, gpu),
            (Self::Gpu(gpu), Some(_)) => {
                Err(InvalidAccelerator::Topology(format!("{gpu} is a GPU, and only a TPU has a topology. Remove it.")))
            }
        }
    }
}

/// The resources that count accelerators, but for the slices of a GPU, whose names tell their size.
pub const RESOURCES: [&str; 6] =
    [TPU_RESOURCE, GPU_RESOURCE, "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi", "nvidia.com/vgpu"];

/// Whether a resource counts accelerators.
pub fn is_resource(name: &str) -> bool {
    RESOURCES.contains(&name) || name.starts_with("nvidia.com/mig-")
}

/// The accelerator resource of the nodes that a label picks.
pub fn resource_of_label(key: &str) -> Option<&'static str> {
    match key {
        TPU_LABEL | TPU_TOPOLOGY_LABEL => Some(TPU_RESOURCE),
        GPU_LABEL | "nvidia.com/gpu.product" | "nvidia.com/gpu.present" => Some(GPU_RESOURCE),
        _ => None,
    }
}

impl Tpu {
    const fn new(
        name: &'static str,
        label: &'static str,
        machine_family: &'static str,
        host_sizes: &'static [u64],
        shapes: Shapes,
    ) -> Self {
        Self { name, label, machine_family, host_sizes, shapes }
    }

    /// By its name or its label value.
    pub fn named(name: &str) -> Result<Self, InvalidAccelerator> {
        TPUS.into_iter().find(|tpu| tpu.name == name || tpu.label == name).ok_or_else(|| {
            let known = TPUS.map(|tpu| tpu.name).join(", ");
            InvalidAccelerator::Type(format!("{name:?} is not a known TPU generation. Choose from: {known}."))
        })
    }

    pub fn slice(self, topology: &str, machine_type: Option<&str>) -> Result<Slice, InvalidAccelerator> {
        let topologies = self.topologies();
        let Some(sides) = topologies.iter().find(|sides| written(sides) == topology) else {
            let nearest = nearest(topology, &topologies).join(", ");
            let text =
                format!("{topology:?} is not a topology of {}. The nearest valid ones are {nearest}.", self.name);
            return Err(InvalidAccelerator::Topology(text));
        };
        let chips: u64 = sides.iter().product();
        // Only 4-chip hosts join into larger slices.
        let sizes = self.host_sizes.iter().copied().filter(|size| *size == chips || (*size == 4 && chips > 4));
        let machines: Vec<_> = sizes.map(|size| (format!("{}-{size}t", self.machine_family), size)).collect();
        let Some((machine, size)) = machines.iter().find(|(name, _)| machine_type.is_none_or(|given| given == name))
        else {
            let given = machine_type.unwrap_or_default();
            let hint = suggest::hint("", machines.iter().map(|(name, _)| name.as_str()));
            let text = format!("A {topology} slice of {} does not run on {given:?}.{hint}", self.name);
            return Err(InvalidAccelerator::MachineType(text));
        };
        let labels = [(TPU_LABEL, self.label), (TPU_TOPOLOGY_LABEL, topology)];
        Ok(Slice {
            hosts: chips / size,
            chips,
            chips_per_host: *size,
            machine_type: machine.clone(),
            node_labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        })
    }

    fn topologies(self) -> Vec<Vec<u64>> {
        let Shapes::Cubes { most, any_order } = self.shapes else {
            return [[1, 1], [2, 2], [2, 4], [4, 4], [4, 8], [8, 8], [8, 16], [16, 16]].map(Vec::from).into();
        };
        let mut all: Vec<_> = self.host_sizes.contains(&1).then(|| vec![1, 1, 1]).into_iter().collect();
        all.extend([[2, 2, 1], [2, 2, 2], [2, 2, 4], [2, 4, 4]].map(Vec::from));
        // No side is longer than 256 chips.
        let lengths = |room: u64| 1..=room.min(64);
        for a in lengths(most) {
            for b in lengths(most / a) {
                let ordered = lengths(most / (a * b)).filter(|c| any_order || (a <= b && b <= *c));
                all.extend(ordered.map(|c| vec![4 * a, 4 * b, 4 * c]));
            }
        }
        all
    }
}

fn written(sides: &[u64]) -> String {
    sides.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

/// Those with as many chips as `topology`, then the next smaller and the next larger; of each, the most alike.
fn nearest(topology: &str, valid: &[Vec<u64>]) -> Vec<String> {
    let given = topology.split(|c: char| !c.is_ascii_digit()).filter_map(|side| side.parse::<u32>().ok());
    let given: Vec<u64> = given.map(u64::from).collect();
    let wanted = given.iter().fold(1u64, |chips, side| chips.saturating_mul(*side));
    let chips = |sides: &[u64]| sides.iter().product::<u64>();
    let mut ranked: Vec<_> = valid.iter().collect();
    ranked.sort_by_key(|sides| {
        (chips(sides).abs_diff(wanted), sides.iter().zip(&given).map(|(a, b)| a.abs_diff(*b)).sum::<u64>())
    });
    let best = |order| ranked.iter().filter(move |sides| chips(sides).cmp(&wanted) == order);
    let (same, smaller, larger) = (std::cmp::Ordering::Equal, std::cmp::Ordering::Less, std::cmp::Ordering::Greater);
    let mut chosen: Vec<_> = best(same).take(2).chain(best(smaller).take(1)).chain(best(larger).take(1)).collect();
    if chosen.len() < 2 {
        chosen = ranked.iter().take(2).collect();
    }
    chosen.into_iter().map(|sides| written(sides)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(tpu: &str, topology: &str, machine_type: Option<&str>) -> Result<Slice, InvalidAccelerator> {
        Tpu::named(tpu)?.slice(topology, machine_type)
    }

    #[test]
    fn counts_the_hosts_of_a_slice() {
        for (tpu, topology, given, hosts, machine_type) in [
            ("tpu-v6e", "1x1", None, 1, "ct6e-standard-1t"),
            ("tpu-v6e", "2x4", None, 2, "ct6e-standard-4t"),
            ("tpu-v6e", "2x4", Some("ct6e-standard-8t"), 1, "ct6e-standard-8t"),
            ("tpu-v5-lite-podslice", "16x16", None, 64, "ct5lp-hightpu-4t"),
            ("tpu-v4", "8x4x4", None, 32, "ct4p-hightpu-4t"),
            ("tpu-v5p", "2x2x1", None, 1, "ct5p-hightpu-4t"),
            ("tpu-v5p", "16x20x28", None, 2240, "ct5p-hightpu-4t"),
            ("tpu7x", "1x1x1", None, 1, "tpu7x-standard-1t"),
            ("tpu7x", "16x24x24", None, 2304, "tpu7x-standard-4t"),
            ("tpu7", "4x8x8", None, 64, "tpu7-standard-4t"),
        ] {
            let slice = slice(tpu, topology, given).unwrap();
            assert_eq!((slice.hosts, slice.machine_type.as_str()), (hosts, machine_type), "{tpu} {topology}");
            assert_eq!(slice.hosts * slice.chips_per_host, slice.chips);
        }
    }

    #[test]
    fn an_impossible_topology_lists_the_nearest() {
        for (tpu, topology, nearest) in [
            ("tpu-v6e", "3x3", "2x4, 4x4"),
            ("tpu-v6e", "4x2", "2x4, 2x2, 4x4"),
            ("tpu-v6e", "2x2x1", "2x2, 1x1, 2x4"),
            ("tpu-v6e", "99999999x99999999x99999999", "16x16, 8x16"),
            ("tpu-v5p", "8x4x4", "4x4x8, 4x4x4, 4x4x12"),
            ("tpu-v5p", "1x1x1", "2x2x1, 2x2x2"),
            ("tpu7", "8x8x8", "4x8x8, 4x4x16"),
            ("tpu7x", "", "1x1x1, 2x2x1"),
        ] {
            let text = slice(tpu, topology, None).unwrap_err().to_string();
            assert!(text.ends_with(&format!("are {nearest}.")), "{text}");
        }
    }

    #[test]
    fn only_four_chip_hosts_make_a_larger_slice() {
        let text = slice("tpu-v6e", "4x4", Some("ct6e-standard-8t")).unwrap_err().to_string();
        assert!(text.ends_with("Choose from: ct6e-standard-4t."), "{text}");
    }
}
