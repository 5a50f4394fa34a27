//! The lab itself, driven by `kubectl`: the other tests are only as good as its likeness to a real cluster.

use acceptance::Component;
use acceptance::prelude::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(a_stand_in_serves_and_fails_like_a_controller, Needs::one().stand_ins()),
        Test::new(users_are_audited_and_survive_a_swap, Needs::one().audit().without_admission_policies()),
        Test::new(the_driver_reads_plans_and_diagnostics, Needs::offline()),
        Test::new(the_driver_reads_plans_and_diagnostics, Needs::offline()).under_tofu(),
    ]
}

fn install(lab: &Lab, cluster: &Cluster, component: Component) -> Result<()> {
    let manifest = lab.releases().manifest(component, component.version());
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
    let crashed = eventually_some("a pod crashes", || {
        let reason = "/status/containerStatuses/0/state/waiting/reason";
        Ok(cluster.controller_pods(Kueue)?.into_iter().find(|pod| pod.text(reason) == "CrashLoopBackOff"))
    })?;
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
