//! `install`: copies this program into a provider mirror.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::path::{Path, PathBuf};

use super::file::replace;
use super::{ADDRESS, VERSION, traps};

/// Says what was done, or what failed, in words for the user.
pub fn install(chosen: Option<PathBuf>) -> Result<String, String> {
    let mirror = chosen.or_else(traps::default_mirror).ok_or("There is no home folder. Name a folder with --dir.")?;
    let mirror = std::path::absolute(&mirror).map_err(|cause| format!("Cannot use {}: {cause}.", mirror.display()))?;
    let program = std::env::current_exe().and_then(std::fs::read);
    let program = program.map_err(|cause| format!("Cannot read this program's own file: {cause}."))?;

    let package = mirror.join(PathBuf::from_iter(ADDRESS.split('/'))).join(VERSION).join(platform());
    let path = package.join(format!("{}_v{VERSION}{EXE_SUFFIX}", env!("CARGO_PKG_NAME")));
    let was_same = std::fs::read(&path).ok().map(|installed| installed == program);
    if was_same != Some(true) || !is_executable(&path) {
        // Terraform's checksum covers every file in the package's folder, so no temporary one goes there.
        replace(&path, &mirror, &program, 0o755)?;
    }

    let done = if was_same == Some(true) { "Already installed:" } else { "Installed" };
    let mut paragraphs = vec![
        format!("{done} {}", path.display()),
        format!(
            "Name the provider like this, then run `terraform init` or `tofu init`:\n\n  terraform {{\n    \
             required_providers {{\n      kueue = {{ source = \"{ADDRESS}\" }}\n    }}\n  }}"
        ),
    ];
    paragraphs.extend((was_same == Some(false)).then(|| traps::replaced_build(&mirror)));
    paragraphs.extend(traps::locked_version());
    paragraphs.extend(traps::cli_configuration(&mirror));
    Ok(paragraphs.join("\n\n"))
}

/// In Go's words, as in `darwin_arm64`.
fn platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let architecture = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{os}_{architecture}")
}

#[cfg(unix)]
fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o100 != 0)
}

#[cfg(not(unix))]
fn is_executable(path: &Path) -> bool {
    path.is_file()
}
