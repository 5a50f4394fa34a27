//! The names of the resources that queues commonly cover.

use super::accelerators;

/// What a pod without chips asks for.
pub const ORDINARY: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];

/// The well-known resource that `name` is probably a slip for.
pub fn intended_resource(name: &str) -> Option<&'static str> {
    let known = || accelerators::RESOURCES.into_iter().chain(ORDINARY);
    if known().any(|known| known == name) {
        return None;
    }
    let name = name.to_lowercase();
    let bare = name.strip_suffix('s').unwrap_or(&name);
    let misprefixed = |known: &&str| known.ends_with(&format!("/{bare}")) || bare.ends_with(&format!(".{known}"));
    let near = known()
        .map(|known| (strsim::osa_distance(&name, known), known))
        .filter(|(distance, known)| *distance <= if known.len() < 8 { 1 } else { 2 });
    known().find(misprefixed).or((name == "mem").then_some("memory")).or(near.min().map(|(_, known)| known))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kueue::accelerators::{GPU_RESOURCE, TPU_RESOURCE};

    #[test]
    fn tells_a_slip_from_another_resource() {
        for (name, meant) in
            [("google.com/tpus", TPU_RESOURCE), ("gpu", GPU_RESOURCE), ("CPU", "cpu"), ("mem", "memory")]
        {
            assert_eq!(intended_resource(name), Some(meant));
        }
        assert_eq!(intended_resource("habana.ai/guadi"), Some("habana.ai/gaudi"));
        for name in [
            "cpu",
            "amd.com/gpu",
            "aws.amazon.com/neuroncore",
            "nvidia.com/A100",
            "example.com/gpu",
            "hugepages-2Mi",
            "gpu-memory",
        ] {
            assert_eq!(intended_resource(name), None, "{name}");
        }
    }
}
