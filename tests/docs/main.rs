//! The reference pages under `docs/` follow from the provider's schema and `examples/`. `UPDATE_DOCS=1` rewrites them.

#![cfg(test)]

mod page;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use page::Page;
use terraform_provider_kueue::{functions, provider};

/// Folders that hold nothing but generated pages.
const GENERATED: [&str; 3] = ["docs/resources", "docs/data-sources", "docs/functions"];
const EXAMPLE: &str = "Example Usage";

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Git may have checked the file out with Windows line ends.
fn read(path: &str) -> Option<String> {
    fs::read_to_string(in_checkout(path)).ok().map(|text| text.replace("\r\n", "\n"))
}

/// Every page by its path. An example that is missing is added to `problems`.
fn pages(problems: &mut Vec<String>) -> BTreeMap<String, Page> {
    let mut example = |path: &str| {
        read(&format!("examples/{path}")).unwrap_or_else(|| {
            problems.push(format!("examples/{path} is missing: write it"));
            String::new()
        })
    };
    let file = |folder: &str, name: &str| format!("docs/{folder}/{}.md", name.strip_prefix("kueue_").unwrap_or(name));
    let schemas = provider::schemas();
    let mut pages = BTreeMap::new();

    let index = Page::of(&schemas.provider, "Provider").code(EXAMPLE, "terraform", &example("provider/provider.tf"));
    pages.insert("docs/index.md".to_owned(), index.schema(&schemas.provider));
    for schema in &schemas.resources {
        let page = Page::of(schema, "Resource")
            .code(EXAMPLE, "terraform", &example(&format!("resources/{}/resource.tf", schema.name)))
            .schema(schema)
            .code("Import", "shell", &example(&format!("resources/{}/import.sh", schema.name)));
        pages.insert(file("resources", schema.name), page);
    }
    for schema in &schemas.data_sources {
        let page = Page::of(schema, "Data Source")
            .code(EXAMPLE, "terraform", &example(&format!("data-sources/{}/data-source.tf", schema.name)))
            .schema(schema);
        pages.insert(file("data-sources", schema.name), page);
    }
    for (name, function) in functions::all() {
        let page = Page::new(&name, "Function", &function.summary, &function.description)
            .code(EXAMPLE, "terraform", &example(&format!("functions/{name}/function.tf")))
            .signature(&name, &function);
        pages.insert(file("functions", &name), page);
    }
    pages
}

fn pages_on_disk() -> Vec<String> {
    let in_folder = |folder| {
        let entries = fs::read_dir(in_checkout(folder)).into_iter().flatten();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    GENERATED.into_iter().flat_map(in_folder).filter(|path| path.ends_with(".md")).collect()
}

#[test]
fn the_reference_is_up_to_date() {
    let update = std::env::var("UPDATE_DOCS").is_ok_and(|value| value == "1");
    let mut problems = Vec::new();
    let mut wanted: BTreeMap<_, _> = pages_on_disk().into_iter().map(|path| (path, None)).collect();
    wanted.extend(pages(&mut problems).into_iter().map(|(path, page)| (path, Some(page.text()))));

    for (path, text) in wanted.into_iter().filter(|(path, text)| read(path) != *text) {
        let file = in_checkout(&path);
        match text {
            _ if !update => problems.push(format!("{path} is stale: run UPDATE_DOCS=1 cargo test --test docs")),
            None => fs::remove_file(file).unwrap(),
            Some(text) => fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, text)).unwrap(),
        }
    }
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}
