//! Holds the import rules of `docs/architecture.md`, by the text of the source.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The modules that any other may use.
const COMMON: &[&str] = &["concurrency", "crypto", "diagnostic", "marks", "proxy", "role", "syntax"];

/// Each top-level module of the provider, and the others that it may use.
const MAY_USE: &[(&str, &[&str])] = &[
    ("concurrency", &[]),
    ("crypto", &[]),
    ("diagnostic", &[]),
    ("marks", &[]),
    ("proxy", &[]),
    ("role", &[]),
    ("syntax", &[]),
    ("plugin", &[]),
    ("schema", &["plugin"]),
    ("cluster", &[]),
    ("release", &["cluster"]),
    ("kueue", &["cluster", "release", "schema"]),
    ("kinds", &["cluster", "kueue", "release"]),
    ("run", &["cluster", "release"]),
    ("reconcile", &["cluster", "kinds", "run"]),
    ("fleet", &["cluster", "reconcile", "release", "run"]),
    ("operator", &["cluster", "fleet", "kinds", "kueue", "reconcile", "release"]),
    ("multikueue", &["cluster", "fleet", "kueue", "reconcile"]),
    ("scheduler", &["cluster", "kueue", "release"]),
    ("snapshot", &["cluster", "kinds", "kueue", "operator", "release", "scheduler"]),
    ("impact", &["cluster", "fleet", "kueue", "operator", "reconcile", "release", "scheduler", "snapshot"]),
    ("report", &["cluster", "fleet", "impact", "kinds", "kueue", "operator", "reconcile", "release", "scheduler"]),
    ("functions", &["kueue", "plugin", "schema"]),
    (
        "resources",
        &[
            "cluster",
            "fleet",
            "kinds",
            "kueue",
            "multikueue",
            "operator",
            "plugin",
            "reconcile",
            "release",
            "run",
            "scheduler",
            "schema",
            "snapshot",
        ],
    ),
    (
        "provider",
        &[
            "cluster",
            "fleet",
            "functions",
            "impact",
            "kinds",
            "kueue",
            "plugin",
            "reconcile",
            "release",
            "report",
            "resources",
            "run",
            "scheduler",
            "schema",
            "snapshot",
        ],
    ),
    ("discover", &["cluster", "fleet", "kueue", "reconcile", "release", "resources", "schema"]),
    ("inspect", &["cluster", "fleet", "impact", "kinds", "kueue", "operator", "release", "scheduler", "snapshot"]),
    ("cli", &["cluster", "discover", "fleet", "inspect", "release"]),
];

/// The modules that work on objects of any kind.
const GENERIC: &[&str] = &["fleet", "reconcile"];

const KUEUE_NAMES: &[&str] = &[
    "AdmissionCheck",
    "ClusterQueue",
    "Cohort",
    "JobSet",
    "LocalQueue",
    "MultiKueueCluster",
    "MultiKueueConfig",
    "ResourceFlavor",
    "Topology",
    "Workload",
    "WorkloadPriorityClass",
    "kueue.x-k8s.io",
];

#[test]
fn a_module_uses_only_what_its_row_allows() {
    let (rows, sources) = (BTreeMap::from_iter(MAY_USE.iter().copied()), sources());
    let modules: BTreeSet<_> = sources.iter().map(|source| source.module.as_str()).collect();
    assert_eq!(modules, rows.keys().copied().collect(), "each top-level module has one row");
    for Source { module, path, code } in &sources {
        for used in modules_used(code) {
            let is_allowed = used == module || COMMON.contains(&used) || rows[module.as_str()].contains(&used);
            assert!(is_allowed, "{} uses {used}", path.display());
        }
    }
}

#[test]
fn the_generic_modules_name_no_kind_of_kueue() {
    for Source { path, code, .. } in sources().iter().filter(|source| GENERIC.contains(&source.module.as_str())) {
        let mut words = code.split(|one: char| !one.is_alphanumeric() && !".-".contains(one));
        assert_eq!(words.find(|word| KUEUE_NAMES.contains(word)), None, "{}", path.display());
    }
}

#[test]
fn every_way_to_name_a_module_counts() {
    let code = "use crate::a::B; use crate::{b, c::{D, e}}; fn f() { crate::d::g(); } pub(crate) struct S;";
    assert_eq!(modules_used(code), ["a", "b", "c", "d"]);
}

/// A file of a top-level module, without its comments and its tests.
struct Source {
    module: String,
    path: PathBuf,
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut left, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = left.pop() {
        if ["lib", "main", "tests", "testing"].contains(&path.file_stem().unwrap().to_str().unwrap()) {
            continue;
        }
        if path.is_dir() {
            left.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.split("\nmod tests {").next().unwrap().lines();
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            let top = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap());
            sources.push(Source { module: top.file_stem().unwrap().to_str().unwrap().to_owned(), path, code });
        }
    }
    sources
}

fn modules_used(code: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            paths.push(path);
            continue;
        };
        let mut depth = 0;
        paths.extend(group.split("};").next().unwrap().split(|one| {
            depth += i32::from(one == '{') - i32::from(one == '}');
            one == ',' && depth == 0
        }));
    }
    let names =
        paths.into_iter().filter_map(|path| path.trim().split(|one: char| !one.is_lowercase() && one != '_').next());
    names.filter(|name| !name.is_empty()).collect()
}
