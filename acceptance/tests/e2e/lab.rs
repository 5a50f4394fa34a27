//! The lab itself, driven by `kubectl`: the other tests are only as good as its likeness to a real cluster.

use acceptance::Component;
use acceptance::prelude::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(a_stand_in_serves_and_fails_like_a_controller, Needs::one().stand_ins()),
        Test::new(a_stand_in_stalls_until_it_is_mended, Needs::one().small_release()),
        Test::new(users_are_audited_and_survive_a_swap, Needs::one().audit().without_admission_policies()),
        Test::new(queues_and_workers_turn_active_by_kueues_rules, Needs::fleet(1).local()),
        Test::new(queues_turn_active_on_a_v1beta1_release, Needs::one().release(Kueue, "0.14.8")),
        Test::new(real_controllers_run_a_jobset_on_made_up_nodes, Needs::one().real_controllers().scheduler()),
        Test::new(proxies_and_plugins_stand_in_the_way, Needs::one().local()),
        Test::new(the_driver_stops_the_provider_or_terraform, Needs::one().small_release()),
        Test::new(the_driver_reads_plans_and_diagnostics, Needs::offline()),
        Test::new(the_driver_reads_plans_and_diagnostics, Needs::offline()).under_tofu(),
    ]
}

pub fn install(lab: &Lab, cluster: &Cluster, component: Component) -> Result<()> {
    install_version(lab, cluster, component, component.version())
}

fn install_version(lab: &Lab, cluster: &Cluster, component: Component, version: &str) -> Result<()> {
    let manifest = lab.releases().manifest(component, version);
    cluster.kubectl(&["apply", "--server-side", "--validate=false", "-f", &manifest.to_string_lossy()])?;
    cluster.wait_until_ready(component)
}

fn a_stand_in_serves_and_fails_like_a_controller(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    install(lab, cluster, Kueue)?;
    cluster.wait_for("APIService", "v1beta2.visibility.kueue.x-k8s.io", "Available")?;
    eventually("the pod webhook answers", || cluster.create_pod("default/plain").map(|_| true))?;
    cluster.wait_for("Pod", "default/plain", "Ready")?;

    cluster.apply(&json!({
        "apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "ClusterQueue", "metadata": { "name": "old" },
        "spec": { "cohort": "all", "admissionChecks": ["check"], "flavorFungibility": { "whenCanBorrow": "Borrow" } },
    }))?;
    let queue = cluster.get("kueue.x-k8s.io/v1beta2/ClusterQueue", "old")?;
    assert_eq!(queue.text("/spec/cohortName"), "all");
    assert_eq!(queue.text("/spec/admissionChecksStrategy/admissionChecks/0/name"), "check");
    assert_eq!(queue.text("/spec/flavorFungibility/whenCanBorrow"), "MayStopSearch");

    // A new pod reads the new file and crashes, while the old one keeps serving the old.
    cluster.fault(Kueue, Fault::Crash, Pods::WithConfig("edited"))?;
    cluster.patch(
        "ConfigMap",
        &Kueue.config_map(),
        json!({ "data": { "controller_manager_config.yaml": "edited: 1" } }),
    )?;
    cluster.kubectl(&["rollout", "restart", "-n", "kueue-system", "deployment/kueue-controller-manager"])?;
    let crashed = crashed_pod(cluster)?;
    let log = cluster.kubectl(&["logs", "-n", "kueue-system", crashed.name(), "--previous", "--tail=1"])?;
    assert!(log.lines().count() == 1 && log.contains(Fault::CRASH_LOG), "{log}");
    assert_eq!(cluster.loaded_config(Kueue)?["kind"], "Configuration");
    cluster.mend()?;
    eventually("the new pod takes over", || Ok(cluster.pod_ids(Kueue)? == [crashed.uid()]))?;
    assert_eq!(cluster.loaded_config(Kueue)?, json!({ "edited": 1 }));

    let secret = "kueue-system/kueue-webhook-server-cert";
    let authority = cluster.get("Secret", secret)?["data"]["ca.crt"].clone();
    cluster.patch("Secret", secret, json!({ "data": null }))?;
    eventually("a new authority is injected", || {
        let crd = cluster.get("CustomResourceDefinition", "localqueues.kueue.x-k8s.io")?;
        Ok(*crd.at("/spec/conversion/webhook/clientConfig/caBundle") != authority)
    })?;
    eventually("the webhook answers again", || cluster.create_pod("default/second").map(|_| true))?;

    cluster.fault(Kueue, Fault::RefuseWebhooks, Pods::All)?;
    let refusal = cluster.create_pod("default/refused").err().context("the pod was created")?;
    mentions(&format!("{refusal:#}"), &["failed calling webhook"])?;
    cluster.fault(Kueue, Fault::VisibilityUnavailable, Pods::All)?;
    let refusal = cluster.get_text("/apis/visibility.kueue.x-k8s.io/v1beta2").err().context("the group answered")?;
    assert_eq!(Refusal::code_of(&refusal), Some(503));
    Ok(())
}

fn a_stand_in_stalls_until_it_is_mended(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let for_ever = Duration::from_secs(3600);
    install(lab, cluster, JobSet)?;
    let old = cluster.pod_ids(JobSet)?;
    let new_pod_shows = |state: &str| {
        eventually(&format!("only the new pod shows {state}"), || {
            let (ready, stalled): (Vec<_>, Vec<_>) =
                cluster.controller_pods(JobSet)?.into_iter().partition(|pod| pod.is("Ready"));
            let shows = |pod: &Value| pod.at("/status/containerStatuses/0/state").to_string().contains(state);
            Ok(ready.iter().map(Object::uid).eq(&old) && stalled.iter().any(shows))
        })
    };
    for (fault, state) in [
        (Fault::ImagePull, "ImagePullBackOff"),
        (Fault::NeverReady, "running"),
        (Fault::SlowStart(for_ever), "running"),
    ] {
        cluster.mend()?;
        cluster.fault(JobSet, fault, Pods::New)?;
        cluster.patch("Deployment", &JobSet.deployment(), json!({ "spec": { "replicas": 2 } }))?;
        new_pod_shows(state)?;
        cluster.patch("Deployment", &JobSet.deployment(), json!({ "spec": { "replicas": 1 } }))?;
        eventually("the stalled pod is gone", || Ok(cluster.pod_ids(JobSet)? == old))?;
    }
    cluster.patch("Deployment", &JobSet.deployment(), json!({ "spec": { "replicas": 2 } }))?;
    new_pod_shows("running")?;
    cluster.mend()?;
    cluster.wait_until_ready(JobSet)?;

    let jobset = json!({ "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": { "name": "empty" } });
    cluster.fault(JobSet, Fault::RefuseWebhooksFor(for_ever), Pods::All)?;
    mentions(&format!("{:#}", cluster.apply(&jobset).err().context("the webhook answered")?), &["connection refused"])?;
    cluster.mend()?;
    cluster.fault(JobSet, Fault::RefuseWebhooksFor(Duration::from_millis(200)), Pods::All)?;
    eventually("the webhook answers", || cluster.apply(&jobset).map(|_| true))
}

fn users_are_audited_and_survive_a_swap(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "note" } });
    let audit = lab.mark()?;
    cluster.create_namespace("unseen")?;
    Client::new(cluster.access())?.apply(&map)?;
    let limited = Client::new(
        &cluster.limited_user(json!([{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"] }]))?,
    )?;
    eventually("the rule holds", || limited.has("ConfigMap", "default/note"))?;
    assert_eq!(limited.list("Secret").err().as_ref().and_then(Refusal::code_of), Some(403));
    let writes: Vec<_> = audit.writes()?.into_iter().map(|write| (write.user, write.name)).collect();
    assert_eq!(writes, [("provider".to_owned(), "note".to_owned())]);
    assert!(cluster.list("MutatingAdmissionPolicy").is_err());

    let by_certificate = Client::new(&cluster.certificate_user("admin", Some("system:masters"))?)?;
    let before = by_certificate.get("Namespace", "kube-system")?;
    cluster.swap_for_empty()?;
    assert_ne!(by_certificate.get("Namespace", "kube-system")?.uid(), before.uid());
    assert!(!Client::new(&cluster.renewed_access()?)?.has("ConfigMap", "default/note")?);
    Ok(())
}

fn the_driver_reads_plans_and_diagnostics(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(
        r#"
        variable "text" {}
        resource "terraform_data" "this" {
          input = var.text
          lifecycle {
            precondition {
              condition     = var.text != "bad"
              error_message = "The text is bad."
            }
          }
        }
        output "text" { value = terraform_data.this.output }
        "#,
    )?;
    tf.write("lab.tf", "")?;
    tf.var("text", "${not} a %{template}")?;
    let plan = tf.plan()?;
    assert_eq!(plan.actions("terraform_data.this"), ["create"]);
    plan.apply()?;
    assert_eq!(tf.output("text")?, "${not} a %{template}");
    tf.expect_empty_plan()?;
    tf.var("text", "bad")?;
    tf.plan_fails(&["precondition failed: The text is bad."])?;
    Ok(())
}

fn the_driver_stops_the_provider_or_terraform(lab: &Lab) -> Result<()> {
    let proxy = lab["worker1"].proxy()?;
    let tf = lab.terraform(r#"resource "kueue_jobset_install" "this" { version = "0.12.0" }"#)?;
    tf.set("worker1", "host", proxy.host())?;
    proxy.hang()?;
    let stuck_apply = || {
        let (before, apply) = (proxy.requests(), tf.spawn_apply()?);
        eventually("the provider calls", || Ok(proxy.requests() > before)).map(|()| apply)
    };
    let apply = stuck_apply()?;
    apply.kill()?;
    assert_eq!(apply.wait()?.code, None);

    let apply = stuck_apply()?;
    apply.interrupt()?;
    apply.wait_for_output("Interrupt received")?;
    proxy.pass()?;
    assert_eq!(apply.wait()?.code, Some(1));

    let killer = tf.clone();
    proxy.at_request(1, move || drop(killer.kill_provider()));
    tf.apply_fails(&["Plugin did not respond"]).map(drop)
}

fn reason_becomes(cluster: &Cluster, kind: &str, id: &str, reason: &str) -> Result<()> {
    eventually(&format!("{kind} {id} is {reason}"), || {
        let object = cluster.get(kind, id)?;
        ensure!(object.condition("Active")["reason"] == reason, "{}", object.condition("Active"));
        Ok(true)
    })
}

/// Applies Kueue's objects, each given as a kind, a name and a spec, once its webhook answers.
fn apply_queues(cluster: &Cluster, version: &str, objects: &[(&str, &str, Value)]) -> Result<()> {
    objects.iter().try_for_each(|(kind, name, spec)| {
        let api_version = format!("kueue.x-k8s.io/{version}");
        let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec });
        eventually("the webhook answers", || cluster.apply(&object).map(|_| true))
    })
}

fn quota(resource: &str, amount: &str) -> Value {
    let flavor = json!({ "name": "flavor", "resources": [{ "name": resource, "nominalQuota": amount }] });
    json!({ "namespaceSelector": {}, "resourceGroups": [{ "coveredResources": [resource], "flavors": [flavor] }] })
}

/// With `KUEUE_BIN` set this runs on the real controller, which shows that the stand-in agrees with it.
fn queues_and_workers_turn_active_by_kueues_rules(lab: &Lab) -> Result<()> {
    let (manager, worker) = (&lab["manager"], &lab["worker1"]);
    manager.add_cluster_profile("worker1", "lab", worker)?;
    each_at_once(lab.clusters(), |cluster| install(lab, cluster, Kueue))?;
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
        "featureGates": { "MultiKueueClusterProfile": true },
        "multiKueue": { "clusterProfile": { "accessProviders": [{ "name": "lab", "execConfig": {
            "apiVersion": "client.authentication.k8s.io/v1", "command": "/plugins/auth", "interactiveMode": "Never",
        } }] } },
    });
    manager.patch(
        "ConfigMap",
        &Kueue.config_map(),
        json!({ "data": { "controller_manager_config.yaml": config.to_string() } }),
    )?;
    manager.delete("Pod", &manager.controller_pods(Kueue)?[0].id())?;
    worker.kubectl(&[
        "create",
        "clusterrolebinding",
        "profile",
        "--clusterrole=cluster-admin",
        "--user",
        PROFILE_USER,
    ])?;
    let no_rights = worker.limited_user(json!([]))?.kubeconfig("worker1");
    manager.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "namespace": "kueue-system", "name": "limited" },
        "stringData": { "kubeconfig": no_rights },
    }))?;

    let mut queue = quota("cpu", "12000m");
    queue["admissionChecksStrategy"] = json!({ "admissionChecks": [{ "name": "check" }] });
    let by_secret = |name| json!({ "clusterSource": { "kubeConfig": { "locationType": "Secret", "location": name } } });
    let parameters = json!({ "apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": "group" });
    let objects = [
        ("ClusterQueue", "queue", queue),
        ("LocalQueue", "local", json!({ "clusterQueue": "queue" })),
        ("MultiKueueCluster", "profile", json!({ "clusterSource": { "clusterProfileRef": { "name": "worker1" } } })),
        ("MultiKueueCluster", "limited", by_secret("limited")),
        ("MultiKueueCluster", "absent", by_secret("absent")),
        ("MultiKueueConfig", "group", json!({ "clusters": ["profile", "limited"] })),
        ("AdmissionCheck", "check", json!({ "controllerName": "kueue.x-k8s.io/multikueue", "parameters": parameters })),
    ];
    apply_queues(manager, "v1beta2", &objects)?;
    let quota = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota";
    assert_eq!(manager.get("ClusterQueue", "queue")?.text(quota), "12");
    reason_becomes(manager, "MultiKueueCluster", "profile", "Active")?;
    reason_becomes(manager, "MultiKueueCluster", "limited", "ClientConnectionFailed")?;
    reason_becomes(manager, "MultiKueueCluster", "absent", "BadKubeConfig")?;
    reason_becomes(manager, "AdmissionCheck", "check", "SomeActiveClusters")?;
    reason_becomes(manager, "ClusterQueue", "queue", "FlavorNotFound")?;
    reason_becomes(manager, "LocalQueue", "default/local", "ClusterQueueIsInactive")?;
    apply_queues(manager, "v1beta2", &[("ResourceFlavor", "flavor", json!({}))])?;
    reason_becomes(manager, "LocalQueue", "default/local", "Ready")?;

    a_busy_queue_holds_its_flavor(worker, "v1beta2")
}

fn queues_turn_active_on_a_v1beta1_release(lab: &Lab) -> Result<()> {
    install_version(lab, &lab["worker1"], Kueue, "0.14.8")?;
    a_busy_queue_holds_its_flavor(&lab["worker1"], "v1beta1")
}

fn a_busy_queue_holds_its_flavor(cluster: &Cluster, version: &str) -> Result<()> {
    apply_queues(
        cluster,
        version,
        &[("ResourceFlavor", "flavor", json!({})), ("ClusterQueue", "busy", quota("cpu", "1"))],
    )?;
    reason_becomes(cluster, "ClusterQueue", "busy", "Ready")?;
    cluster.admit_workload("default/running", "busy")?;

    cluster.delete("ResourceFlavor", "flavor")?;
    cluster.delete("ClusterQueue", "busy")?;
    assert!(cluster.has("ClusterQueue", "busy")? && cluster.has("ResourceFlavor", "flavor")?);
    cluster.delete("Workload", "default/running")?;
    cluster.wait_until_gone("ClusterQueue", "busy")?;
    cluster.wait_until_gone("ResourceFlavor", "flavor")
}

fn real_controllers_run_a_jobset_on_made_up_nodes(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    install(lab, cluster, JobSet)?;
    install(lab, cluster, Kueue)?;
    cluster.wait_for("APIService", "v1beta2.visibility.kueue.x-k8s.io", "Available")?;
    cluster.add_node(&MadeUpNode::new("plain"))?;
    for name in ["tpu-0", "tpu-1"] {
        cluster.add_node(&MadeUpNode::new(name).label("pool", "tpu").capacity("google.com/tpu", 4))?;
    }
    let objects = [
        ("ResourceFlavor", "flavor", json!({ "nodeLabels": { "pool": "tpu" } })),
        ("ClusterQueue", "queue", quota("google.com/tpu", "8")),
        ("LocalQueue", "local", json!({ "clusterQueue": "queue" })),
    ];
    apply_queues(cluster, "v1beta2", &objects)?;
    let container = json!({ "name": "main", "image": "none", "resources": { "limits": { "google.com/tpu": 4 } } });
    let job = json!({ "parallelism": 2, "completions": 2, "template": { "spec": { "containers": [container] } } });
    cluster.apply(&json!({
        "apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet",
        "metadata": { "name": "train", "labels": { "kueue.x-k8s.io/queue-name": "local" } },
        "spec": { "replicatedJobs": [{ "name": "slice", "template": { "spec": job } }] },
    }))?;
    eventually("a pod runs on each TPU node", || {
        let pods = cluster.list_in("Pod", "default")?;
        let mut nodes: Vec<_> =
            pods.iter().filter(|pod| pod.is("Ready")).map(|pod| pod.text("/spec/nodeName")).collect();
        nodes.sort_unstable();
        Ok(nodes == ["tpu-0", "tpu-1"])
    })?;
    assert_eq!(cluster.finish_pods("default/train-")?, 2);
    cluster.wait_for("JobSet", "default/train", "Completed")?;

    let bad = "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, misspelt: 1}";
    cluster.patch("ConfigMap", &Kueue.config_map(), json!({ "data": { "controller_manager_config.yaml": bad } }))?;
    cluster.kubectl(&["rollout", "restart", "-n", "kueue-system", "deployment/kueue-controller-manager"])?;
    mentions(
        &cluster.kubectl(&["logs", "-n", "kueue-system", crashed_pod(cluster)?.name(), "--previous"])?,
        &["misspelt"],
    )
}

fn crashed_pod(cluster: &Cluster) -> Result<Value> {
    eventually_some("a pod crashes", || {
        let reason = "/status/containerStatuses/0/state/waiting/reason";
        Ok(cluster.controller_pods(Kueue)?.into_iter().find(|pod| pod.text(reason) == "CrashLoopBackOff"))
    })
}

fn proxies_and_plugins_stand_in_the_way(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let proxy = cluster.proxy()?;
    let client = Client::new(proxy.access())?;
    let outcome = || client.get("Namespace", "default").map(drop).map_err(|error| Refusal::code_of(&error));
    assert_eq!(outcome(), Ok(()));
    proxy.answer(500)?;
    assert_eq!(outcome(), Err(Some(500)));
    proxy.reject_token(cluster.access().token()?)?;
    assert_eq!(outcome(), Err(Some(401)));
    proxy.refuse()?;
    assert_eq!(outcome(), Err(None));
    proxy.reject(403, |call| call.is_write())?;
    assert_eq!(outcome(), Ok(()));
    assert_eq!(client.delete("Namespace", "none").err().as_ref().and_then(Refusal::code_of), Some(403));
    proxy.chaos(1, 0.5)?;
    let outcomes: std::collections::BTreeSet<_> = (0..40).map(|_| outcome()).collect();
    assert_eq!(Vec::from_iter(outcomes), [Ok(()), Err(None), Err(Some(429)), Err(Some(500))]);
    proxy.hang()?;
    assert!(cluster.kubectl(&["get", "--raw=/version", "--server", proxy.host(), "--request-timeout=200ms"]).is_err());

    // kubectl, by way of a plugin, a tunnel and the proxy, waits on a watch for a change that the proxy's hook makes.
    proxy.pass()?;
    let (plugin, tunnel) = (AuthPlugin::new(cluster.access().token()?)?, ConnectProxy::start()?);
    let mut kubeconfig = yaml(&proxy.access().kubeconfig("proxied"))?;
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(tunnel.url());
    kubeconfig["users"][0]["user"] =
        json!({ "exec": { "apiVersion": plugin.exec()["api_version"], "command": plugin.exec()["command"] } });
    let kubeconfig = format!("--kubeconfig={}", lab.files().write("proxied", kubeconfig.to_string())?.display());
    let direct = Client::clone(cluster);
    proxy.on_request(move |call| {
        if call.query.contains("watch=true") {
            let _ = direct.patch("Namespace", "default", json!({ "metadata": { "labels": { "seen": "yes" } } }));
        }
    });
    cluster.kubectl(&["wait", &kubeconfig, "namespace/default", "--for=jsonpath={.metadata.labels.seen}=yes"])?;
    assert!(plugin.runs() > 0 && tunnel.tunnels() > 0);
    plugin.fail("it's expired")?;
    let refusal = cluster.kubectl(&["get", &kubeconfig, "--raw=/version"]).err().context("kubectl got in")?;
    mentions(&format!("{refusal:#}"), &["it's expired"])
}
