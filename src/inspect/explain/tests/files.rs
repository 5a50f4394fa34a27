//! The jobs of a file, and the names on the command line.

use serde_json::json;

use crate::inspect::explain::draft::jobs_in;
use crate::inspect::explain::find::JobPath;
use crate::syntax::json::Lookup;

const JOB: &str = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: a\n  creationTimestamp:\nspec:\n  template:\n    spec:\n      containers:\n      - resources:\n";

/// Each job's name, and the count of each of its pod sets.
fn sizes(file: impl AsRef<[u8]>) -> Result<String, String> {
    let sizes = jobs_in(file.as_ref())?.into_iter().map(|draft| {
        let counts = draft.workload.items(&["spec", "podSets"]).map(|pod_set| format!(" {}", pod_set["count"]));
        draft.name + &counts.collect::<String>() + if draft.unreadable.is_some() { " ?" } else { "" }
    });
    Ok(sizes.collect::<Vec<_>>().join(", "))
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{JOB}").encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let job = crate::syntax::yaml::parse_one(JOB, crate::syntax::yaml::Limits::USER).unwrap().value;
    let others = format!("# a comment\n---\n{{apiVersion: v1, kind: ConfigMap}}\n---\n{JOB}---\n");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [job]}).to_string();
    let texts = [format!("\u{feff}{}", JOB.replace('\n', "\r\n")), others, list].map(String::into_bytes);
    for file in texts.into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(sizes(&file).as_deref(), Ok("a 1"), "{}", String::from_utf8_lossy(&file));
    }
    assert_eq!(sizes(format!("{JOB}---\n{}", JOB.replace("name: a", "generateName: b-"))).unwrap(), "a 1, b- 1");
}

#[test]
fn a_file_that_cannot_be_judged_gives_the_cause() {
    for (file, cause) in [
        (String::new(), "it is empty"),
        ("a: [".to_owned(), "line 1"),
        ("just words".to_owned(), "line 1: this is no Kubernetes object"),
        ("{apiVersion: v1, kind: Service}".to_owned(), "no job of a kind that Kueue knows, only Service (v1)"),
        (
            "{apiVersion: batch/v1, kind: Job, metadata: {name: a}}".to_owned(),
            "Job a: a pod template has no containers",
        ),
        ("{apiVersion: batch/v1, kind: Job, metadata: 3, spec: [1]}".to_owned(), "a pod template has no containers"),
        ("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, spec: {podSets: [3]}}".to_owned(), "invalid type"),
        (
            "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: a}}".to_owned(),
            "JobSet a has no pod template",
        ),
        (format!("{JOB}          limits: {{nvidia.com/gpu: 8 GPUs}}"), "its nvidia.com/gpu is no quantity"),
        (format!("{JOB}  parallelism: many"), "invalid type: string \"many\""),
        (format!("{JOB}  parallelism: 99999999999"), "invalid value"),
    ] {
        let error = sizes(&file).unwrap_err();
        assert!(error.contains(cause), "{file}: {error}");
    }
    assert_eq!(sizes([0xff, 0x00, 0x80]).unwrap_err(), "it is not text in UTF-8 or UTF-16");
}

#[test]
fn each_kind_gets_the_pod_sets_that_kueue_gives_it() {
    let ray = "{headGroupSpec: {template: POD}, workerGroupSpecs: [{replicas: 3, numOfHosts: 2, template: POD}]}";
    let job = "{parallelism: 8, completions: 4, template: POD}";
    for (kind, spec, expected) in [
        ("batch/v1 Job", job, "a 4"),
        ("batch/v1 Job", "{completions: 4, template: POD}", "a 1"),
        ("batch/v1 CronJob", "{jobTemplate: {spec: JOB}}", "a 4"),
        (
            "jobset.x-k8s.io/v1alpha2 JobSet",
            "{replicatedJobs: [{template: {spec: JOB}}, {replicas: 3, template: {spec: JOB}}]}",
            "a 4 12",
        ),
        ("v1 Pod", "{containers: [{}]}", "a 1"),
        ("apps/v1 Deployment", "{replicas: 5, template: POD}", "a 1"),
        ("apps/v1 StatefulSet", "{replicas: 5, template: POD}", "a 5"),
        (
            "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet",
            "{leaderWorkerTemplate: {size: 4, workerTemplate: POD}}",
            "a 4",
        ),
        (
            "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet",
            "{leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}",
            "a 1 3",
        ),
        (
            "kubeflow.org/v1 PyTorchJob",
            "{pytorchReplicaSpecs: {Worker: {replicas: 7, template: POD}, Master: {template: POD}}}",
            "a 1 7",
        ),
        (
            "kubeflow.org/v2beta1 MPIJob",
            "{mpiReplicaSpecs: {Launcher: {template: POD}, Worker: {replicas: 2, template: POD}}}",
            "a 1 2",
        ),
        ("ray.io/v1 RayCluster", ray, "a 1 6"),
        ("ray.io/v1 RayService", "{rayClusterConfig: RAY}", "a 1 6"),
        ("ray.io/v1 RayJob", "{rayClusterSpec: RAY}", "a 1 6 1"),
        ("ray.io/v1 RayJob", "{submissionMode: HTTPMode, rayClusterSpec: RAY}", "a 1 6"),
        (
            "workload.codeflare.dev/v1beta2 AppWrapper",
            "{components: [{template: {apiVersion: batch/v1, kind: Job, spec: JOB}}]}",
            "a 4",
        ),
        ("kueue.x-k8s.io/v1beta2 Workload", "{podSets: [{count: 9, template: POD}]}", "a 9"),
        ("trainer.kubeflow.org/v1alpha1 TrainJob", "{runtimeRef: {name: torch}}", "a ?"),
        ("sparkoperator.k8s.io/v1beta2 SparkApplication", "{}", "a ?"),
    ] {
        let (api_version, name) = kind.split_once(' ').unwrap();
        let spec = spec.replace("RAY", ray).replace("JOB", job).replace("POD", "{spec: {containers: [{}]}}");
        let file = format!("{{apiVersion: {api_version}, kind: {name}, metadata: {{name: a}}, spec: {spec}}}");
        assert_eq!(sizes(&file).as_deref(), Ok(expected), "{file}");
    }
}

#[test]
fn the_pods_of_a_group_are_one_job() {
    let pod = |name: &str, cpu: u32| {
        let metadata = json!({"name": name, "labels": {"kueue.x-k8s.io/pod-group-name": "group"}});
        let spec = json!({"containers": [{"resources": {"requests": {"cpu": cpu}}}]});
        format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
    };
    assert_eq!(sizes([pod("a", 1), pod("b", 2), pod("c", 2)].concat()).unwrap(), "group 1 2");
}

#[test]
fn a_name_has_one_to_three_parts() {
    assert!(["a", "ml/a", "ml/JobSet/a"].iter().all(|path| path.parse::<JobPath>().is_ok()));
    assert!(["", "ml/", "/a", "a/b/c/d", "ml/.."].iter().all(|path| path.parse::<JobPath>().is_err()));
}
