//! What would keep `terraform init` from using a provider that was just installed, and the cure for each.

use std::path::{Path, PathBuf};

use super::{ADDRESS, VERSION};

const LOCK_FILE: &str = ".terraform.lock.hcl";

/// Where both tools look with no configuration.
pub fn default_mirror() -> Option<PathBuf> {
    Some(settings_folder()?.join("plugins"))
}

pub fn replaced_build(mirror: &Path) -> String {
    format!(
        "Note: this replaced another build of {VERSION}. A {LOCK_FILE} that holds the old checksum now fails `plan`, \
         `init` and even `init -upgrade`. In each such folder, delete the lock file and run `init`, or run:\n\n  \
         terraform providers lock -fs-mirror={} {ADDRESS}",
        shell_word(mirror)
    )
}

/// A lock file in the current folder that holds another version.
pub fn locked_version() -> Option<String> {
    let lock = std::fs::read_to_string(LOCK_FILE).ok()?;
    let (_, entry) = lock.split_once(&format!("provider \"{ADDRESS}\""))?;
    let locked = entry.split('"').nth(1).filter(|locked| *locked != VERSION)?;
    Some(format!("Note: {LOCK_FILE} in this folder holds version {locked}. Run `init -upgrade` to move to {VERSION}."))
}

/// A `provider_installation` block turns off the folders that are searched by default.
pub fn cli_configuration(mirror: &Path) -> Vec<String> {
    let path = hcl_string(mirror);
    let block = format!(
        "  provider_installation {{\n    filesystem_mirror {{\n      path    = {path}\n      include = [\"{ADDRESS}\"]\n    \
         }}\n    direct {{\n      exclude = [\"{ADDRESS}\"]\n    }}\n  }}"
    );
    let mut notes = Vec::new();
    let mut is_configured = false;
    for file in configuration_files() {
        let text = without_comments(&std::fs::read_to_string(&file).unwrap_or_default());
        let file = file.display();
        let overrides = text.split_once("dev_overrides").and_then(|(_, rest)| rest.split('}').next());
        if overrides.is_some_and(|overrides| overrides.contains(ADDRESS)) {
            notes.push(format!(
                "Note: `dev_overrides` in {file} wins over this install. Remove its entry for {ADDRESS}."
            ));
        }
        if text.contains("provider_installation") {
            is_configured = true;
            if !text.contains(path.trim_end_matches('"')) {
                notes.push(format!(
                    "Note: {file} has a `provider_installation` block, so only the places that it names are \
                     searched. Add these entries to that block:\n\n{block}"
                ));
            }
        }
    }
    if !is_configured && !is_searched(mirror) {
        notes.push(format!(
            "Note: this folder is not searched by default. Put this in your CLI configuration (~/.terraformrc, or \
             the file that TF_CLI_CONFIG_FILE names):\n\n{block}"
        ));
    }
    notes
}

fn is_searched(mirror: &Path) -> bool {
    let data = variable("XDG_DATA_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let shared = [data, Some("/usr/local/share".into()), Some("/usr/share".into())].into_iter().flatten();
    let shared = shared.filter(|_| cfg!(target_os = "linux")).map(|folder| folder.join("terraform/plugins"));
    let beside_the_configuration = std::path::absolute("terraform.d/plugins").ok();
    shared.chain(default_mirror()).chain(beside_the_configuration).any(|searched| searched == mirror)
}

fn configuration_files() -> Vec<PathBuf> {
    if let Some(file) = variable("TF_CLI_CONFIG_FILE") {
        return vec![file];
    }
    let (folder, names) = match cfg!(windows) {
        true => (variable("APPDATA"), ["terraform.rc", "tofu.rc"]),
        false => (std::env::home_dir(), [".terraformrc", ".tofurc"]),
    };
    let main = folder.into_iter().flat_map(|folder| names.map(|name| folder.join(name)));
    let extra = settings_folder().into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    main.chain(variable("XDG_CONFIG_HOME").map(|folder| folder.join("opentofu/tofurc")))
        .chain(extra.filter(|file| file.extension().is_some_and(|extension| extension == "tfrc")))
        .collect()
}

fn settings_folder() -> Option<PathBuf> {
    match cfg!(windows) {
        true => Some(variable("APPDATA")?.join("terraform.d")),
        false => Some(std::env::home_dir()?.join(".terraform.d")),
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn without_comments(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.starts_with("//")).collect()
}

fn hcl_string(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        text.into_owned()
    } else if cfg!(windows) {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
