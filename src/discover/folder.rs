//! From the declared resources to the files of a Terraform folder. Pure.

use std::collections::BTreeMap;

use hcl_edit::structure::Block;
use serde_json::{Value as Json, json};

use super::declared::{Declared, JOBSET, KUEUE, MANIFESTS};
use super::references::{Addresses, COHORT, MULTIKUEUE, QUEUE_TYPES};
use super::term::{Term, TermEntries, label};
use super::{for_each, layout};
use crate::schema::Shape;
use crate::syntax::json::Lookup;

/// Each file's text, by its path in the folder.
pub type Files = BTreeMap<String, String>;

/// The files and the subfolder that may be written.
pub const FILES: [&str; 4] = [MAIN, QUEUES, IMPORTS, YAML];
const MAIN: &str = "main.tf";
const QUEUES: &str = "queues.tf";
const IMPORTS: &str = "imports.tf";
const YAML: &str = "yaml";

/// Fewer resources than this read better each by itself.
const FEWEST_FOR_EACH: usize = 3;

#[derive(Default)]
struct Folder {
    files: Files,
    blocks: BTreeMap<&'static str, Vec<Block>>,
    addresses: Addresses,
    /// The installs that what comes next must wait for.
    installs: Vec<Term>,
}

pub fn write(source: &str, provider: &Json, declared: Vec<Declared>) -> Files {
    let mut folder = Folder::default();
    let mut terraform = layout::block("terraform", &[], &Vec::new(), 0);
    let required = vec![("kueue".to_owned(), Term::of(None, &json!({"source": source})))];
    terraform.body.push(layout::block("required_providers", &[], &required, 1));
    let settings = ["fleet", "clusters"].map(|name| (name.to_owned(), Term::of(None, &provider[name])));
    folder.blocks.insert(MAIN, vec![terraform, layout::block("provider", &["kueue"], &settings.into(), 0)]);

    let of_type = |kind: &'static str| declared.iter().filter(move |one| one.schema.name == kind);
    of_type(JOBSET).chain(of_type("kueue_operator_install")).chain(of_type(KUEUE)).for_each(|one| folder.install(one));
    of_type(MULTIKUEUE).for_each(|one| folder.multikueue(one));
    for kind in QUEUE_TYPES {
        let mut rest: Vec<_> = of_type(kind).collect();
        while !rest.is_empty() {
            // A cohort comes after its parent, unless they are each other's.
            let waits = |one: &&Declared| {
                kind == COHORT && rest.iter().any(|it| it.attributes["name"] == one.attributes["parent"])
            };
            let (later, ready): (Vec<_>, Vec<_>) = rest.iter().copied().partition(waits);
            let (later, ready) = if ready.is_empty() { (ready, later) } else { (later, ready) };
            folder.queues(kind, &ready);
            rest = later;
        }
    }
    of_type(MANIFESTS).for_each(|one| folder.manifests(one));

    let Folder { mut files, blocks, .. } = folder;
    files.extend(blocks.into_iter().map(|(name, blocks)| (name.to_owned(), layout::file(blocks))));
    if let Some(imports) = files.get_mut(IMPORTS) {
        imports.insert_str(0, "# These take over what the clusters hold. Delete this file after the first apply.\n\n");
    }
    files
}

impl Folder {
    /// What says which object it is comes first.
    fn attributes(&self, one: &Declared) -> Term {
        let mut term = Term::of(Some(&Shape::Object(one.schema.attributes.clone())), &one.attributes);
        self.addresses.link(&mut term);
        if let Term::Map(entries) = &mut term {
            let first = ["operator", "version", "jobset", "name", "namespace"];
            entries.sort_by_key(|(key, _)| first.iter().position(|name| name == key).unwrap_or(first.len()));
        }
        term
    }

    /// `attributes` as a block's, after the installs unless a reference sees to that.
    fn ordered(&self, attributes: Term, is_ordered: bool) -> TermEntries {
        let mut entries = if let Term::Map(entries) = attributes { entries } else { Vec::new() };
        if !is_ordered && !self.installs.is_empty() {
            entries.push(("depends_on".to_owned(), Term::List(self.installs.clone())));
        }
        entries
    }

    /// Adds a resource and its import block. With several ids, they are the keys of its `for_each`.
    fn add(&mut self, file: &'static str, (kind, label): (&str, &str), entries: &TermEntries, ids: &[&str]) {
        self.blocks.entry(file).or_default().push(layout::block("resource", &[kind, label], entries, 0));
        let (start, each) = (format!("{kind}.{label}"), Term::variable("each.key"));
        let import = match ids {
            [id] => vec![("to", Term::variable(&start)), ("id", Term::text(id))],
            ids => vec![
                ("for_each", Term::Call("toset", Box::new(Term::List(ids.iter().map(|id| Term::text(id)).collect())))),
                ("to", Term::Reference { start, key: Some(Box::new(each.clone())), end: String::new() }),
                ("id", each),
            ],
        };
        let import = import.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        self.blocks.entry(IMPORTS).or_default().push(layout::block("import", &[], &import, 0));
    }

    /// Moves YAML from an attribute to a file, and gives the file's path.
    fn yaml_file(&mut self, name: &str, text: &Term) -> Term {
        let path = format!("{YAML}/{}.yaml", self.addresses.claim(YAML, &[name]).replace('_', "-"));
        self.files.insert(path.clone(), text.as_text().unwrap_or_default().to_owned());
        Term::Path(path)
    }

    fn install(&mut self, one: &Declared) {
        let (kind, mut attributes) = (one.schema.name, self.attributes(one));
        let operator = one.attributes["operator"].as_str();
        let name = operator.unwrap_or(if kind == KUEUE { "kueue" } else { "jobset" });
        let overrides = ["role_overrides", "cluster_overrides"].into_iter().flat_map(|levels| {
            one.attributes
                .entries(&[levels])
                .map(move |(level, _)| (format!("{levels}.{level}."), format!("{name}-{level}")))
        });
        for (level, name) in [(String::new(), name.to_owned())].into_iter().chain(overrides) {
            for (place, name) in [("config", name.clone()), ("patches.*", format!("{name}-patches"))] {
                attributes.edit(&format!("{level}{place}"), &mut |text| {
                    *text = Term::Call("file", Box::new(self.yaml_file(&name, text)));
                });
            }
        }
        let label = label(operator.unwrap_or("this"));
        let is_ordered = kind != KUEUE || (attributes.has_reference() && self.installs.len() == 1);
        self.add(MAIN, (kind, &label), &self.ordered(attributes, is_ordered), &[&one.id]);
        self.addresses.add(kind, one.attributes.text(&["version"]), Term::variable(&format!("{kind}.{label}.version")));
        if kind == KUEUE {
            self.installs.clear();
        }
        self.installs.push(Term::variable(&format!("{kind}.{label}")));
    }

    fn multikueue(&mut self, one: &Declared) {
        self.add(MAIN, (MULTIKUEUE, "this"), &self.ordered(self.attributes(one), false), &[&one.id]);
        match one.attributes.get("groups") {
            None => self.addresses.add_multikueue_check("multikueue"),
            Some(groups) => groups.entries(&[]).for_each(|(name, _)| self.addresses.add_multikueue_check(name)),
        }
    }

    fn manifests(&mut self, one: &Declared) {
        let mut entries = self.ordered(self.attributes(one), false);
        for entry in entries.iter_mut().filter(|(name, _)| name == "yaml") {
            *entry = ("files".to_owned(), Term::List(vec![self.yaml_file(&one.id, &entry.1)]));
        }
        self.add(QUEUES, (MANIFESTS, &label(&one.id)), &entries, &[&one.id]);
    }

    /// Resources of one type that do not name each other. Those with the same attributes may become one.
    fn queues(&mut self, kind: &'static str, all: &[&Declared]) {
        let mut alike = BTreeMap::<Vec<&String>, Vec<(&Declared, Term)>>::new();
        for one in all {
            let names = one.attributes.entries(&[]).map(|(name, _)| name).collect();
            alike.entry(names).or_default().push((one, self.attributes(one)));
        }
        let mut groups: Vec<_> = alike.into_values().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups {
            let is_ordered = group.iter().all(|(_, attributes)| attributes.has_reference());
            let members: Vec<_> = group.iter().map(|(one, attributes)| (one.id.as_str(), attributes)).collect();
            let combined = self.ordered(Term::Map(for_each::combine(&members)), is_ordered);
            let apart: Vec<_> = group.iter().map(|(_, own)| self.ordered(own.clone(), own.has_reference())).collect();
            let lines =
                |entries: &TermEntries| layout::file([layout::block("resource", &[], entries, 0)]).lines().count() + 1;
            if group.len() >= FEWEST_FOR_EACH && lines(&combined) < apart.iter().map(lines).sum() {
                let ids: Vec<_> = members.iter().map(|(id, _)| *id).collect();
                let label = self.addresses.claim(kind, &["this", &format!("like_{}", ids.first().unwrap_or(&""))]);
                self.add(QUEUES, (kind, &label), &combined, &ids);
                group.iter().for_each(|(one, _)| self.note(kind, one, &label, Some(Term::text(&one.id))));
                continue;
            }
            for ((one, _), entries) in group.iter().zip(apart) {
                let label = self.addresses.claim(kind, &[&one.id]);
                self.add(QUEUES, (kind, &label), &entries, &[&one.id]);
                self.note(kind, one, &label, None);
            }
        }
    }

    /// Lets later resources refer to this one by its name.
    fn note(&mut self, kind: &'static str, one: &Declared, label: &str, key: Option<Term>) {
        let reference =
            Term::Reference { start: format!("{kind}.{label}"), key: key.map(Box::new), end: "name".to_owned() };
        self.addresses.add(kind, one.attributes.text(&["name"]), reference);
    }
}
