//! Where the blueprints' workloads land, with the real controllers, kube-scheduler and made-up nodes.

use std::collections::BTreeSet;

use acceptance::prelude::*;

use crate::common::job::GPU;

const TPU: &str = "google.com/tpu";

pub fn tests() -> Vec<Test> {
    let needs = || Needs::one().real_controllers().scheduler();
    vec![Test::new(tpu_slices_are_placed_whole, needs()), Test::new(gpu_jobs_are_placed_by_topology, needs())]
}

fn tpu_slices_are_placed_whole(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.example("blueprints/priority-slices")?);
    tf.var("image", "none")?;
    tf.apply()?;
    let slices = tf.output("slices")?;
    let (low, high) = (yaml(slices.text("/low"))?, yaml(slices.text("/high"))?);

    // Twice a slice's hosts, so that only exclusive placement can keep a second slice out.
    add_tpu_hosts(cluster, "a", 8)?;
    only_tpu_jobs_get_tpu_nodes(cluster, &low).context("a CPU-only JobSet")?;
    a_slice_is_admitted_whole(cluster, &low).context("all or nothing")?;
    equal_slices_keep_apart(cluster).context("equal priorities")?;
    a_higher_priority_displaces_a_lower(cluster, &high).context("preemption")
}

/// Leaves the slice `first` running.
fn only_tpu_jobs_get_tpu_nodes(cluster: &Cluster, slice: &Value) -> Result<()> {
    cluster.apply(&by_hand("cpu", "slices", 1, json!({ "cpu": 1 }), &[]))?;
    submit(cluster, "first", slice)?;
    assert_eq!(groups(&running(cluster, "first", 4)?), ["a"]);

    let pod = unschedulable(cluster, "cpu", "untolerated taint")?;
    assert!(pod.at("/spec/nodeSelector").is_null(), "it is pinned: {pod}");
    cluster.add_node(&MadeUpNode::new("plain-0"))?;
    assert_eq!(running(cluster, "cpu", 1)?, ["plain-0"]);
    Ok(())
}

/// Leaves the slice `second` admitted.
fn a_slice_is_admitted_whole(cluster: &Cluster, slice: &Value) -> Result<()> {
    // With no selector or toleration of its own. It leaves quota and hosts for three of a slice's four pods.
    let mut one_host = by_hand("one-host", "slices", 1, json!({ "cpu": 1, TPU: 4 }), &[]);
    one_host["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!("low");
    cluster.apply(&one_host)?;
    assert_eq!(groups(&running(cluster, "one-host", 1)?), ["a"]);
    submit(cluster, "second", slice)?;
    eventually("Kueue finds four chips too few", || {
        let reason = workload(cluster, "second")?.condition("QuotaReserved").clone();
        mentions(reason.text("/message"), &["insufficient unused quota", "4 more needed"]).map(|()| true)
    })?;
    assert_eq!(pods(cluster, "second")?.len(), 0);

    finish(cluster, "one-host")?;
    eventually("the slice is admitted", || Ok(workload(cluster, "second")?.is("Admitted")))?;
    assert_eq!(*workload(cluster, "second")?.at("/status/admission/podSetAssignments/0/count"), 4);
    Ok(())
}

/// Leaves two pools of four hosts, both full.
fn equal_slices_keep_apart(cluster: &Cluster) -> Result<()> {
    unschedulable(cluster, "second", "anti-affinity")?;
    add_tpu_hosts(cluster, "b", 4)?;
    assert_eq!(groups(&running(cluster, "second", 4)?), ["b"]);

    let used = running(cluster, "first", 4)?;
    assert_eq!(groups(&used), ["a"]);
    let mut spare = cluster.ids("Node")?.into_iter().filter(|node| node.starts_with("a-") && !used.contains(node));
    spare.try_for_each(|node| cluster.delete("Node", &node))
}

fn a_higher_priority_displaces_a_lower(cluster: &Cluster, high: &Value) -> Result<()> {
    submit(cluster, "urgent", high)?;
    // Kueue evicts the workload that it admitted last.
    assert_eq!(groups(&running(cluster, "urgent", 4)?), ["b"]);
    assert!(pods(cluster, "urgent")?.iter().all(|pod| pod["spec"]["priority"] == 750));
    assert!(workload(cluster, "second")?.is("Preempted"));
    assert_eq!(pods(cluster, "second")?.len(), 0);
    assert_eq!(groups(&running(cluster, "first", 4)?), ["a"]);

    finish(cluster, "urgent")?;
    assert_eq!(groups(&running(cluster, "second", 4)?), ["b"]);
    Ok(())
}

fn gpu_jobs_are_placed_by_topology(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.example("blueprints/a3-ultra")?);
    // Only block d holds four, and no subblock holds more than two. Filling the smallest gaps first would span blocks.
    for (block, subblocks) in [("a", &[0][..]), ("b", &[0]), ("c", &[0, 1, 2]), ("d", &[0, 0, 1, 1])] {
        for (index, subblock) in subblocks.iter().enumerate() {
            cluster.add_node(&gpu_node(block, *subblock, index))?;
        }
    }
    tf.var("nodes", 9)?;
    for (count, blocks) in [(1, 1), (2, 1), (4, 1), (7, 2)] {
        tf.var("nccl_nodes", count)?;
        tf.apply()?;
        let name = cluster.apply(&yaml(tf.output("nccl_test")?.text(""))?)?.name().to_owned();
        let nodes = running(cluster, &name, count)?;
        assert_eq!(groups(&nodes).len(), blocks, "{nodes:?}");
        finish(cluster, &name)?;
    }

    cluster.apply(&by_hand("unannotated", "a3-ultra", 2, json!({ "cpu": 8, "memory": "8Gi", GPU: 8 }), &[GPU]))?;
    running(cluster, "unannotated", 2)?;
    assert!(
        !workload(cluster, "unannotated")?.at("/status/admission/podSetAssignments/0/topologyAssignment").is_null()
    );

    cluster.apply(&by_hand("cpu", "a3-ultra", 1, json!({ "cpu": 1 }), &[]))?;
    eventually("Kueue finds no node for a CPU-only job", || {
        Ok(workload(cluster, "cpu")?.condition("QuotaReserved")["status"] == "False")
    })?;
    cluster.add_node(&MadeUpNode::new("plain-0"))?;
    assert_eq!(running(cluster, "cpu", 1)?, ["plain-0"]);
    Ok(())
}

fn add_tpu_hosts(cluster: &Cluster, pool: &str, hosts: usize) -> Result<()> {
    (0..hosts).try_for_each(|index| {
        let node = MadeUpNode::new(&format!("{pool}-{index}"))
            .label("cloud.google.com/gke-nodepool", pool)
            .label("cloud.google.com/gke-tpu-accelerator", "tpu-v6e-slice")
            .label("cloud.google.com/gke-tpu-topology", "4x4");
        cluster.add_node(&node.taint(TPU, "present", "NoSchedule").capacity(TPU, 4))
    })
}

fn gpu_node(block: &str, subblock: usize, index: usize) -> MadeUpNode {
    let name = format!("{block}-{index}");
    MadeUpNode::new(&name)
        .label("cloud.google.com/gke-accelerator", "nvidia-h200-141gb")
        .label("cloud.google.com/gce-topology-block", block)
        .label("cloud.google.com/gce-topology-subblock", &format!("{block}{subblock}"))
        .label("cloud.google.com/gce-topology-host", &name)
        .taint(GPU, "present", "NoSchedule")
        .capacity(GPU, 8)
}

/// A JobSet as someone would write it without the module.
fn by_hand(name: &str, queue: &str, pods: usize, limits: Value, tolerated: &[&str]) -> Value {
    let tolerations: Vec<_> = tolerated.iter().map(|key| json!({ "key": key, "operator": "Exists" })).collect();
    let containers = json!([{ "name": "main", "image": "none", "resources": { "limits": limits } }]);
    let pod = json!({ "spec": { "containers": containers, "tolerations": tolerations } });
    let job = json!({ "spec": { "parallelism": pods, "completions": pods, "template": pod } });
    json!({
        "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet",
        "metadata": { "name": name, "labels": { "kueue.x-k8s.io/queue-name": queue } },
        "spec": { "replicatedJobs": [{ "name": "main", "template": job }] },
    })
}

fn submit(cluster: &Cluster, name: &str, jobset: &Value) -> Result<()> {
    let mut jobset = jobset.clone();
    jobset["metadata"]["name"] = json!(name);
    cluster.apply(&jobset).map(drop)
}

/// Lets a JobSet finish, which frees its quota and its nodes.
fn finish(cluster: &Cluster, jobset: &str) -> Result<()> {
    eventually(&format!("{jobset} finishes"), || {
        cluster.finish_pods(&format!("default/{jobset}-"))?;
        let phases: Vec<_> = pods(cluster, jobset)?.iter().map(|pod| pod.at("/status/phase").clone()).collect();
        let (set, workload) = (cluster.get("JobSet", &format!("default/{jobset}"))?, workload(cluster, jobset)?);
        ensure!(workload.is("Finished"), "pods {phases:?}, JobSet {}, Workload {}", set["status"], workload["status"]);
        Ok(true)
    })
}

fn workload(cluster: &Cluster, jobset: &str) -> Result<Value> {
    let is_its = |workload: &Value| workload.text("/metadata/ownerReferences/0/name") == jobset;
    cluster
        .list_in("Workload", "default")?
        .into_iter()
        .find(is_its)
        .with_context(|| format!("{jobset} has no Workload"))
}

/// A JobSet's pods, without those that are on their way out.
fn pods(cluster: &Cluster, jobset: &str) -> Result<Vec<Value>> {
    let mut pods = cluster.list_in("Pod", "default")?;
    pods.retain(|pod| pod.text("/metadata/labels/jobset.sigs.k8s.io~1jobset-name") == jobset && !pod.is_terminating());
    Ok(pods)
}

/// Waits until a JobSet runs on this many nodes, and returns them.
fn running(cluster: &Cluster, jobset: &str, count: usize) -> Result<Vec<String>> {
    eventually_some(&format!("{jobset} runs on {count} nodes"), || {
        let pods = pods(cluster, jobset)?;
        let ready = pods.iter().filter(|pod| pod.is("Ready"));
        let nodes: BTreeSet<_> = ready.map(|pod| pod.text("/spec/nodeName").to_owned()).collect();
        let waits: Vec<_> = pods.iter().map(|pod| pod.condition("PodScheduled").text("/message")).collect();
        ensure!(nodes.len() == count, "it is on {nodes:?}: {waits:?} {}", workload(cluster, jobset)?["status"]);
        Ok(Some(nodes.into_iter().collect()))
    })
}

/// Waits until the scheduler refuses a JobSet's pod for this reason, and checks that it has placed no other.
fn unschedulable(cluster: &Cluster, jobset: &str, reason: &str) -> Result<Value> {
    let pod = eventually_some(&format!("the scheduler refuses {jobset}"), || {
        let pod = pods(cluster, jobset)?.into_iter().next().context("it has no pod")?;
        mentions(pod.condition("PodScheduled").text("/message"), &[reason])?;
        Ok(Some(pod))
    })?;
    assert!(pods(cluster, jobset)?.iter().all(|pod| pod.text("/spec/nodeName").is_empty()));
    Ok(pod)
}

/// The pools or blocks of these nodes, whose names start with them.
fn groups(nodes: &[String]) -> Vec<&str> {
    nodes.iter().filter_map(|node| node.split('-').next()).collect::<BTreeSet<_>>().into_iter().collect()
}
