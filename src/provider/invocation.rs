//! How Terraform was started. Its protocol does not say, so this is read off the provider's parent process.

use std::env;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// The flags of `plan` and `apply` whose value may be the next word.
const WITH_VALUE: &str = "backup exclude exclude-file lock-timeout out parallelism replace state state-out target \
                          target-file var var-file";

/// The default is a whole plan with many slots, which also stands for a parent that cannot be read.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// The process's id and the time of its start, since each run in a container may have the same id.
    pub process: Option<String>,
    pub has_saved_plan: bool,
    /// The addresses of `-target`. Any other flag that leaves resources out adds an empty one.
    pub targets: Vec<String>,
    pub has_one_slot: bool,
}

impl Invocation {
    pub fn get() -> &'static Self {
        static OWN: LazyLock<Invocation> = LazyLock::new(|| Invocation::read().unwrap_or_default());
        &OWN
    }

    fn read() -> Option<Self> {
        let (mut system, own) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
        let id = system.process(own)?.parent()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        let parent = system.process(id)?;
        let arguments: Vec<_> = parent.cmd().iter().skip(1).map(|it| it.to_string_lossy()).collect();
        let found = Self::parse(arguments.iter().map(AsRef::as_ref), |name| env::var(name).unwrap_or_default());
        Some(Self { process: Some(format!("{id} {}", parent.start_time())), ..found })
    }

    fn parse<'a>(arguments: impl Iterator<Item = &'a str>, variable: impl Fn(&str) -> String) -> Self {
        let mut arguments = arguments.skip_while(|argument| argument.starts_with('-'));
        let command = arguments.next().unwrap_or_default();
        // Terraform puts these before the flags of the command line.
        let added = format!("{} {}", variable(&format!("TF_CLI_ARGS_{command}")), variable("TF_CLI_ARGS"));
        let mut words: Vec<_> = added.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        let from_variables = words.len();
        arguments.for_each(|argument| words.push(argument));
        let has_arguments = words.len() > from_variables;
        let (mut words, mut found) = (words.into_iter(), Self::default());
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                // The variables are split with no regard to quotes, so only the command line's last word counts.
                found.has_saved_plan = command == "apply" && words.len() == 0 && has_arguments;
                continue;
            };
            let (name, value) = match flag.split_once('=') {
                None if WITH_VALUE.split_whitespace().any(|name| name == flag) => (flag, words.next().unwrap_or("")),
                split => split.unwrap_or((flag, "")),
            };
            match name {
                "target" => found.targets.push(value.to_owned()),
                "target-file" | "exclude" | "exclude-file" => found.targets.push(String::new()),
                "parallelism" => found.has_one_slot = value == "1",
                _ => {}
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_count_wherever_terraform_takes_them() {
        for (line, (name, value), expected) in [
            ("plan -out target", ("", ""), (false, &[][..], false)),
            ("-chdir=a apply -target=a.b -var c=d", ("", ""), (false, &["a.b"], false)),
            ("plan --exclude a.b -parallelism 1", ("", ""), (false, &[""], true)),
            ("plan -parallelism=10", ("TF_CLI_ARGS", "-parallelism=1"), (false, &[], false)),
            ("plan", ("TF_CLI_ARGS_plan", "'-target=a.b' -parallelism=1"), (false, &["a.b"], true)),
            ("apply -json saved", ("TF_CLI_ARGS_plan", "-target=a.b"), (true, &[], false)),
            ("apply", ("TF_CLI_ARGS", "-var='a=b c'"), (false, &[], false)),
            ("", ("", ""), (false, &[], false)),
        ] {
            let variable = |asked: &str| if asked == name { value.to_owned() } else { String::new() };
            let found = Invocation::parse(line.split_whitespace(), variable);
            let targets: Vec<_> = found.targets.iter().map(String::as_str).collect();
            assert_eq!((found.has_saved_plan, &targets[..], found.has_one_slot), expected, "{line}");
        }
    }
}
