//! The block `resources`.

use std::collections::{BTreeMap, BTreeSet};

use crate::kueue::config::Config;
use crate::kueue::config::finding::ConfigFindings;
use crate::kueue::node::Node;
use crate::release::Version;
use crate::syntax::names;

const COUNTER_GATE: &str = "KueueDRAIntegrationPartitionableDevices";
const CAPACITY_GATE: &str = "KueueDRAIntegrationConsumableCapacity";
/// The minor release that allowed several sources in a mapping, and tightened the names in them.
const SEVERAL_SOURCES: u32 = 19;
/// The release that reserved the name `pods`, and refused a second slash in a capacity's name.
const STRICTER_NAMES: Version = Version::new(0, 19, 3);

pub fn check(config: &Config, found: &mut ConfigFindings) {
    let block = config.root().at("resources");
    let transformations = block.at("transformations");
    for strategy in transformations.items().map(|item| item.at("strategy")).filter(|node| !node.text().is_empty()) {
        found.one_of(&strategy, &["Retain", "Replace"]);
    }
    found.no_repeats(transformations.items().map(|item| item.at("input")));

    let strategy = block.at("quotaCheckStrategy");
    if strategy.is_set() && config.gate("QuotaCheckStrategy") {
        found.one_of(&strategy, &["BlockUndeclared", "IgnoreUndeclared"]);
        if strategy.text() == "IgnoreUndeclared" && block.at("excludeResourcePrefixes").count() > 0 {
            found.fatal(&strategy, "IgnoreUndeclared cannot go with `excludeResourcePrefixes`. Remove one of them.");
        }
    }
    device_class_mappings(config, &block.at("deviceClassMappings"), found);
    // Kueue 0.19.3 has the rule, and 0.20 puts it behind a gate.
    let is_patched = (STRICTER_NAMES..Version::new(0, 20, 0)).contains(&config.target.version);
    if is_patched || config.gate("ReservedResourceNameValidation") {
        reserved_names(config, &block, found);
    }
}

fn reserved_names(config: &Config, block: &Node, found: &mut ConfigFindings) {
    const PODS: &str = "pods";
    let mappings = block.at("deviceClassMappings").items().filter(|_| config.gate("KueueDRAIntegration"));
    let operands = block.at("transformations").items().flat_map(|item| [item.at("input"), item.at("multiplyBy")]);
    let named = mappings.map(|mapping| mapping.at("name")).chain(operands).filter(|name| name.text() == PODS);
    let outputs = block.at("transformations").items().map(|item| item.at("outputs").child(PODS)).filter(Node::is_set);
    for node in named.chain(outputs) {
        let text = "Kueue keeps the name `pods` for its count of pods. Remove the entry, or rename it here and in the \
                    queues' quota.";
        found.fatal(&node, text);
    }
}

fn device_class_mappings(config: &Config, mappings: &Node, found: &mut ConfigFindings) {
    found.at_most(mappings, 16);
    found.no_repeats(mappings.items().map(|mapping| mapping.at("name")));
    // For each class, the first mapping that has it and the counters that it is mapped through.
    let mut mapped: BTreeMap<&str, (&str, BTreeSet<&str>)> = BTreeMap::new();
    for mapping in mappings.items() {
        let (name, classes) = (mapping.at("name"), mapping.at("deviceClassNames"));
        found.format(&name, resource_name);
        if classes.count() == 0 {
            found.fatal(&classes, "It is required. List at least one device class.");
        }
        found.at_most(&classes, 8);
        found.no_repeats(classes.items());
        let first_source = mapping.at("sources").items().next().filter(|_| config.target.minor() >= SEVERAL_SOURCES);
        let counter = first_source.map(|source| source.at("counter.name").text()).filter(|name| !name.is_empty());
        for class in classes.items() {
            found.format(&class, resource_name);
            let (first, counters) = mapped.entry(class.text()).or_insert((name.text(), counter.into_iter().collect()));
            if *first != name.text() && !counter.is_some_and(|counter| !counters.is_empty() && counters.insert(counter))
            {
                let text = format!("{:?} is already mapped to {first:?}. Keep it in one mapping.", class.text());
                found.fatal(&class, text);
            }
        }
        sources(config, &mapping.at("sources"), found);
    }
}

fn sources(config: &Config, sources: &Node, found: &mut ConfigFindings) {
    let is_strict = config.target.minor() >= SEVERAL_SOURCES;
    if config.target.version == Version::new(0, 18, 0) && !config.gate(COUNTER_GATE) {
        return;
    }
    if !is_strict {
        found.at_most(sources, 1);
    }
    let has = |key: &str| sources.items().any(|source| source.at(key).is_set());
    if has("counter") && has("capacity") {
        return found.fatal(sources, "A mapping cannot have both `counter` and `capacity` sources. Keep one kind.");
    }
    for source in sources.items() {
        let is_counter = source.at("counter").is_set();
        let (body, gate) =
            if is_counter { (source.at("counter"), COUNTER_GATE) } else { (source.at("capacity"), CAPACITY_GATE) };
        if !body.is_set() {
            found.fatal(&source, "It is empty. Give it a `counter` or a `capacity`.");
            continue;
        }
        if !config.gate(gate) {
            found.fatal(&body, format!("It needs its gate. Set `featureGates.{gate}: true`."));
        }
        let (name, driver) = (body.at("name"), body.at("driver"));
        if found.require(&name) {
            match (is_counter, is_strict) {
                (false, _) if config.target.version >= STRICTER_NAMES && name.text().matches('/').count() > 1 => {
                    found.fatal(&name, "It has more than one slash. Write it as `domain/identifier`.")
                }
                (false, _) => found.format(&name, capacity_name),
                (true, true) => found.format(&name, names::dns_label),
                (true, false) => found.format(&name, |text| no_longer(text, 63)),
            }
        }
        match (found.require(&driver), is_strict) {
            (false, _) => {}
            (true, true) => found.format(&driver, driver_name),
            (true, false) => found.format(&driver, |text| no_longer(text, 253)),
        }
        found.require(&body.at("deviceSelector.cel.expression"));
    }
}

fn no_longer(text: &str, most: usize) -> Result<(), String> {
    if text.len() <= most { Ok(()) } else { Err(format!("{text:?} is too long. Use at most {most} characters.")) }
}

fn resource_name(text: &str) -> Result<(), String> {
    no_longer(text, 253).and_then(|()| names::label_key(text))
}

fn driver_name(text: &str) -> Result<(), String> {
    no_longer(text, 63).and_then(|()| names::dns_subdomain(text))
}

/// `[domain/]identifier`. Before 0.19.3, Kueue lets any name with more slashes pass.
fn capacity_name(text: &str) -> Result<(), String> {
    let identifier = match text.split('/').collect::<Vec<_>>().as_slice() {
        [identifier] => *identifier,
        [domain, identifier] => driver_name(&domain.to_lowercase()).map(|()| *identifier)?,
        _ => return Ok(()),
    };
    let is_identifier = identifier.starts_with(|c: char| !c.is_ascii_digit())
        && identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_identifier {
        return Err(format!(
            "{identifier:?} is not an identifier. Use letters, digits and `_`, and start with no digit."
        ));
    }
    no_longer(identifier, 32)
}
