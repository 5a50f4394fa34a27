//! Seeded faults on every connection, and a provider that is killed part of the way through.

use acceptance::prelude::*;

use crate::common::*;

/// The share of requests that are dropped, delayed, reset or refused.
const FAULTY: f64 = 0.1;

pub fn tests() -> Vec<Test> {
    let seeds = std::env::var("ACCEPTANCE_SEEDS").unwrap_or_else(|_| "0..3".to_owned());
    let body = move |lab: &Lab| {
        let (first, end) = seeds.split_once("..").context("ACCEPTANCE_SEEDS is a range, as in 0..100")?;
        one_clean_apply_mends_any_broken_one(lab, first.parse()?..end.parse()?)
    };
    vec![Test::named("chaos::one_clean_apply_mends_any_broken_one", body, Needs::fleet(1).stand_ins().small_release())]
}

/// Everything follows from one number, so that a look at a cluster tells which configuration it holds.
fn configuration(number: u64) -> String {
    let name = format!("default-{number}");
    kueue(&burst(number))
        + &flavor(&format!("node_labels = {{ number = {number} }}")).replace("\"default\"", &hcl(name))
}

/// Looks with the lab's own client, and knows nothing of the provider's marks.
fn check(cluster: &Cluster, wanted: Option<u64>) -> Result<()> {
    let flavors: Vec<_> =
        cluster.list("ResourceFlavor").unwrap_or_default().into_iter().filter(|one| !one.is_terminating()).collect();
    let Some(number) = wanted else {
        ensure!(flavors.is_empty(), "flavors are left");
        ensure!(!cluster.has("ConfigMap", &Kueue.config_map())?, "the ConfigMap is left");
        return expect_uninstalled(cluster);
    };
    let names: Vec<_> = flavors.iter().map(|one| (one.name(), one.text("/spec/nodeLabels/number"))).collect();
    ensure!(
        names == [(format!("default-{number}").as_str(), number.to_string().as_str())],
        "the flavors are {names:?}"
    );
    ensure!(loaded_burst(cluster)? == Some(number), "the controller loaded another Configuration");
    let stored = yaml(cluster.get("ConfigMap", &Kueue.config_map())?["data"][CONFIG_KEY].as_str().unwrap_or_default())?;
    ensure!(stored["clientConnection"]["burst"] == number, "the ConfigMap holds another Configuration");
    let webhooks = cluster.get("ValidatingWebhookConfiguration", "kueue-validating-webhook-configuration")?;
    let hook = webhooks.items("/webhooks").iter().find(|hook| hook["name"] == "vresourceflavor.kb.io");
    ensure!(hook.is_some_and(|hook| hook["failurePolicy"] == "Fail"), "a webhook was left failing open");
    ensure!(cluster.has("APIService", "v1beta2.visibility.kueue.x-k8s.io")?, "an APIService is missing");
    Ok(())
}

/// Seeds take turns at an install, a change and a destroy.
fn one_clean_apply_mends_any_broken_one(lab: &Lab, seeds: std::ops::Range<u64>) -> Result<()> {
    let tf = lab.terraform("")?;
    let proxies = each_at_once(lab.clusters(), Cluster::proxy)?;
    for (cluster, proxy) in lab.clusters().zip(&proxies) {
        tf.set(cluster.name(), "host", proxy.host())?;
    }
    let (mut killed, mut failed) = (0, 0);
    for seed in seeds.clone() {
        let mut random = fastrand::Rng::with_seed(seed);
        let wanted = (seed % 3 != 2).then_some(1000 + seed);
        tf.main(&wanted.map(configuration).unwrap_or_default())?;
        // About as many requests as the plan and the apply make to one cluster.
        let requests = [130, 90, 80][(seed % 3) as usize];
        let (victim, provider) = (&proxies[random.usize(..proxies.len())], tf.clone());
        victim.at_request(random.usize(requests / 5..requests), move || drop(provider.kill_provider()));
        proxies.iter().try_for_each(|proxy| proxy.chaos(random.u64(..), FAULTY))?;
        let broken = tf.spawn_apply()?.wait()?;
        killed += usize::from(
            broken.output().contains("Plugin did not respond") || broken.output().contains("Request cancelled"),
        );
        failed += usize::from(broken.code != Some(0));
        victim.forget_hooks();
        proxies.iter().try_for_each(FaultProxy::pass)?;

        let check_all = |when: &str| {
            lab.clusters().try_for_each(|cluster| {
                check(cluster, wanted).with_context(|| format!("seed {seed}, {}, {when}", cluster.name()))
            })
        };
        let plan = tf.plan()?;
        if plan.is_empty() {
            check_all("under an empty plan")?;
        } else {
            plan.apply().with_context(|| format!("seed {seed}"))?;
            tf.expect_empty_plan().with_context(|| format!("seed {seed}"))?;
            check_all("after the clean apply")?;
        }
    }
    eprintln!("seeds {seeds:?}: {failed} applies failed, {killed} of them killed; all converged");
    ensure!(failed > 0, "no apply was broken, so nothing was tested");
    Ok(())
}
