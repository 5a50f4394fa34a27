//! Many ClusterQueues and their LocalQueues on one cluster with no jobs, by each way to keep them.

use std::collections::BTreeMap;

use acceptance::load;
use acceptance::prelude::*;

use crate::arena::Arena;
use crate::contender::Contender::{self, Floor, Kubectl, Manifest, Provider};
use crate::goals::Goal;
use crate::goals::Limit::{AtLeast, AtMost};
use crate::meter::{self, APPLY, PLAN, Timing, repeat};
use crate::report::{Medians, Sheet};
use crate::{Options, helm, machine};

const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
const KUBERNETES: helm::Plugin = ("kubernetes", "3.1.0");
const DESTROY: &[&str] = &["destroy", "-auto-approve"];

const CREATE: &str = "create";
const EMPTY_PLAN: &str = "empty plan";
const CHANGE: &str = "change all";

/// By step, contender and number of ClusterQueues.
type Figures = BTreeMap<(&'static str, Contender, usize), Medians>;

pub fn run(options: &Options) -> Result<Vec<Goal>> {
    let (count, tenth) = (options.queues, options.queues.div_ceil(10));
    let (mut sheet, mut figures) = (Sheet::new("ClusterQueues, each with a LocalQueue".to_owned()), Figures::new());
    let mut arena = None;
    for contender in [Provider, Floor, Manifest, Kubectl].into_iter().filter(|one| options.contenders.contains(one)) {
        // The floor touches no cluster. It runs beside the last lab, to bear the same idle load.
        if contender != Floor {
            arena = None;
        }
        let arena = match &mut arena {
            Some(arena) => arena,
            None => arena.insert(with_kueue(options)?),
        };
        for count in (contender == Provider).then_some(tenth).into_iter().chain([count]) {
            turn(options, arena, (contender, count), &mut sheet, &mut figures)?;
        }
    }
    sheet.print();
    let faster = |step, times| {
        let [theirs, ours] = [Manifest, Provider].map(|who| figures.get(&(step, who, count)));
        let what = format!("{count} queues, {step}: times faster than `kubernetes_manifest`");
        (what, AtLeast(times), theirs.zip(ours).map(|(theirs, ours)| theirs.seconds / ours.seconds))
    };
    let growth = |name: &str, figure: fn(&Medians) -> f64| {
        let [large, small] = [count, tenth].map(|count| figures.get(&(CHANGE, Provider, count)).map(figure));
        let what = format!("{count} queues, {CHANGE}: times the provider's {name} for {tenth}");
        (what, AtMost(1.1 * count as f64 / tenth as f64), large.zip(small).map(|(large, small)| large / small))
    };
    Ok(vec![
        faster(CREATE, 10.0),
        faster(CHANGE, 10.0),
        faster(EMPTY_PLAN, 25.0),
        growth("CPU", |it| it.cpu),
        growth("traffic", |it| it.bytes),
    ])
}

fn with_kueue(options: &Options) -> Result<Arena> {
    let arena = Arena::start(options, Needs::one().much_memory())?;
    arena.terraform(&load::installs("10m"))?.apply()?;
    let flavor = json!({ "apiVersion": API_VERSION, "kind": "ResourceFlavor", "metadata": { "name": "plain" } });
    arena.lab["worker1"].apply(&flavor)?;
    Ok(arena)
}

fn turn(
    options: &Options,
    arena: &Arena,
    (contender, count): (Contender, usize),
    sheet: &mut Sheet,
    figures: &mut Figures,
) -> Result<()> {
    let (tf, target) =
        (if contender == Provider { arena.terraform("") } else { arena.lab.terraform("") }?, &arena.targets[0]);
    match contender {
        Manifest => {
            let path = hcl(target.kubeconfig.to_string_lossy());
            helm::use_instead(&tf, KUBERNETES, &format!("provider \"kubernetes\" {{\n  config_path = {path}\n}}"))?;
        }
        Floor => _ = tf.write("lab.tf", "")?,
        _ => {}
    }
    tf.init()?;
    let apply = |quota: usize| -> Result<Timing> {
        if contender == Kubectl {
            let objects = (0..count).flat_map(|number| objects(&format!("queue-{number}"), quota));
            let file = tf.write("queues.yaml", objects.map(|object| format!("---\n{object}\n")).collect::<String>())?;
            return meter::kubectl(&arena.lab, target, &format!("apply --server-side -f {}", file.display()));
        }
        tf.main(&configuration(contender, count, quota))?;
        meter::terraform(&tf, APPLY, None)
    };
    let applied = |quota: usize| {
        let sample = arena.measure(|| apply(quota))?;
        ensure!(contender == Floor || holding(&arena.lab["worker1"], quota)? == count, "some queue lacks the quota");
        Ok(sample)
    };
    let mut add = |step, samples| {
        let who = if contender == Floor { "floor: as many `terraform_data`" } else { contender.title() };
        figures.insert((step, contender, count), sheet.add(&format!("{count}, {step}, {who}"), samples));
    };
    machine::settle(options.settle);
    add(CREATE, vec![applied(8)?]);
    if contender != Kubectl {
        add(EMPTY_PLAN, repeat(options, |_| arena.measure(|| meter::terraform(&tf, PLAN, None)?.empty()))?);
    }
    add(CHANGE, repeat(options, |run| applied(9 + run))?);
    if matches!(contender, Provider | Floor) {
        add("validate", repeat(options, |_| arena.measure(|| meter::terraform(&tf, &["validate"], None)))?);
        add("destroy", vec![arena.measure(|| meter::terraform(&tf, DESTROY, None))?]);
    }
    Ok(())
}

/// How many ClusterQueues have this quota.
fn holding(cluster: &Cluster, quota: usize) -> Result<usize> {
    let has_it = |queue: &&Value| {
        let held = queue.at("/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota");
        *held == quota || held.as_str() == Some(&quota.to_string())
    };
    Ok(cluster.list("ClusterQueue")?.iter().filter(has_it).count())
}

fn objects(name: &str, quota: usize) -> [Value; 2] {
    let flavor = json!({ "name": "plain", "resources": [{ "name": "cpu", "nominalQuota": quota.to_string() }] });
    let groups = json!([{ "coveredResources": ["cpu"], "flavors": [flavor] }]);
    [
        json!({
            "apiVersion": API_VERSION, "kind": "ClusterQueue", "metadata": { "name": name },
            "spec": { "cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups },
        }),
        json!({
            "apiVersion": API_VERSION, "kind": "LocalQueue", "metadata": { "name": name, "namespace": "default" },
            "spec": { "clusterQueue": name },
        }),
    ]
}

fn configuration(contender: Contender, count: usize, quota: usize) -> String {
    const NAME: &str = "queue-${count.index}";
    let [queue, local] = objects(NAME, quota);
    let as_values =
        |kind, attribute| [(kind, format!("{attribute} = {queue}")), (kind, format!("{attribute} = {local}"))];
    let [(kind, queue), (local_kind, local)] = match contender {
        Manifest => as_values("kubernetes_manifest", "manifest"),
        Floor => as_values("terraform_data", "input"),
        _ => {
            let groups = format!(r#"[{{ flavors = [{{ name = "plain", quota = {{ cpu = {quota} }} }}] }}]"#);
            [
                ("kueue_cluster_queue", format!("name = \"{NAME}\"\ncohort = \"all\"\nresource_groups = {groups}")),
                (
                    "kueue_local_queue",
                    format!("name = \"{NAME}\"\nnamespace = \"default\"\ncluster_queue = \"{NAME}\""),
                ),
            ]
        }
    };
    format!(
        r#"
        resource "{kind}" "cluster" {{
          count = {count}
          {queue}
        }}
        resource "{local_kind}" "local" {{
          count      = {count}
          depends_on = [{kind}.cluster]
          {local}
        }}
        "#
    )
}
