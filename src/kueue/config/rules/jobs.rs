//! Which jobs Kueue manages: frameworks and namespaces.

use std::collections::BTreeMap;

use crate::kueue::config::Config;
use crate::kueue::config::finding::{ConfigFindings, ConfigVerdict};
use crate::kueue::node::Node;
use crate::kueue::{frameworks, selector};
use crate::syntax::suggest;

pub fn integrations(config: &Config, found: &mut ConfigFindings) {
    let (target, listed) = (&config.target, config.listed_frameworks());
    let list = config.root().at("integrations.frameworks");
    for item in list.items() {
        let Some(framework) = frameworks::named(item.text()).filter(|framework| framework.since <= target.minor())
        else {
            if !found.is_full(ConfigVerdict::Unknown) {
                let text = format!("{target} has no framework {:?}.{}", item.text(), advice(config, item.text()));
                found.add(ConfigVerdict::Unknown, &item, text);
            }
            continue;
        };
        if let Some(gate) = framework.gate.filter(|gate| !config.gate(gate)) {
            found.fatal(&item, format!("{:?} needs its gate. Set `featureGates.{gate}: true`.", framework.name));
        }
        if framework.needs_pod && target.minor() < 15 && !listed.contains(frameworks::POD) {
            found.fatal(&item, format!("In {target}, {:?} needs \"pod\". Add it to the list.", framework.name));
        }
    }
    found.no_repeats(list.items());

    let external = config.root().at("integrations.externalFrameworks");
    let built_in: Vec<_> = listed.into_iter().filter_map(frameworks::named).collect();
    external.items().for_each(|item| external_kind(&item, &built_in, found));
    found.no_repeats(external.items());
}

fn advice(config: &Config, name: &str) -> String {
    if let Some(later) = frameworks::named(name) {
        return format!(" It arrived in 0.{}. Remove it, or raise `version`.", later.since);
    }
    let known = frameworks::ALL.iter().filter(|framework| framework.since <= config.target.minor());
    let known = known.map(|framework| framework.name);
    // By kind alone: a shared group would make any two of its frameworks look alike.
    let meant = suggest::nearest(kind_of(name), known.clone().map(kind_of));
    match known.clone().find(|known| Some(kind_of(known)) == meant) {
        Some(known) => format!(" Did you mean {known:?}?"),
        None => format!(" Remove it, or choose from: {}.", known.collect::<Vec<_>>().join(", ")),
    }
}

fn kind_of(framework: &str) -> &str {
    framework.rsplit('/').next().unwrap_or(framework)
}

/// A `Kind.version.group`, which may not be that of a built-in framework in use.
pub fn external_kind(node: &Node, in_use: &[&frameworks::Framework], found: &mut ConfigFindings) {
    let kind = node.text();
    if frameworks::resource(kind).is_none() {
        found.fatal(
            node,
            format!("{kind:?} is not of the form Kind.version.group. Write it as in \"PipelineRun.v1.tekton.dev\"."),
        );
    } else if let Some(framework) = in_use.iter().find(|framework| framework.kind == kind) {
        found.fatal(
            node,
            format!("{kind:?} is the built-in framework {:?}, which is on. Keep one of them.", framework.name),
        );
    }
}

pub fn namespace_selectors(config: &Config, found: &mut ConfigFindings) {
    let root = config.root();
    let namespace = root.at("namespace").value.as_str().unwrap_or(&config.target.operator.namespace);
    let has_pod_options = config.target.minor() < 15 && config.listed_frameworks().contains(frameworks::POD);
    let pod_options = has_pod_options.then(|| root.at("integrations.podOptions.namespaceSelector"));
    for node in pod_options.into_iter().chain([root.at("managedJobsNamespaceSelector")]).filter(Node::is_set) {
        let problems = selector::validate(node.value);
        let picks = |name: &&str| {
            let labels = BTreeMap::from([(selector::NAMESPACE_NAME.to_owned(), (*name).to_owned())]);
            !name.is_empty() && selector::matches(node.value, &labels)
        };
        let picked: Vec<_> = ["kube-system", namespace].into_iter().filter(picks).collect();
        if problems.is_empty() && !picked.is_empty() {
            let text = format!(
                "It must not match {}. Add to its `matchExpressions`: `{{key: {}, operator: NotIn, values: [kube-system, \
                 {namespace}]}}`.",
                picked.join(" or "),
                selector::NAMESPACE_NAME,
            );
            found.fatal(&node, text);
        }
        problems.into_iter().for_each(|problem| found.fatal(&node, problem));
    }
}
