//! The block `multiKueue`.

use super::jobs;
use crate::kueue::config::Config;
use crate::kueue::config::finding::ConfigFindings;
use crate::kueue::lifecycle::GROUP;
use crate::kueue::node::Node;
use crate::syntax::{names, suggest};

const DISPATCHER_PREFIX: &str = "kueue.x-k8s.io/multikueue-dispatcher-";
const INCREMENTAL: &str = "incremental";

pub fn check(config: &Config, found: &mut ConfigFindings) {
    let block = config.root().at("multiKueue");
    found.not_negative(&block.at("gcInterval"));
    found.not_negative(&block.at("workerLostTimeout"));
    found.format(&block.at("origin"), names::label_value);

    let kinds = || block.at("externalFrameworks").items().map(|item| item.at("name"));
    let dispatched: Vec<_> = config.dispatched_frameworks().collect();
    kinds().for_each(|kind| jobs::external_kind(&kind, &dispatched, found));
    found.no_repeats(kinds());

    dispatcher(&block, found);
    cluster_profile(&block.at("clusterProfile"), found);
}

fn dispatcher(block: &Node, found: &mut ConfigFindings) {
    let name = block.at("dispatcherName");
    let built_in = name.text().strip_prefix(DISPATCHER_PREFIX);
    if name.is_set() && !matches!(built_in, Some("all-at-once" | INCREMENTAL)) {
        let consequence = "Kueue takes it for an external dispatcher, and no job moves unless one runs.";
        if let Some(mode) = meant_dispatcher(name.text()) {
            let text =
                format!("{:?} is not built in. {consequence} Did you mean \"{DISPATCHER_PREFIX}{mode}\"?", name.text());
            found.surprising(&name, text);
        }
    }
    let incremental = block.at("incrementalDispatcherConfig");
    if incremental.is_set() && built_in != Some(INCREMENTAL) {
        let text = format!("It needs `dispatcherName: {DISPATCHER_PREFIX}{INCREMENTAL}`. Set that, or remove it.");
        found.fatal(&incremental, text);
    }
    if incremental.at("stepSize").value.as_i64().is_some_and(|size| size < 1) {
        found.fatal(&incremental.at("stepSize"), "It is below 1. Write 1 or more.");
    }
}

/// The built-in mode that a name is nearly the name of. A name under another domain is someone's own dispatcher.
fn meant_dispatcher(name: &str) -> Option<&'static str> {
    let modes = ["all-at-once", INCREMENTAL];
    let (domain, rest) = name.rsplit_once('/').unwrap_or((GROUP, name));
    suggest::nearest(domain, [GROUP])?;
    let spellings =
        |mode| ["", "dispatcher-", "multikueue-", "multikueue-dispatcher-"].map(|prefix| format!("{prefix}{mode}"));
    let spellings: Vec<_> = modes.iter().flat_map(spellings).collect();
    let near =
        suggest::nearest(if rest.is_empty() { "all-at-once" } else { rest }, spellings.iter().map(String::as_str))?;
    modes.into_iter().find(|mode| near.ends_with(mode))
}

fn cluster_profile(block: &Node, found: &mut ConfigFindings) {
    let (current, deprecated) = (block.at("accessProviders"), block.at("credentialsProviders"));
    if current.count() > 0 && deprecated.count() > 0 {
        found.fatal(&deprecated, "It cannot be set beside `accessProviders`. Move its entries there.");
    }
    for provider in current.items().chain(deprecated.items()) {
        let exec = provider.at("execConfig");
        let variables = exec.at("env").items().map(|variable| variable.at("name"));
        for node in [provider.at("name"), exec.at("command"), exec.at("apiVersion")].into_iter().chain(variables) {
            found.require(&node);
        }
        match exec.at("interactiveMode") {
            mode if mode.text().is_empty() => {
                found.fatal(&mode, "It is required. Write `Never`: a controller has no terminal.")
            }
            mode => found.one_of(&mode, &["Never", "IfAvailable", "Always"]),
        }
    }
}
