//! The modules and blueprints under `examples/`, and the topology selector that one of them uses.

use acceptance::Component::Lws;
use acceptance::prelude::*;

const ACCELERATOR: &str = "cloud.google.com/gke-tpu-accelerator";
const TOPOLOGY: &str = "cloud.google.com/gke-tpu-topology";
const SLICE_TOPOLOGY: &str = "cloud.google.com/gke-tpu-slice-topology";
const IMAGE: &str = "example.com/program:1";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(every_blueprint_applies_and_goes, Needs::fleet(1).upstream().release(Lws, "0.9.0").local()),
        Test::new(the_modules_plan_what_they_promise, Needs::fleet(1).small_release()),
        Test::new(the_selector_is_added_only_where_it_is_missing, Needs::one()),
        Test::new(a_cluster_without_admission_policies_is_told_so, Needs::one().without_admission_policies()),
    ]
}

/// They take turns on one lab: destroy keeps the CRDs, and making those is most of an install's time.
fn every_blueprint_applies_and_goes(lab: &Lab) -> Result<()> {
    type Step = fn(&Lab) -> Result<()>;
    let steps: [(&str, Step); 6] = [
        ("tpu-ci-fleet", tpu_ci_fleet),
        ("tpu-pathways", tpu_pathways),
        ("a3-ultra", a3_ultra),
        ("priority-slices", priority_slices),
        ("tpu7x-serving", tpu7x_serving),
        ("teams", teams),
    ];
    steps.into_iter().try_for_each(|(name, step)| step(lab).context(name))
}

fn the_modules_plan_what_they_promise(lab: &Lab) -> Result<()> {
    for module in ["jobset", "accelerator-queue", "fleet"] {
        let run = lab.example(&format!("modules/{module}"))?.test().context(module)?;
        ensure!(run.stdout.contains("... pass"), "{module} ran no test:\n{}", run.stdout);
    }
    let tf = lab.example("modules/jobset")?;
    let run = tf.run(&["fmt", "-check", "-recursive", "..", "../../blueprints"])?;
    let unformatted: Vec<_> = run.stdout.lines().filter(|file| !file.ends_with(".auto.tfvars")).collect();
    ensure!(unformatted.is_empty() && run.stderr.is_empty(), "run `terraform fmt` on {unformatted:?}{}", run.stderr);
    cluster_toolkit(lab).context("cluster-toolkit.yaml")
}

/// Plans what `gcluster` would write: a module for each entry, given the same-named output of each that it uses.
fn cluster_toolkit(lab: &Lab) -> Result<()> {
    let (tf, cluster) = (lab.example("")?, &lab["worker1"]);
    let text = tf.read("blueprints/a3-ultra/cluster-toolkit.yaml")?;
    let text = text.replace("$(vars.kubeconfig)", &json!(cluster.kubeconfig()).to_string());
    let blueprint = yaml(&text.replace("$(vars.context)", cluster.name()).replace("$(vars.nodes)", "4"))?;
    let provider = blueprint.at("/terraform_providers/kueue");
    let mut root = json!({
        "terraform": { "required_providers": { "kueue": { "source": provider["source"], "version": provider["version"] } } },
        "provider": { "kueue": provider["configuration"] },
        "variable": { "clusters": {} },
    });
    for module in blueprint.items("/deployment_groups/0/modules") {
        let mut call = module["settings"].clone();
        call["source"] = json!(module.text("/source").replace("./examples/", "./"));
        for used in module.items("/use").iter().filter_map(Value::as_str) {
            call[used] = json!(format!("${{module.{used}.{used}}}"));
        }
        root["module"][module.text("/id")] = call;
    }
    tf.write("main.tf.json", root.to_string())?;
    let plan = tf.plan()?;
    let quota = &plan.after(r#"module.queue.kueue_cluster_queue.this["a3-ultra"]"#)["effective_quota"];
    assert_eq!(quota["main"]["a3-ultra-h200"]["nvidia.com/gpu"], "32");
    plan.expect_no_warnings()
}

fn tpu_ci_fleet(lab: &Lab) -> Result<()> {
    let (manager, tf) = (&lab["manager"], lab.example("blueprints/tpu-ci-fleet")?);
    manager.add_cluster_profile("east", "google", &lab["worker1"])?;
    let large = json!({ "type": "tpu-v6e", "topology": "4x4" });
    let pools = json!({ "a": large, "b": large, "c": { "type": "tpu-v6e", "topology": "2x2", "slices": 6 } });
    tf.var("workers", json!({ "worker1": { "cluster_profile": "east", "pools": pools } }))?;
    tf.var("manager_service_account", PROFILE_USER)?;
    tf.var("image", IMAGE)?;
    tf.var("benchmark_commands", json!({ "prefill": ["prefill"], "decode": ["decode"], "client": ["client"] }))?;

    while_applied(lab, &tf, || {
        assert!(manager.get("MultiKueueCluster", "worker1")?.is("Active"));
        let init_containers = |cluster: &Cluster| -> Result<usize> {
            Ok(cluster.controller_pods(Kueue)?.iter().map(|pod| pod.items("/spec/initContainers").len()).sum())
        };
        assert_eq!((init_containers(manager)?, init_containers(&lab["worker1"])?), (1, 0));
        for cluster in lab.clusters() {
            // Six 2x2 slices split evenly. Of two 4x4 slices, one is left to the cohort.
            assert_eq!(chips(cluster, "ClusterQueue", "presubmit")?, ["16", "16"]);
            assert_eq!(chips(cluster, "ClusterQueue", "nightly")?, ["8", "0"]);
            assert_eq!(chips(cluster, "Cohort", "ci")?, ["0", "16"]);
        }
        assert_eq!(accepted_jobs(lab, manager, &tf.output("slice_test")?)?, ["slice: 1 x 4"]);
        let benchmark = accepted_jobs(lab, manager, &tf.output("benchmark")?)?;
        assert_eq!(benchmark, ["client: 1 x 1", "decode: 1 x 1", "prefill: 1 x 1"]);
        Ok(())
    })
}

fn tpu_pathways(lab: &Lab) -> Result<()> {
    let tf = on_the_worker(lab, "tpu-pathways")?;
    tf.var("image", IMAGE)?;
    tf.var("scratch_location", "gs://example/scratch")?;
    while_applied(lab, &tf, || {
        assert_eq!(accepted_jobs(lab, &lab["worker1"], &tf.output("pathways")?)?, ["head: 1 x 1", "worker: 2 x 4"]);
        Ok(())
    })
}

fn a3_ultra(lab: &Lab) -> Result<()> {
    let tf = on_the_worker(lab, "a3-ultra")?;
    while_applied(lab, &tf, || {
        assert_eq!(accepted_jobs(lab, &lab["worker1"], &tf.output("nccl_test")?)?, ["node: 1 x 2"]);
        Ok(())
    })
}

fn priority_slices(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], on_the_worker(lab, "priority-slices")?);
    tf.var("image", IMAGE)?;
    while_applied(lab, &tf, || {
        for (priority, value) in [("low", 250), ("medium", 500), ("high", 750)] {
            assert_eq!(cluster.get("WorkloadPriorityClass", priority)?["value"], value);
            assert_eq!(cluster.get("PriorityClass", priority)?["value"], value);
            assert_eq!(accepted_jobs(lab, cluster, &tf.output("slices")?[priority])?, ["slice: 1 x 4"]);
        }
        Ok(())
    })
}

fn tpu7x_serving(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], on_the_worker(lab, "tpu7x-serving")?);
    tf.var("image", IMAGE)?;
    tf.var("healthy_only", true)?;
    tf.var("lws_manifests", lab.releases().manifest(Lws, "0.9.0").to_string_lossy())?;
    assert!(tf.plan()?.text()?.lines().count() < 1000, "the file's text stays out of the plan");
    tf.var("lws_manifests", Value::Null)?;
    tf.var("lws_version", "0.9.0")?;
    while_applied(lab, &tf, || {
        assert!(cluster.get("Deployment", &Lws.deployment())?.is("Available"));
        let labels = json!({ ACCELERATOR: "tpu7x", "cloud.google.com/gke-tpu-partition-4x4x4-state": "HEALTHY" });
        assert_eq!(*cluster.get("ResourceFlavor", "serving-tpu7x")?.at("/spec/nodeLabels"), labels);

        let server = parsed(&tf.output("server")?)?;
        dry_run(lab, cluster, &server)?;
        let template = server.at("/spec/leaderWorkerTemplate/workerTemplate");
        assert_eq!(*template.at("/spec/nodeSelector"), labels);
        eventually("its StatefulSet gets the selector", || {
            Ok(topology_of(&dry_run(lab, cluster, &stateful_set("server", template.clone()))?) == "2x2x2")
        })
    })
}

fn teams(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], on_the_worker(lab, "teams")?);
    tf.var("large_worker", "worker1")?;
    tf.var("reservation", "reserved")?;
    crate::teams::add_nodes(cluster, 64)?;
    while_applied(lab, &tf, || {
        assert_eq!(chips(cluster, "ClusterQueue", "inference")?, ["12", "0"]);
        assert_eq!(chips(cluster, "Cohort", "acme")?, ["32", "16"]);
        let member = Client::new(&cluster.certificate_user("ann", Some("vision@example.com"))?)?;
        assert!(member.get("LocalQueue", "vision/default")?.is("Active"));
        assert_eq!(member.get("LocalQueue", "nlp/default").err().as_ref().and_then(Refusal::code_of), Some(403));

        let whole = tf.read("teams.tf")?;
        tf.replace(
            "teams.tf",
            "  autoscaled ",
            "  topology_name = each.key == \"tpu\" ? \"racks\" : null\n  autoscaled ",
        )?;
        tf.replace("teams.tf", "teams = {\n", "teams = {\ndefault = {}\n")?;
        let refused = tf.plan_fails(&[
            "Teams cannot use a topology-aware flavor",
            "`pools[2].flavor`",
            "the namespace \"default\", which exists already",
        ]);
        tf.write("teams.tf", whole)?;
        refused.map(drop)
    })
}

fn the_selector_is_added_only_where_it_is_missing(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let (tpu7x, annotated) = (json!({ ACCELERATOR: "tpu7x" }), json!({ SLICE_TOPOLOGY: "4x4x4" }));
    let wanting = |name| stateful_set(name, pod(&annotated, &tpu7x));
    cluster.apply(&wanting("older"))?;

    let tf = lab.terraform(r#"resource "kueue_topology_selector" "this" { name = "topology" }"#)?;
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?;
    eventually("the policy is in force", || Ok(topology_of(&dry_run(lab, cluster, &wanting("probe"))?) == "4x4x4"))?;

    for (name, annotations, selector, added) in [
        ("slice-annotation", &annotated, &tpu7x, Some("4x4x4")),
        ("first-annotation-wins", &json!({ TOPOLOGY: "2x2x2", SLICE_TOPOLOGY: "4x4x4" }), &tpu7x, Some("2x2x2")),
        ("own-selector", &annotated, &json!({ ACCELERATOR: "tpu7x", TOPOLOGY: "2x2x1" }), None),
        ("other-accelerator", &annotated, &json!({ ACCELERATOR: "tpu-v6e-slice" }), None),
        ("no-accelerator", &annotated, &json!({ "disk": "ssd" }), None),
        ("other-annotation", &json!({ "team": "a" }), &tpu7x, None),
        ("no-annotations", &Value::Null, &tpu7x, None),
        ("no-selector", &annotated, &Value::Null, None),
        ("plain", &Value::Null, &Value::Null, None),
    ] {
        let mut expected = selector.clone();
        added.into_iter().for_each(|topology| expected[TOPOLOGY] = json!(topology));
        let made = cluster.apply(&stateful_set(name, pod(annotations, selector)))?;
        assert_eq!(*made.at("/spec/template/spec/nodeSelector"), expected, "{name}");
    }

    let update = |spec| cluster.patch("StatefulSet", "default/older", json!({ "spec": spec }));
    assert_eq!(topology_of(&update(json!({ "minReadySeconds": 5 }))?), "", "its pods would restart");
    let new_template = json!({ "template": { "metadata": { "labels": { "version": "2" } } } });
    assert_eq!(topology_of(&update(new_template)?), "4x4x4");

    tf.destroy()?;
    eventually("the policy is lifted", || Ok(topology_of(&dry_run(lab, cluster, &wanting("probe"))?).is_empty()))
}

fn a_cluster_without_admission_policies_is_told_so(lab: &Lab) -> Result<()> {
    let tf = lab.example("blueprints/tpu7x-serving")?;
    tf.var("image", IMAGE)?;
    tf.plan_fails(&["\"worker1\" serves no version of MutatingAdmissionPolicy", "write the node selector"])?;

    tf.var("admission_policies", false)?;
    let server = parsed(tf.plan()?.json()?.at("/planned_values/outputs/server/value"))?;
    assert_eq!(server.at("/spec/leaderWorkerTemplate/workerTemplate/spec/nodeSelector")[TOPOLOGY], "2x2x2");
    Ok(())
}

fn on_the_worker(lab: &Lab, blueprint: &str) -> Result<Terraform> {
    let tf = lab.example(&format!("blueprints/{blueprint}"))?;
    tf.remove_cluster("manager")?;
    Ok(tf)
}

fn while_applied(lab: &Lab, tf: &Terraform, look: impl FnOnce() -> Result<()>) -> Result<()> {
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?.expect_no_warnings()?;
    look()?;
    tf.destroy()?;
    for cluster in lab.clusters() {
        for kind in ["Deployment", "ClusterQueue", "ResourceFlavor"] {
            let left = cluster.ids(kind)?;
            ensure!(left.is_empty(), "destroy left the {kind}s {left:?} on {}", cluster.name());
        }
    }
    Ok(())
}

/// The quota of each flavor in the first resource group.
fn chips(cluster: &Cluster, kind: &str, name: &str) -> Result<Vec<String>> {
    let object = cluster.get(kind, name)?;
    let flavors = object.items("/spec/resourceGroups/0/flavors");
    Ok(flavors.iter().map(|flavor| flavor.text("/resources/0/nominalQuota").to_owned()).collect())
}

/// Has the API server judge a JobSet, and its Jobs, whose pods a CRD checks only loosely. Gives "name: Jobs x pods".
fn accepted_jobs(lab: &Lab, cluster: &Cluster, output: &Value) -> Result<Vec<String>> {
    let jobset = dry_run(lab, cluster, &parsed(output)?)?;
    let queue = jobset.text("/metadata/labels/kueue.x-k8s.io~1queue-name");
    ensure!(cluster.get("LocalQueue", &format!("{}/{queue}", jobset.namespace()))?.is("Active"), "{queue} is inactive");
    let accept = |job: &Value| {
        let (name, spec) = (job.text("/name"), job.at("/template/spec"));
        let metadata = json!({ "name": name, "namespace": jobset.namespace() });
        dry_run(lab, cluster, &json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec }))?;
        Ok(format!("{name}: {} x {}", job["replicas"], spec["parallelism"]))
    };
    jobset.items("/spec/replicatedJobs").iter().map(accept).collect()
}

/// The object as the API server would store it. An unknown field is an error.
fn dry_run(lab: &Lab, cluster: &Cluster, object: &Value) -> Result<Value> {
    let (version, plural) = (object.text("/apiVersion"), object.text("/kind").to_lowercase() + "s");
    let path = format!("/apis/{version}/namespaces/{}/{plural}?dryRun=All&fieldValidation=Strict", object.namespace());
    let file = lab.files().write("object.json", object.to_string())?;
    Ok(serde_json::from_str(&cluster.kubectl(&["create", "--raw", &path, "-f", &file.to_string_lossy()])?)?)
}

fn parsed(output: &Value) -> Result<Value> {
    yaml(output.as_str().context("the output is not text")?)
}

fn pod(annotations: &Value, selector: &Value) -> Value {
    let containers = json!([{ "name": "main", "image": IMAGE }]);
    json!({ "metadata": { "annotations": annotations }, "spec": { "nodeSelector": selector, "containers": containers } })
}

fn stateful_set(name: &str, mut template: Value) -> Value {
    template["metadata"]["labels"] = json!({ "app": name });
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "name": name, "namespace": "default" },
        "spec": { "replicas": 0, "selector": { "matchLabels": { "app": name } }, "template": template },
    })
}

fn topology_of(stateful_set: &Value) -> &str {
    stateful_set.at("/spec/template/spec/nodeSelector")[TOPOLOGY].as_str().unwrap_or_default()
}
