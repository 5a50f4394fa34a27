//! The real program, run by hand in a home folder of its own.

#![cfg(unix)]
#![cfg(test)]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use terraform_provider_kueue::syntax::digest;

const PROGRAM: &str = env!("CARGO_BIN_EXE_terraform-provider-kueue");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const RELEASE: &str = include_str!("../src/release/releases/small.yaml");

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// All that the program printed, as an error if it failed.
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(PROGRAM);
        command.env_clear().env("HOME", self.path("")).env("KUEUE_RELEASE_MIRROR", "~/source");
        let output = command.current_dir(self.path("")).args(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}

fn installed_file(report: &str) -> PathBuf {
    report.lines().next().unwrap().strip_prefix("Installed ").unwrap().into()
}

#[test]
fn prints_help_and_its_version() {
    let home = Home::new();
    let help = home.run(&[]).unwrap_err();
    assert!(help.contains("install") && help.contains("mirror"), "{help}");
    assert_eq!(home.run(&["--version"]), Ok(format!("terraform-provider-kueue {VERSION}\n")));
}

#[test]
fn explain_shows_what_a_failed_exec_plugin_printed() {
    let home = Home::new();
    home.write("login.sh", "echo please log in again >&2; exit 1");
    home.write(
        ".kube/config",
        "current-context: us
contexts: [{name: us, context: {cluster: us, user: me}}]
clusters: [{name: us, cluster: {server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true}}]
users: [{name: me, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: /bin/sh, args: [login.sh]}}}]",
    );
    let told = home.run(&["explain", "ml/llama"]).unwrap_err();
    assert!(told.contains("Cannot read us") && told.contains("please log in again"), "{told}");
}

#[test]
fn under_a_plugins_name_it_speaks_as_kubectl_and_shows_the_status_by_default() {
    let home = Home::new();
    std::os::unix::fs::symlink(PROGRAM, home.path("kubectl-my_queues")).unwrap();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(home.path("kubectl-my_queues"));
        let output = command.env_clear().env("HOME", home.path("")).args(arguments).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (_, help) = run(&["--help"]);
    assert!(help.contains("Usage: kubectl my-queues") && help.contains("wait") && !help.contains("mirror"), "{help}");
    for arguments in [&[][..], &["-o", "json"]] {
        let (code, error) = run(arguments);
        assert!(code == Some(2) && error.contains(".kube/config\" cannot be read"), "{error}");
    }
    home.write(".kube/config", "{apiVersion: v1, kind: Config}");
    assert!(run(&[]).1.contains("no current context"));
    assert!(run(&["--context", "eu"]).1.contains("no context \"eu\""));
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let home = Home::new();
    home.write("script", &home.run(&["completions", "bash"]).unwrap());
    for (typed, completed) in [("sta", "status"), ("wait --id", "--idle"), ("status -o mar", "markdown")] {
        let script = format!(
            "source ./script; COMP_WORDS=(terraform-provider-kueue {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _terraform__provider__kueue ${{COMP_WORDS[0]}} ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}
             echo ${{COMPREPLY[@]}}"
        );
        let output = Command::new("bash").current_dir(home.path("")).args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), completed, "{output:?}");
    }
}

#[test]
fn installs_once_and_replaces_another_build_with_a_note() {
    let home = Home::new();
    let report = home.run(&["install"]).unwrap();
    let file = installed_file(&report);
    assert!(file.starts_with(home.path(&format!(".terraform.d/plugins/terraform.local/kueue/kueue/{VERSION}"))));
    assert!(!report.contains("Note"), "{report}");
    assert!(home.run(&["install"]).unwrap().starts_with("Already installed"));

    fs::write(&file, "another build").unwrap();
    let old = fs::File::open(&file).unwrap();
    assert!(home.run(&["install"]).unwrap().contains("terraform providers lock -fs-mirror="));
    assert!(fs::read(&file).unwrap() == fs::read(PROGRAM).unwrap());
    assert_ne!(old.metadata().unwrap().ino(), file.metadata().unwrap().ino());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn install_explains_what_would_keep_init_from_finding_it() {
    let home = Home::new();
    let install = || home.run(&["install", "--dir", "elsewhere"]).unwrap();
    home.write(".terraformrc", "# provider_installation {}\n");
    assert!(install().contains("this folder is not searched by default"));

    home.write(
        ".tofurc",
        "provider_installation {\n dev_overrides {\n \"terraform.local/kueue/kueue\" = \"/x\"\n }\n}",
    );
    home.write(".terraform.lock.hcl", "provider \"terraform.local/kueue/kueue\" {\n  version = \"0.0.1\"\n}");
    let report = install();
    for expected in ["`dev_overrides` in", ".tofurc has a `provider_installation` block", "holds version 0.0.1"] {
        assert!(report.contains(expected), "{report}");
    }

    home.write(".terraform.lock.hcl", "");
    home.write(".tofurc", report.rsplit("\n\n").next().unwrap());
    assert!(!install().contains("Note"));
}

#[test]
fn install_says_where_it_cannot_write() {
    let home = Home::new();
    home.write("file", "");
    assert!(home.run(&["install", "--dir", "file"]).unwrap_err().starts_with("error: Cannot write "));
}

#[test]
fn mirror_copies_the_good_releases_and_reports_the_others() {
    let home = Home::new();
    home.write("source/jobset/v0.12.0/manifests.yaml", RELEASE);
    home.write("source/jobset/v0.11.0/manifests.yaml", RELEASE.rsplit_once("---").unwrap().0);
    let report = home.run(&["mirror", "out", "--jobset", "v0.12.0", "--jobset", "0.11.0", "--kueue", "0.19.2"]);
    let report = report.unwrap_err();
    for expected in [&digest::sha256(RELEASE.as_bytes()), "It is truncated", "There is no Kueue 0.19.2"] {
        assert!(report.contains(expected), "{report}");
    }
    assert_eq!(fs::read_to_string(home.path("out/jobset/v0.12.0/manifests.yaml")).unwrap(), RELEASE);
    assert!(!home.path("out/jobset/v0.11.0").exists());
    assert!(home.run(&["mirror", "out"]).unwrap_err().contains("--kueue"));
}
