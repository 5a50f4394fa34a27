//! The controller as a server: certificates, TLS, leader election, the visibility API and metrics.

use std::net::IpAddr;

use crate::kueue::config::Config;
use crate::kueue::config::finding::ConfigFindings;
use crate::kueue::config::tables::tls;
use crate::kueue::node::Node;
use crate::kueue::selector;
use crate::syntax::names;

/// The kinds that a custom label may come from, with the most labels of each and the most values that one tracks.
const LABEL_SOURCES: [(&str, usize, usize); 4] =
    [("ClusterQueue", 6, 16), ("Cohort", 6, 16), ("LocalQueue", 6, 16), ("Workload", 2, 12)];

pub fn certificates(block: &Node, found: &mut ConfigFindings) {
    let (service, secret) = (block.at("webhookServiceName"), block.at("webhookSecretName"));
    if *block.at("enable").value == false {
        return;
    }
    if service.is_set() {
        found.format(&service, names::dns_1035_label);
    }
    if secret.is_set() {
        found.format(&secret, names::dns_subdomain);
    }
}

pub fn tls(block: &Node, found: &mut ConfigFindings) {
    let (version, ciphers, curves) = (block.at("minVersion"), block.at("cipherSuites"), block.at("curvePreferences"));
    if !version.text().is_empty() && !tls::VERSIONS.contains(&version.text()) {
        found.fatal(&version, format!("{:?} is not allowed. Write {}.", version.text(), tls::VERSIONS.join(" or ")));
    }
    if version.text() == "VersionTLS13" && ciphers.count() > 0 {
        found.fatal(&ciphers, "TLS 1.3 has no ciphers to choose. Remove the list, or set `minVersion: VersionTLS12`.");
    }
    ciphers.items().for_each(|cipher| found.one_of(&cipher, tls::CIPHERS));
    for curve in curves.items().filter(|curve| !tls::CURVES.iter().any(|known| curve.value == known)) {
        found.fatal(&curve, format!("{} is not a curve's number. Choose from {:?}.", curve.value, tls::CURVES));
    }
    found.no_repeats(curves.items());
}

/// The rules of client-go, which the controller meets only once it has connected.
pub fn leader_election(block: &Node, found: &mut ConfigFindings) {
    if *block.at("leaderElect").value == false {
        return;
    }
    if !block.at("resourceLock").text().is_empty() {
        found.one_of(&block.at("resourceLock"), &["leases"]);
    }
    let [lease, renew, retry] =
        [("leaseDuration", 15), ("renewDeadline", 10), ("retryPeriod", 2)].map(|(key, seconds)| {
            found.not_negative(&block.at(key));
            match block.at(key).nanoseconds() {
                ..=0 => seconds * 1_000_000_000,
                nanoseconds => i128::from(nanoseconds),
            }
        });
    if lease <= renew || renew * 5 <= retry * 6 {
        let text = "`leaseDuration` must be longer than `renewDeadline`, and that more than 1.2 times `retryPeriod`. They \
                    default to 15s, 10s and 2s.";
        found.fatal(block, text);
    }
}

pub fn visibility(block: &Node, found: &mut ConfigFindings) {
    let (address, port) = (block.at("bindAddress"), block.at("bindPort"));
    if address.is_set() && address.text().parse::<IpAddr>().is_err() {
        found.fatal(
            &address,
            format!("{:?} is not an IP address. Write one with no port, as in \"0.0.0.0\".", address.text()),
        );
    }
    if port.value.as_i64().is_some_and(|port| !(1..=65535).contains(&port)) {
        found.fatal(&port, "It is not a port. Write a number from 1 to 65535.");
    }
}

pub fn local_queue_metrics(config: &Config, found: &mut ConfigFindings) {
    let block = config.root().at("metrics.localQueueMetrics");
    let selector = block.at("localQueueSelector");
    if config.target.minor() >= 20 && block.at("enable").is_true() && selector.is_set() {
        selector::validate(selector.value).into_iter().for_each(|problem| found.fatal(&selector, problem));
    }
}

pub fn custom_labels(config: &Config, found: &mut ConfigFindings) {
    let labels = config.root().at("metrics.customLabels");
    found.no_repeats(labels.items().map(|label| label.at("name")));
    for label in labels.items() {
        let (name, from_label, from_annotation) =
            (label.at("name"), label.at("sourceLabelKey"), label.at("sourceAnnotationKey"));
        let is_word = name.text().starts_with(|c: char| c.is_ascii_alphabetic())
            && name.text().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word {
            found.fatal(
                &name,
                format!("{:?} is not a metric label. Write a letter, then letters, digits or `_`.", name.text()),
            );
        }
        match (from_label.text(), from_annotation.text()) {
            ("", "") if !is_word => {}
            ("", "") => found.format(&name, names::label_key),
            (_, "") => found.format(&from_label, names::label_key),
            ("", _) => found.format(&from_annotation, names::label_key),
            _ => found.fatal(&from_annotation, "It cannot be set beside `sourceLabelKey`. Keep one of them."),
        }
    }
    if config.target.minor() >= 19 {
        label_sources(&labels, found);
    }
}

fn label_sources(labels: &Node, found: &mut ConfigFindings) {
    for kind in labels.items().map(|label| label.at("sourceKind")).filter(Node::is_set) {
        found.one_of(&kind, &LABEL_SOURCES.map(|(kind, ..)| kind));
    }
    for (kind, most_labels, most_values) in LABEL_SOURCES {
        let of_kind = || labels.items().filter(|label| label.at("sourceKind").text_or("ClusterQueue") == kind);
        if let Some(label) = of_kind().nth(most_labels) {
            found.fatal(&label, format!("Too many labels come from {kind}. Keep at most {most_labels}."));
        }
        for values in of_kind().map(|label| label.at("trackedValues")) {
            if kind == "Workload" && values.count() == 0 {
                found.fatal(&values, "A label from Workload needs it. List the values to track.");
            }
            found.at_most(&values, most_values);
            found.no_repeats(values.items());
        }
    }
}
