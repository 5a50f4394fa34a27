//! Taking over installs that Helm or kubectl made, and objects that another resource or fleet holds.

mod elsewhere;
mod moved;

use acceptance::Component;
use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    let needs = || Needs::workers(2).audit().helm().stand_ins().small_release();
    // `kubernetes_manifest` needs CRDs with a schema.
    let moving = || Needs::one().upstream().local().variable("ACCEPTANCE_THOROUGH");
    vec![
        Test::new(moved::other_providers_resources_are_moved_in_place, moving()),
        Test::new(moved::opentofu_moves_them_too, moving().tofu()),
        Test::new(helm_and_kubectl_installs_are_taken_over_without_a_gap, needs()),
        Test::new(
            an_install_is_imported_and_one_elsewhere_is_refused,
            Needs::one().audit().stand_ins().small_release(),
        ),
        Test::new(elsewhere::a_release_of_any_name_is_taken_over_in_place, Needs::one().helm().small_release()),
        Test::new(
            elsewhere::no_job_gets_past_the_takeover_of_upstreams_chart,
            Needs::one().helm().real_controllers().local().variable("KUEUE_CHART").variable("MONITOR_CRDS"),
        ),
        Test::new(a_helm_release_is_taken_over_behind_real_services, Needs::one().helm().kind()),
        Test::new(objects_pass_between_resources_and_fleets_only_when_asked, Needs::one().audit()),
        Test::new(
            upstreams_charts_are_taken_over,
            Needs::one().helm().upstream().variable("KUEUE_CHART").variable("JOBSET_CHART"),
        ),
    ]
}

/// A chart with the differences that upstream's charts have from the manifests.
pub fn chart(lab: &Lab, tf: &Terraform, component: Component) -> Result<String> {
    let name = component.name();
    let mut text = std::fs::read_to_string(lab.releases().manifest(component, component.version()))?;
    if component == JobSet {
        for (manifest, chart) in [
            ("jobset-controller-manager", "jobset-controller"),
            ("jobset-manager-config", "jobset-controller-config"),
            ("jobset-manager-role", "jobset-controller"),
            (".kb.io", ".chart.x-k8s.io"),
        ] {
            text = text.replace(manifest, chart);
        }
    }
    let selector = match component {
        Kueue => {
            json!({ "app.kubernetes.io/name": name, "app.kubernetes.io/instance": name, "control-plane": "controller-manager" })
        }
        _ => {
            json!({ "app.kubernetes.io/name": name, "app.kubernetes.io/instance": name, "app.kubernetes.io/component": "controller" })
        }
    };
    for (position, mut object) in documents(&text)?.into_iter().enumerate() {
        object["metadata"]["labels"] = json!({ "app.kubernetes.io/name": name });
        match object.text("/kind") {
            "Namespace" => continue,
            "Service" => object["spec"]["selector"] = selector.clone(),
            "Deployment" => {
                object["spec"]["selector"]["matchLabels"] = selector.clone();
                object["spec"]["template"]["metadata"]["labels"] = selector.clone();
                let pod = &mut object["spec"]["template"]["spec"];
                pod["tolerations"] = json!([{ "key": "stale", "operator": "Exists" }]);
                // JobSet exits on a flag that it does not know.
                let gate = (component == Kueue).then_some("--feature-gates=PartialAdmission=false");
                pod["containers"][0]["args"] =
                    ["--config=/controller_manager_config.yaml"].into_iter().chain(gate).collect();
            }
            _ => {}
        }
        tf.write(&format!("charts/{name}/templates/{position}.yaml"), object.to_string())?;
    }
    tf.write(&format!("charts/{name}/Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"))?;
    Ok(tf.dir().join("charts").join(name).to_string_lossy().into_owned())
}

pub fn helm_install(cluster: &Cluster, component: Component, chart: &str, options: &[&str]) -> Result<()> {
    let namespace = format!("{}-system", component.name());
    cluster.helm(&[&["install", component.name(), chart, "-n", &namespace, "--create-namespace"], options].concat())?;
    cluster.wait_until_ready(component)
}

fn kubectl_install(lab: &Lab, cluster: &Cluster, component: Component, options: &[&str]) -> Result<()> {
    let manifest = lab.releases().manifest(component, component.version());
    cluster.kubectl(&[&["apply", "--validate=false", "-f", &manifest.to_string_lossy()], options].concat())?;
    cluster.wait_until_ready(component)
}

fn adopting() -> String {
    installs("adopt = true").replace("version = \"0.12.0\"", "version = \"0.12.0\"\nadopt = true")
}

/// kube-proxy writes its rules at most once a second.
const KUBE_PROXY_LAG: Duration = Duration::from_secs(2);

/// Runs `change` while writes that both products' webhooks must see go on, none of which may fail.
pub fn without_a_gap<'a, T>(
    clusters: impl Iterator<Item = &'a Cluster>,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let clusters: Vec<_> = clusters.collect();
    let knock = |round: usize| {
        let labels = json!({ "round": round.to_string() });
        let metadata = json!({ "name": "knock", "labels": labels });
        let (flavor, mut jobset) = (
            json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": metadata }),
            jobset("knock", 1),
        );
        jobset["metadata"]["labels"] = labels;
        jobset["spec"]["suspend"] = true.into();
        clusters.iter().try_for_each(|cluster| cluster.apply(&flavor).and_then(|_| cluster.apply(&jobset)).map(drop))
    };
    eventually("the webhooks answer", || knock(0).map(|()| true))?;
    let step = |round| {
        std::thread::sleep(Duration::from_millis(50));
        if knock(round).is_ok() {
            return Ok(());
        }
        // A pod that stops closes its idle connections, which can cut off a call that is just starting on one. A second
        // try gets a new connection, once kube-proxy has stopped routing to that pod.
        if clusters.iter().any(|cluster| cluster.kind_node().is_ok()) {
            std::thread::sleep(KUBE_PROXY_LAG);
        }
        knock(round).context("a webhook stopped answering")
    };
    let changed = meanwhile(step, change)?;
    clusters.iter().try_for_each(|cluster| cluster.delete("ResourceFlavor", "knock"))?;
    Ok(changed)
}

fn expect_nothing_left(cluster: &Cluster) -> Result<()> {
    for component in Component::ALL {
        let namespace = format!("{}-system", component.name());
        let pods = cluster.list_in("Pod", &namespace)?;
        let [pod] = pods.as_slice() else { bail!("{} pods run in {namespace}", pods.len()) };
        let spec = pod["spec"].to_string();
        ensure!(!spec.contains("--feature-gates") && !spec.contains("stale"), "{spec}");
        let deployments: Vec<_> = cluster.list_in("Deployment", &namespace)?.iter().map(Object::id).collect();
        assert_eq!(deployments, [component.deployment()]);
        assert_eq!(cluster.helm(&["list", "--short", "-n", &namespace])?.trim(), "", "Helm has no record");
    }
    let webhooks = cluster.get("MutatingWebhookConfiguration", "jobset-mutating-webhook-configuration")?;
    assert!(webhooks.items("/webhooks").iter().all(|hook| hook.text("/name").ends_with(".kb.io")), "{webhooks}");
    assert!(
        !cluster.has("ClusterRole", "jobset-controller")?
            && !cluster.has("ServiceAccount", "jobset-system/jobset-controller")?
    );
    assert!(!cluster.get("ConfigMap", &Kueue.config_map())?.to_string().contains("helm"));
    Ok(())
}

fn helm_and_kubectl_installs_are_taken_over_without_a_gap(lab: &Lab) -> Result<()> {
    let (by_helm, by_kubectl, tf) = (&lab["worker1"], &lab["worker2"], lab.terraform(&installs(""))?);
    // Helm 3 writes as the first does, and Helm 4 as the second.
    let client_side: &[&str] =
        if by_helm.helm(&["version", "--short"])?.starts_with("v3") { &[] } else { &["--server-side=false"] };
    helm_install(by_helm, JobSet, &chart(lab, &tf, JobSet)?, client_side)?;
    helm_install(by_helm, Kueue, &chart(lab, &tf, Kueue)?, &[])?;
    kubectl_install(lab, by_kubectl, JobSet, &["--server-side"])?;
    kubectl_install(lab, by_kubectl, Kueue, &[])?;
    let stale = r#"{"spec": {"template": {"spec": {"nodeSelector": {"stale": "yes"}}}}}"#;
    by_kubectl.kubectl(&["patch", "-n", "kueue-system", "deployment/kueue-controller-manager", "-p", stale])?;
    let before =
        each_at_once(lab.clusters(), |cluster| work_by_hand(cluster).and_then(|()| users_objects(cluster, "v1beta2")))?;

    let audit = lab.mark()?;
    tf.apply_fails(&["worker1", "Helm release jobset-system/jobset", "worker2", "\"kubectl\"", "adopt = true"])?;
    audit.expect_no_writes()?;

    tf.main(&adopting())?;
    let plan = tf.plan()?;
    plan.expect_warning(&[
        "--feature-gates=PartialAdmission=false",
        "nodeSelector.stale",
        "jobset-system/jobset-controller",
        "helm uninstall",
        "If a `helm_release` made these objects",
    ])?;
    let shown = tf.run(&["plan", "-no-color"])?.stdout;
    assert_eq!(shown.matches("Existing objects will be taken over").count(), 4, "Terraform folds none of them");
    let controller = by_helm.get("Deployment", &Kueue.deployment())?;
    without_a_gap(lab.clusters(), || plan.apply())?;
    assert_eq!(by_helm.get("Deployment", &Kueue.deployment())?.uid(), controller.uid(), "the chart's selector is kept");
    for (cluster, before) in lab.clusters().zip(before) {
        expect_nothing_left(cluster)?;
        assert_eq!(users_objects(cluster, "v1beta2")?, before);
    }
    tf.expect_empty_plan().map(drop)
}

fn a_helm_release_is_taken_over_behind_real_services(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&adopting())?);
    for component in Component::ALL {
        helm_install(cluster, component, &chart(lab, &tf, component)?, &[])?;
    }
    let plan = tf.plan()?;
    without_a_gap(lab.clusters(), || plan.apply())?;
    expect_nothing_left(cluster)?;
    tf.expect_empty_plan().map(drop)
}

fn upstreams_charts_are_taken_over(lab: &Lab) -> Result<()> {
    let (kueue, jobset) = (&std::env::var("KUEUE_CHART")?, &std::env::var("JOBSET_CHART")?);
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&adopting())?);
    // In a checkout, the charts name images that are not released.
    let image =
        |at: &str, of: Component| format!("{at}.repository={}", of.image().replace(':', &format!(",{at}.tag=")));
    helm_install(cluster, JobSet, jobset, &["--set", &image("image", JobSet)])?;
    let gate =
        "controllerManager.featureGates[0].name=PartialAdmission,controllerManager.featureGates[0].enabled=false";
    helm_install(cluster, Kueue, kueue, &["--set", &image("controllerManager.manager.image", Kueue), "--set", gate])?;
    work_by_hand(cluster)?;
    let (before, plan) = (users_objects(cluster, "v1beta2")?, tf.plan()?);
    plan.expect_warning(&["--feature-gates"])?;
    without_a_gap(lab.clusters(), || plan.apply())?;
    expect_nothing_left(cluster)?;
    assert!(
        before.iter().all(|(id, uid)| users_objects(cluster, "v1beta2").is_ok_and(|after| after.get(id) == Some(uid)))
    );
    tf.expect_empty_plan().map(drop)
}

fn an_install_is_imported_and_one_elsewhere_is_refused(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&kueue("adopt = true"))?);
    let objects = documents(&std::fs::read_to_string(lab.releases().manifest(Kueue, "0.19.2"))?)?;
    let mut elsewhere = objects.into_iter().find(|object| object["kind"] == "Deployment").context("a Deployment")?;
    elsewhere["metadata"] = json!({ "namespace": "default", "name": "batch-queueing" });
    elsewhere["spec"]["replicas"] = 0.into();
    cluster.apply(&elsewhere)?;
    let audit = lab.mark()?;
    tf.apply_fails(&["worker1", "another namespace", "default/batch-queueing"])?;
    audit.expect_no_writes()?;
    cluster.delete("Deployment", "default/batch-queueing")?;

    for component in Component::ALL {
        kubectl_install(lab, cluster, component, &["--server-side"])?;
    }
    // As a Helm release of another name has it.
    let (crd, service) = ("localqueues.kueue.x-k8s.io", "/spec/conversion/webhook/clientConfig/service/name");
    let converter = json!({ "webhook": { "clientConfig": { "service": { "name": "former" } } } });
    cluster.patch("CustomResourceDefinition", crd, json!({ "spec": { "conversion": converter } }))?;
    tf.main(&installs(&burst(666)))?;
    tf.import(JOBSET, "lab")?.succeeded()?;
    tf.import(KUEUE, "lab")?.succeeded()?;
    let plan = tf.plan()?;
    assert_eq!(plan.actions(KUEUE), ["update"]);

    // A takeover that does not come up is undone too.
    cluster.fault(Kueue, Fault::Crash, Pods::WithConfig("666"))?;
    let pods = lab.pods(Kueue)?;
    plan.apply_fails(&["CrashLoopBackOff", "rolled back"])?;
    assert!(pods.restarted()?.is_empty());
    assert!(!cluster.get("Deployment", &Kueue.deployment())?.to_string().contains("terraform"));
    assert_eq!(cluster.get("CustomResourceDefinition", crd)?.text(service), "former");

    tf.main(&installs(&burst(600)))?;
    tf.apply()?;
    assert_eq!(loaded_burst(cluster)?, Some(600));
    tf.expect_empty_plan().map(drop)
}

fn objects_pass_between_resources_and_fleets_only_when_asked(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&note("shared", "one", ""))?);
    tf.apply()?;
    let uid = || anyhow::Ok(cluster.get("ConfigMap", "default/shared")?.uid().to_owned());
    let original = uid()?;

    // The way of the guide: declare it in the new resource, apply that alone, then drop the old.
    let moved = note("shared", "one", "adopt = true").replacen("\"shared\"", "\"moved\"", 2);
    tf.main(&(note("shared", "one", "") + &moved))?;
    tf.apply()?;
    mentions(tf.plan()?.found("kueue_manifests.shared", "worker1"), &["held by another resource"])?;
    // Without its private bytes, the old resource must not take the new one's id for its own.
    tf.run(&["taint", "kueue_manifests.shared"])?.succeeded()?;
    tf.main(&moved)?;
    tf.apply()?;
    assert_eq!(uid()?, original);

    tf.replace("main.tf", "adopt = true", "")?;
    tf.apply()?;

    // What a takeover leaves if it is cut short just before its end.
    let marks = json!({ "meta.helm.sh/release-name": "former", "meta.helm.sh/release-namespace": "default" });
    cluster.patch("ConfigMap", "default/shared", json!({ "metadata": { "annotations": marks } }))?;
    let plan = tf.plan()?;
    mentions(plan.found("kueue_manifests.moved", "worker1"), &["meta.helm.sh/release-name"])?;
    plan.expect_warning(&["The record of the Helm release default/former is deleted"])?;
    plan.apply()?;
    assert!(!cluster.get("ConfigMap", "default/shared")?.to_string().contains("helm"));

    let other = lab.terraform(&note("shared", "two", ""))?;
    other.set_provider("fleet", "other")?;
    other.apply_fails(&["worker1", "the fleet \"lab\"", "ConfigMap default/shared"])?;
    other.import("kueue_manifests.shared", "shared")?.succeeded()?;
    other.apply()?;
    tf.plan()?.expect_warning(&["an apply will fail", "the fleet \"other\""])?;
    tf.apply_fails(&["the fleet \"other\""])?;
    tf.destroy()?;
    assert_eq!((uid()?, note_on(cluster, "shared")?), (original, "two".to_owned()));
    other.expect_empty_plan().map(drop)
}
