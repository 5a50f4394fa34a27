//! Drives `terraform` or `tofu` in a private working folder, with the provider from a private mirror.

mod plan;
mod provider_block;
mod provider_settings;
mod run;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
pub use plan::Plan;
use provider_block::{Layout, ProviderBlock};
pub use provider_block::{SOURCE, hcl};
pub use run::{Diagnostic, Run, Running, mentions};
use run::{PROVIDER_PID, signal_provider};
use rustix::process::Signal;
use serde_json::Value;

use crate::releases::Releases;
use crate::runtime::lock;
use crate::sandbox::{Sandbox, output, quoted};
use crate::tools::Tool;
use crate::workspace;

const VERSION: &str = "0.3.0";
const APPLY: [&str; 3] = ["apply", "-auto-approve", "-json"];
const DESTROY: [&str; 3] = ["destroy", "-auto-approve", "-json"];

/// One working folder and its state. Clones share them.
///
/// `apply`, `plan`, `validate` and `destroy` must succeed, and their `_fails` twins must fail. [`Terraform::run`] takes
/// any command and judges nothing. `init` runs by itself before the first command.
#[derive(Clone)]
pub struct Terraform(Arc<Inner>);

struct Inner {
    program: PathBuf,
    dir: PathBuf,
    env: Mutex<BTreeMap<String, String>>,
    block: Mutex<ProviderBlock>,
    initialized: AtomicBool,
    runs: AtomicUsize,
    files: Arc<Sandbox>,
}

impl Terraform {
    pub(crate) fn new(cli: Tool, releases: &Releases) -> Result<Self> {
        Self::create(cli, releases, "work", Layout::Block)
    }

    pub(crate) fn example(cli: Tool, releases: &Releases, path: &str) -> Result<Self> {
        let terraform = Self::create(cli, releases, &format!("examples/{path}"), Layout::Variable)?;
        // All of them, since one may use another as a module.
        copy_sources(&workspace::root().join("examples"), &terraform.0.files.dir().join("examples"))?;
        Ok(terraform)
    }

    fn create(cli: Tool, releases: &Releases, dir: &str, layout: Layout) -> Result<Self> {
        let files = Arc::new(Sandbox::new()?);
        let dir = files.dir().join(dir);
        fs::create_dir_all(&dir)?;
        // Terraform hashes the provider at every command, so it is given a script in place of a large debug build.
        let launcher = format!(
            "echo $$ > {}\nexec {} \"$@\"",
            quoted(files.dir().join(PROVIDER_PID)),
            quoted(workspace::provider_binary()?)
        );
        files.script(installed_path(), &launcher)?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let env = [
            ("TF_CLI_CONFIG_FILE", text(&files.dir().join("cli.tfrc"))),
            ("CHECKPOINT_DISABLE", "1".to_owned()),
            ("TF_IN_AUTOMATION", "1".to_owned()),
            ("TF_INPUT", "0".to_owned()),
            ("KUEUE_RELEASE_MIRROR", text(releases.mirror())),
            ("KUEUE_CACHE_DIR", text(&workspace::cache("provider-cache")?)),
        ];
        let terraform = Self(Arc::new(Inner {
            program: cli.path()?,
            dir,
            env: Mutex::new(env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()),
            block: Mutex::new(ProviderBlock::new(layout)),
            initialized: AtomicBool::new(false),
            runs: AtomicUsize::new(0),
            files,
        }));
        terraform.use_mirrors(&[])?;
        terraform.edit(|_| Ok(()))?;
        Ok(terraform)
    }

    /// The working folder.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// Replaces `main.tf`.
    pub fn main(&self, hcl: &str) -> Result<()> {
        self.write("main.tf", hcl).map(drop)
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.0.files.write(self.dir().join(name), content)
    }

    /// Reads a file in the working folder.
    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.dir().join(name)).with_context(|| format!("reading {name}"))
    }

    /// Replaces a text that must be in a file of the working folder.
    pub fn replace(&self, name: &str, from: &str, to: &str) -> Result<()> {
        let text = self.read(name)?;
        ensure!(text.contains(from), "{name} does not hold {from:?}");
        self.write(name, text.replace(from, to)).map(drop)
    }

    /// Sets an input variable.
    pub fn var(&self, name: &str, value: impl Into<Value>) -> Result<()> {
        self.write(&format!("{name}.auto.tfvars"), format!("{name} = {}\n", hcl(value))).map(drop)
    }

    /// Sets an environment variable for later commands, which inherit none but `PATH`.
    pub fn env(&self, name: &str, value: &str) {
        lock(&self.0.env).insert(name.to_owned(), value.to_owned());
    }

    /// Removes an environment variable from later commands.
    pub fn unset_env(&self, name: &str) {
        lock(&self.0.env).remove(name);
    }

    /// Also takes providers from these filesystem mirrors. No registry is ever asked.
    pub fn use_mirrors(&self, others: &[&Path]) -> Result<()> {
        let own = self.0.files.dir().join("mirror");
        let block = |path: &Path| format!("  filesystem_mirror {{ path = {} }}\n", hcl(path.to_string_lossy()));
        let blocks: String = others.iter().copied().chain([own.as_path()]).map(block).collect();
        self.0.files.write("cli.tfrc", format!("provider_installation {{\n{blocks}}}\n")).map(drop)
    }

    /// Installs the binary itself in place of the script, so that timings are a user's. Call it before any command.
    pub fn install_binary(&self) -> Result<()> {
        let installed = self.0.files.dir().join(installed_path());
        output(self.0.files.command("cp").arg(workspace::provider_binary()?).arg(installed)).map(drop)
    }

    /// Runs `init`. Call it again after adding a module.
    pub fn init(&self) -> Result<Run> {
        let run = self.start(&["init"])?.wait()?.succeeded()?;
        self.0.initialized.store(true, Ordering::Relaxed);
        Ok(run)
    }

    /// Starts any command.
    pub fn spawn(&self, args: &[&str]) -> Result<Running> {
        if !self.0.initialized.load(Ordering::Relaxed) {
            self.init()?;
        }
        self.start(args)
    }

    /// Runs any command, whatever its outcome. With `-json`, diagnostics are exact and none is folded into another.
    pub fn run(&self, args: &[&str]) -> Result<Run> {
        self.spawn(args)?.wait()
    }

    pub fn validate(&self) -> Result<Run> {
        self.run(&["validate", "-json"])?.succeeded()
    }

    /// `validate` must fail, with errors that hold all these texts.
    pub fn validate_fails(&self, texts: &[&str]) -> Result<Run> {
        self.run(&["validate", "-json"])?.failed_with(texts)
    }

    pub fn apply(&self) -> Result<Run> {
        self.apply_with(&[])
    }

    /// Applies with more arguments, such as `-replace=…`.
    pub fn apply_with(&self, args: &[&str]) -> Result<Run> {
        self.run(&[&APPLY, args].concat())?.succeeded()
    }

    /// `apply` must fail, with errors that hold all these texts.
    pub fn apply_fails(&self, texts: &[&str]) -> Result<Run> {
        self.run(&APPLY)?.failed_with(texts)
    }

    /// Starts `apply`, to interrupt or kill it.
    pub fn spawn_apply(&self) -> Result<Running> {
        self.spawn(&APPLY)
    }

    pub fn destroy(&self) -> Result<Run> {
        self.run(&DESTROY)?.succeeded()
    }

    /// `destroy` must fail, with errors that hold all these texts.
    pub fn destroy_fails(&self, texts: &[&str]) -> Result<Run> {
        self.run(&DESTROY)?.failed_with(texts)
    }

    pub fn import(&self, address: &str, id: &str) -> Result<Run> {
        self.run(&["import", address, id])?.succeeded()
    }

    /// Runs the folder's `*.tftest.hcl` files, which must pass.
    pub fn test(&self) -> Result<Run> {
        self.run(&["test"])?.succeeded()
    }

    /// The state file's text. Empty if there is none.
    pub fn state(&self) -> String {
        self.read("terraform.tfstate").unwrap_or_default()
    }

    /// An output's value in the state.
    pub fn output(&self, name: &str) -> Result<Value> {
        let state: Value = serde_json::from_str(&self.state()).context("there is no state")?;
        state["outputs"][name].get("value").cloned().with_context(|| format!("the state has no output {name}"))
    }

    /// The attributes of a resource of the root module in the state, such as `kueue_config.this`.
    pub fn attributes(&self, address: &str) -> Result<Value> {
        let state: Value = serde_json::from_str(&self.run(&["show", "-json"])?.succeeded()?.stdout)?;
        let resources = state["values"]["root_module"]["resources"].as_array();
        let resource = resources.into_iter().flatten().find(|resource| resource["address"] == address);
        Ok(resource.with_context(|| format!("the state has no {address}"))?["values"].clone())
    }

    /// Kills the provider process that a running command started last, and leaves Terraform running.
    pub fn kill_provider(&self) -> Result<()> {
        signal_provider(&self.0.files, Signal::KILL)
    }

    /// Sends that process what Ctrl-C at a terminal sends it too.
    pub fn interrupt_provider(&self) -> Result<()> {
        signal_provider(&self.0.files, Signal::INT)
    }

    fn start(&self, args: &[&str]) -> Result<Running> {
        let (subcommand, rest) = args.split_first().context("no command")?;
        self.wire_workers()?;
        let mut command = self.command();
        // `state` and `providers` take a second word before their options.
        let plain = (!matches!(*subcommand, "state" | "providers" | "workspace" | "version")).then_some("-no-color");
        command.arg(subcommand).args(plain).args(rest);
        Running::start(self.0.files.clone(), command, &self.scratch("out"))
    }

    /// The bare program in the working folder, with the lab's environment.
    pub fn command(&self) -> Command {
        let mut command = self.0.files.command(&self.0.program);
        command.current_dir(self.dir()).envs(lock(&self.0.env).iter());
        command
    }

    /// A script that runs the program as the lab does, for a person to use.
    pub fn launcher(&self) -> Result<PathBuf> {
        let env = lock(&self.0.env);
        let settings = env.iter().filter(|(name, _)| !matches!(name.as_str(), "TF_INPUT" | "TF_IN_AUTOMATION"));
        let exports: String = settings.map(|(name, value)| format!("export {name}={}\n", quoted(value))).collect();
        let script = format!("{exports}cd {} && exec {} \"$@\"", quoted(self.dir()), quoted(&self.0.program));
        self.0.files.script(self.0.program.file_name().context("the program has no name")?, &script)
    }

    /// Where clusters reach each other by other addresses, gives those to `kueue_multikueue`.
    fn wire_workers(&self) -> Result<()> {
        let block = lock(&self.0.block);
        if block.peers.is_empty() {
            return Ok(());
        }
        let wiring = block.wiring(&self.read("main.tf").unwrap_or_default());
        self.write("lab_override.tf", wiring.unwrap_or_default()).map(drop)
    }

    /// Changes the provider block, and writes its file again.
    fn edit(&self, change: impl FnOnce(&mut ProviderBlock) -> Result<()>) -> Result<()> {
        let mut block = lock(&self.0.block);
        change(&mut block)?;
        let (name, text) = block.render();
        self.write(name, text).map(drop)
    }

    fn scratch(&self, extension: &str) -> PathBuf {
        self.0.files.dir().join(format!("{}.{extension}", self.0.runs.fetch_add(1, Ordering::Relaxed)))
    }
}

/// Where the provider is in the sandbox's mirror.
fn installed_path() -> String {
    let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    format!("mirror/{SOURCE}/{VERSION}/{os}_{arch}/terraform-provider-kueue_v{VERSION}")
}

/// Copies a tree, without what a user's own runs may have left in it.
fn copy_sources(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(".terraform") || name.contains(".tfstate") || name == "terraform.tfvars" {
            continue;
        }
        if entry.path().is_dir() {
            copy_sources(&entry.path(), &to.join(name))?;
        } else {
            fs::copy(entry.path(), to.join(name))?;
        }
    }
    Ok(())
}
