//! Holds the import rules of `docs/architecture.md`.
//!
//! A file imports another when it names something that the other defines, by whichever re-exports. A `mod` line, a
//! `pub use` and code under `#[cfg(test)]` import nothing.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, Meta, UseTree, Visibility};

/// The modules that any other may use.
const COMMON: &[&str] = &["concurrency", "crypto", "diagnostic", "proxy", "role", "syntax"];

/// Each top-level module of the provider, and the others that it may use.
const MAY_USE: &[(&str, &[&str])] = &[
    ("concurrency", &[]),
    ("crypto", &[]),
    ("diagnostic", &[]),
    ("proxy", &[]),
    ("role", &[]),
    ("syntax", &[]),
    ("plugin", &[]),
    ("schema", &["plugin"]),
    ("cluster", &[]),
    ("release", &["cluster"]),
    ("kueue", &["cluster", "release", "schema"]),
    ("kinds", &["cluster", "kueue", "release"]),
    ("reconcile", &["cluster", "kinds"]),
    ("fleet", &["cluster", "reconcile", "release"]),
    ("operator", &["cluster", "fleet", "kinds", "kueue", "reconcile", "release"]),
    ("multikueue", &["cluster", "fleet", "kueue", "reconcile"]),
    ("scheduler", &["cluster", "impact", "kueue", "release", "snapshot"]),
    ("snapshot", &["cluster", "impact", "kueue", "operator", "release", "scheduler"]),
    ("impact", &["cluster", "fleet", "kueue", "operator", "reconcile", "release", "scheduler", "snapshot"]),
    ("report", &["cluster", "fleet", "impact", "kinds", "kueue", "operator", "reconcile", "release", "scheduler"]),
    ("functions", &["kueue", "plugin", "schema"]),
    (
        "resources",
        &["cluster", "fleet", "kinds", "kueue", "multikueue", "operator", "plugin", "reconcile", "release", "schema"],
    ),
    (
        "provider",
        &[
            "cluster",
            "fleet",
            "functions",
            "impact",
            "kueue",
            "plugin",
            "reconcile",
            "release",
            "report",
            "resources",
            "schema",
        ],
    ),
    ("discover", &["cluster", "fleet", "kueue", "reconcile", "release", "resources", "schema"]),
    ("cli", &["discover", "release"]),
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
fn no_files_import_each_other_in_a_circle() {
    let describe = |root| Crate::on_disk(root).circles().into_iter().map(move |circle| format!("{root}: {circle}"));
    expect_none(["src", "acceptance/src"].into_iter().flat_map(describe));
}

#[test]
fn a_module_uses_only_what_its_row_allows() {
    let provider = Crate::on_disk("src");
    let rows: BTreeMap<_, _> = MAY_USE.iter().copied().collect();
    let modules: Vec<_> = provider.modules.keys().filter(|name| name.len() == 1).map(|name| name[0].as_str()).collect();
    assert_eq!(modules, rows.keys().copied().collect::<Vec<_>>(), "each top-level module has one row");

    let is_allowed = |from, to| from == to || COMMON.contains(&to) || rows[from].contains(&to);
    let refused = provider.imports().into_iter().filter(|(from, to)| !is_allowed(top_level(from), top_level(to)));
    expect_none(refused.map(|(from, to)| format!("{from} uses {to}")));
}

#[test]
fn the_generic_modules_name_no_kind_of_kueue() {
    expect_none(Crate::on_disk("src").kueue_names_in(GENERIC));
}

#[test]
fn every_way_to_name_another_file_is_an_import() {
    let imports_c = |code| {
        let files = [("lib.rs", "mod a; mod b;"), ("a.rs", code), ("b.rs", "mod c; pub use c::{C as B, f};")];
        Crate::of(&[&files[..], &[("b/c.rs", "")]].concat()).imports().contains(&("a.rs", "b/c.rs"))
    };
    for (code, expected) in [
        ("use crate::b::B;", true),
        ("use super::b::{self}; struct A(b::B);", true),
        ("fn a() { use crate::b::c::C; }", true),
        ("fn a() { println!(\"{}\", crate::b::B::NAME); }", true),
        ("use crate::b::c::*;", true),
        ("mod inner { fn a() { super::super::b::f(); } }", true),
        ("pub use crate::b::B; struct A(B);", true),
        ("pub use crate::b::f; fn a() { f(); }", true),
        ("pub use crate::b::f; fn a(f: u8) -> u8 { f }", false),
        ("pub(crate) use crate::b::B;", false),
        ("#[cfg(test)] mod tests { use crate::b::B; }", false),
        ("impl A { #[cfg(test)] fn a(_: crate::b::B) {} }", false),
        ("/// See [`crate::b::B`].\nstruct A;", false),
    ] {
        assert_eq!(imports_c(code), expected, "{code}");
    }
}

#[test]
fn a_circle_and_a_kind_are_found_with_their_files() {
    let sample = Crate::of(&[
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "use crate::b::B; fn local_queues() { format!(\"Cohort\"); }"),
        ("b.rs", "use crate::a::A;\n/// Such as a Workload.\nstruct B; #[cfg(test)] struct JobSet;"),
        ("c.rs", "use crate::a::A; struct Topology;"),
    ]);
    assert_eq!(sample.circles(), ["a.rs -> b.rs, b.rs -> a.rs".to_owned()].into());
    assert_eq!(sample.kueue_names_in(&["a", "b"]), ["a.rs names Cohort", "a.rs names LocalQueue"]);
}

#[track_caller]
fn expect_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

fn top_level(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The segments of a Rust path.
type Name = Vec<String>;

struct Crate {
    modules: BTreeMap<Name, Module>,
}

impl Crate {
    fn on_disk(root: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
        Self::load(&|file| std::fs::read_to_string(root.join(file)).unwrap_or_else(|error| panic!("{file}: {error}")))
    }

    fn of(files: &[(&str, &str)]) -> Self {
        Self::load(&|file| files.iter().find(|(name, _)| *name == file).unwrap().1.to_owned())
    }

    /// Follows the `mod` lines from `lib.rs`.
    fn load(read: &dyn Fn(&str) -> String) -> Self {
        let parse = |file: String| (syn::parse_file(&read(&file)).expect(&file).items, file);
        let mut modules = BTreeMap::new();
        let mut pending = vec![(Name::new(), parse("lib.rs".to_owned()))];
        while let Some((name, (items, file))) = pending.pop() {
            let mut module = Module { file, ..Module::default() };
            items.iter().for_each(|item| module.visit_item(item));
            for child in module.children.drain(..) {
                let name = [name.clone(), vec![child.ident.to_string()]].concat();
                let inline = child.content.map(|(_, items)| (items, module.file.clone()));
                pending.push((name.clone(), inline.unwrap_or_else(|| parse(format!("{}.rs", name.join("/"))))));
            }
            modules.insert(name, module);
        }
        Self { modules }
    }

    /// Each file, with each file that it imports.
    fn imports(&self) -> BTreeSet<(&str, &str)> {
        let mut imports = BTreeSet::new();
        for (name, module) in &self.modules {
            let definers = module.paths.iter().filter_map(|path| self.definer(name.clone(), path, 0));
            imports.extend(definers.filter(|file| *file != module.file).map(|file| (module.file.as_str(), file)));
        }
        imports
    }

    /// The file that defines what a path names. `None` for another crate's item, and for a module itself.
    fn definer(&self, mut scope: Name, path: &[String], depth: usize) -> Option<&str> {
        for (index, segment) in path.iter().enumerate() {
            let child = [scope.clone(), vec![segment.clone()]].concat();
            let module = &self.modules[&scope];
            // A function may have the name of the module that it is re-exported from.
            let binding = module.bindings.get(segment).filter(|_| index + 1 == path.len() || !self.has(&child));
            match (segment.as_str(), binding) {
                ("crate", _) => scope.clear(),
                ("self", _) => {}
                ("super", _) => drop(scope.pop()),
                // The depth ends a binding such as `use anyhow::anyhow`, which leads back to its own name.
                (_, Some(_)) if depth > 16 => return None,
                (_, Some(target)) => return self.definer(scope, &[target, &path[index + 1..]].concat(), depth + 1),
                _ if self.has(&child) => scope = child,
                _ => return (index > 0).then_some(&module.file),
            }
        }
        None
    }

    fn has(&self, module: &Name) -> bool {
        self.modules.contains_key(module)
    }

    /// Each group of files that all reach each other, as the imports among them.
    fn circles(&self) -> BTreeSet<String> {
        let imports = self.imports();
        let reached_from = |start| {
            let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(file) = pending.pop() {
                let next = imports.range((file, "")..).take_while(|(from, _)| *from == file).map(|(_, to)| *to);
                pending.extend(next.filter(|to| reached.insert(*to)));
            }
            reached
        };
        let reach: BTreeMap<_, _> = self.modules.values().map(|it| (&*it.file, reached_from(&*it.file))).collect();
        let circle_of = |file: &str| {
            let is_member = |other: &str| reach[file].contains(other) && reach[other].contains(file);
            let inside = imports.iter().filter(|(from, to)| is_member(from) && is_member(to));
            inside.map(|(from, to)| format!("{from} -> {to}")).collect::<Vec<_>>().join(", ")
        };
        reach.keys().map(|file| circle_of(file)).filter(|circle| !circle.is_empty()).collect()
    }

    /// Where identifiers and literals under these top-level modules hold one of Kueue's names.
    fn kueue_names_in(&self, top_levels: &[&str]) -> Vec<String> {
        let holds = |word: &str, name: &str| {
            // `local_queue` and `localqueues` name a kind, but `workload` and `topology` are also ordinary words.
            let is_compound = name.chars().filter(char::is_ascii_uppercase).count() > 1;
            word.contains(name) || (is_compound && word.replace('_', "").to_lowercase().contains(&name.to_lowercase()))
        };
        let mut found = Vec::new();
        for module in self.modules.values().filter(|module| top_levels.contains(&top_level(&module.file))) {
            let named = KUEUE_NAMES.iter().filter(|name| module.words.iter().any(|word| holds(word, name)));
            found.extend(named.map(|name| format!("{} names {name}", module.file)));
        }
        found
    }
}

/// What the code of one module holds, without its tests and comments.
#[derive(Default)]
struct Module {
    file: String,
    children: Vec<syn::ItemMod>,
    /// The path behind each name that a `use` brings in.
    bindings: BTreeMap<String, Name>,
    paths: BTreeSet<Name>,
    /// Identifiers and literals.
    words: BTreeSet<String>,
}

impl Module {
    fn add_use(&mut self, mut path: Name, tree: &UseTree, is_import: bool) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use(path, &tree.tree, is_import);
            }
            UseTree::Group(tree) => {
                return tree.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_import));
            }
            UseTree::Name(tree) => (tree.ident.to_string(), None),
            UseTree::Rename(tree) => (tree.ident.to_string(), Some(tree.rename.to_string())),
            UseTree::Glob(_) => {
                assert!(is_import, "{}: this test cannot follow a name through `pub use …::*`", self.file);
                ("*".to_owned(), None)
            }
        };
        path.extend((name != "self").then_some(name));
        self.bindings.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.extend(is_import.then_some(path));
    }

    /// A lone name in lower case that is not called is taken for a local variable.
    fn add_path(&mut self, path: Name, is_called: bool) {
        if is_called || path.len() > 1 || path.iter().any(|name| name.starts_with(char::is_uppercase)) {
            self.paths.insert(path);
        }
    }

    /// Finds the paths and words in a macro's arguments, which `syn` does not parse.
    fn add_tokens(&mut self, tokens: &TokenStream) {
        let (mut path, mut colons) = (Name::new(), 0);
        for token in tokens.clone() {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(_) if colons == 2 => {}
                TokenTree::Group(group) => {
                    self.add_path(std::mem::take(&mut path), group.delimiter() == Delimiter::Parenthesis);
                    self.add_tokens(&group.stream());
                }
                _ => self.add_path(std::mem::take(&mut path), false),
            }
            colons = 0;
            path.extend(matches!(token, TokenTree::Ident(_)).then(|| token.to_string()));
            self.words.extend(matches!(token, TokenTree::Ident(_) | TokenTree::Literal(_)).then(|| token.to_string()));
        }
        self.add_path(path, false);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if is_test(attributes(item)) => {}
            Item::Mod(child) => self.children.push(child.clone()),
            Item::Use(line) => {
                self.add_use(Name::new(), &line.tree, matches!(line.vis, Visibility::Inherited));
                visit::visit_item_use(self, line);
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.add_tokens(&list.tokens);
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_path(segments(&call.path), true);
        self.add_tokens(&call.tokens);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(function) = &*call.func {
            self.add_path(segments(&function.path), true);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(segments(path), false);
        visit::visit_path(self, path);
    }

    fn visit_ident(&mut self, ident: &syn::Ident) {
        self.words.insert(ident.to_string());
    }

    fn visit_lit_str(&mut self, literal: &syn::LitStr) {
        self.words.insert(literal.value());
    }
}

fn segments(path: &syn::Path) -> Name {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_test(attributes: &[Attribute]) -> bool {
    let is_cfg_test = |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string() == "test";
    attributes.iter().any(|attribute| attribute.meta.require_list().is_ok_and(is_cfg_test))
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}
