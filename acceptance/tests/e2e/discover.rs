//! `discover`: from fleets that run to Terraform that applies as it is, and changes no meaning.

mod installs;
mod random;
mod withheld;

use std::collections::BTreeMap;

use acceptance::prelude::*;
use acceptance::sandbox::output;
use acceptance::workspace;
use installs::{By, adopt};

use crate::common::job::Job;
use crate::common::sighting::Sighting;
use crate::common::*;

const KINDS: [&str; 10] = [
    "LocalQueue",
    "ClusterQueue",
    "Cohort",
    "AdmissionCheck",
    "MultiKueueConfig",
    "MultiKueueCluster",
    "ProvisioningRequestConfig",
    "ResourceFlavor",
    "Topology",
    "WorkloadPriorityClass",
];

pub fn tests() -> Vec<Test> {
    let real = || Needs::fleet(1).helm().real_controllers().local().variable("KUEUE_CHART").variable("JOBSET_CHART");
    let fleet = |name, by, needs| Test::named(&format!("discover::{name}"), move |lab| adopt(lab, by), needs);
    let mixture = [By::Chart, By::Manifests];
    vec![
        fleet("a_mixed_fleet_is_adopted", mixture, Needs::fleet(1).helm().audit().stand_ins().small_release())
            .under_tofu(),
        fleet("a_busy_fleet_of_charts_is_adopted", [By::Chart; 2], real().audit()),
        fleet("a_busy_fleet_of_manifests_is_adopted", [By::Manifests; 2], real().audit()),
        fleet("a_busy_mixed_fleet_is_adopted", mixture, real().audit()).under_tofu(),
        Test::new(random::a_random_fleet_is_discovered_as_it_was_applied, Needs::fleet(2).stand_ins().small_release()),
        Test::new(withheld::no_credential_is_written_or_lost_and_no_owner_is_robbed, Needs::one().small_release()),
        Test::new(every_queue_file_of_the_corpus_is_adopted, Needs::one().corpus().real_controllers()),
    ]
}

/// Runs the command for every cluster of the lab, into the working folder. It gives what the command printed.
fn run(lab: &Lab, tf: &Terraform, is_manager: impl Fn(&Cluster) -> bool, more: &[&str]) -> Result<String> {
    let mut command = lab.files().command(workspace::provider_binary()?);
    command.env("HOME", tf.dir()).env("KUEUE_RELEASE_MIRROR", lab.releases().mirror());
    command.env("KUEUE_CACHE_DIR", workspace::cache("provider-cache")?).arg("discover").arg("--out").arg(tf.dir());
    for cluster in lab.clusters() {
        let role = if is_manager(cluster) { "--manager" } else { "--worker" };
        command.arg("--kubeconfig").arg(cluster.kubeconfig()).args([role, cluster.name()]);
    }
    output(command.args(more))
}

/// A working folder with nothing in it, not even the lab's provider block.
fn empty_folder(lab: &Lab) -> Result<Terraform> {
    let tf = lab.terraform("")?;
    ["main.tf", "lab.tf"].iter().try_for_each(|name| std::fs::remove_file(tf.dir().join(name)))?;
    Ok(tf)
}

/// The text of every file that the command wrote.
fn written(tf: &Terraform) -> Result<String> {
    let mut written = String::new();
    for file in [tf.dir().to_owned(), tf.dir().join("yaml")].iter().flat_map(std::fs::read_dir).flatten().flatten() {
        if file.path().is_file() {
            written += &format!("# {}\n{}", file.file_name().display(), std::fs::read_to_string(file.path())?);
        }
    }
    Ok(written)
}

/// Each object's identity and meaning.
fn contents(lab: &Lab) -> Result<BTreeMap<String, Value>> {
    let mut all = BTreeMap::new();
    for (cluster, kind) in lab.clusters().flat_map(|cluster| KINDS.map(|kind| (cluster, kind))) {
        for mut object in cluster.list(&format!("kueue.x-k8s.io/v1beta2/{kind}"))? {
            let is_a_mark = |key: &str| {
                ["terraform.local/", "kubectl.", "argocd.", "fluxcd.", "helm"].iter().any(|mark| key.contains(mark))
            };
            let maps = ["labels", "annotations"].into_iter().filter_map(|map| object["metadata"][map].as_object());
            let own: Vec<_> = maps.flatten().filter(|(key, _)| !is_a_mark(key)).map(|entry| json!(entry)).collect();
            let name = format!("{} {kind} {}", cluster.name(), object.id());
            (object["metadata"], object["status"]) = (json!([object.uid(), own]), Value::Null);
            // An empty spec and none mean the same.
            object["spec"] = Some(object["spec"].take()).filter(|spec| *spec != json!({})).into();
            // The provider writes `1000000000Gi` as `1073741824G`, which means the same.
            acceptance::quotas_as_numbers(&mut object);
            all.insert(name, object);
        }
    }
    Ok(all)
}

/// Applies a discovered folder as it is. No object may change its meaning, and the next plan must be empty.
fn expect_adoption(lab: &Lab, tf: &Terraform) -> Result<()> {
    let before = contents(lab)?;
    let written = || ["main.tf", "queues.tf"].map(|name| tf.read(name).unwrap_or_default()).concat();
    let unformatted = tf.command().args(["fmt", "-check", "-diff"]).output()?;
    ensure!(unformatted.status.success(), "not formatted: {}", String::from_utf8_lossy(&unformatted.stdout));
    tf.apply().with_context(written)?;
    let after = contents(lab)?;
    for name in before.keys().chain(after.keys()) {
        ensure!(
            before.get(name) == after.get(name),
            "{name}:\n{}\n{}\n{}",
            json!(before.get(name)),
            json!(after.get(name)),
            written()
        );
    }
    tf.expect_empty_plan().map(drop)
}

fn start_job(lab: &Lab, cluster: &Cluster, job: &Job) -> Result<Sighting> {
    job.submit(cluster)?;
    eventually("the job runs", || Ok(Sighting::take(lab)?.of(&job.name).workload().is("PodsReady")))?;
    Sighting::take(lab)
}

fn expect_running(lab: &Lab, job: &Job, started: &Sighting) -> Result<()> {
    let now = Sighting::take(lab)?;
    let now = now.of(&job.name);
    ensure!(now.runs() && !now.was_stopped_since(started.of(&job.name)), "{}", now.describe());
    Ok(())
}

fn every_queue_file_of_the_corpus_is_adopted(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    [JobSet, Kueue].into_iter().try_for_each(|component| crate::lab::install(lab, cluster, component))?;
    let queues = QUEUES_BY_HAND.replace("cpu", "nvidia.com/gpu");
    eventually("Kueue takes the queues", || cluster.apply_yaml(&queues).map(|()| true))?;
    let job = Job::new("default", "training", "by-hand", 4);
    let started = start_job(lab, cluster, &job)?;

    let mut files: Vec<_> =
        std::fs::read_dir(lab.shared("corpus/queues")?)?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    let mut failed = Vec::new();
    for file in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // This release no longer serves the alpha version of Topology, whose fields the beta has too.
        let objects =
            documents(&std::fs::read_to_string(&file)?.replace("kueue.x-k8s.io/v1alpha1", "kueue.x-k8s.io/v1beta1"))?;
        let mut refused = 0;
        for mut object in objects.into_iter().filter(|object| KINDS.contains(&object.text("/kind"))) {
            if object["kind"] == "LocalQueue" {
                object["metadata"]["namespace"] =
                    Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or("default").into();
                cluster.create_namespace(object.namespace())?;
            }
            refused += cluster.apply(&object).inspect_err(|cause| println!("{name}: {cause:#}")).map_or(1, |_| 0);
        }
        let tf = empty_folder(lab)?;
        run(lab, &tf, |_| name.contains("manager"), &[])?;
        // The run goes on after a fault, so that one run finds them all.
        if let Err(fault) = expect_adoption(lab, &tf).and_then(|()| expect_running(lab, &job, &started)) {
            println!("{name}: {fault:#}");
            failed.push(name.clone());
        }
        let in_yaml = tf.read("yaml/objects.yaml").map_or(0, |text| text.matches("\nkind: ").count());
        let count = contents(lab)?.len() - 3;
        println!("{name}: {count} objects, {in_yaml} of them in YAML; Kueue refused {refused}");
        ensure!(count > 0, "Kueue took nothing of {name}");
        for kind in KINDS {
            cluster
                .ids(kind)?
                .iter()
                .filter(|id| !id.ends_with("by-hand"))
                .try_for_each(|id| cluster.delete(kind, id))?;
        }
        eventually("the file's objects are gone", || Ok(contents(lab)?.len() == 3))?;
    }
    ensure!(failed.is_empty(), "{failed:?} were not adopted as they are; each cause is printed above");
    Ok(())
}
