//! How Terraform was started. Its protocol does not say, so this is read off the provider's parent process.

use std::env;
use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// The default is a whole plan with many slots, which also stands for a parent that cannot be read.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// The process's id and the time of its start, since each run in a container may have the same id.
    pub process: Option<String>,
    pub is_apply: bool,
    /// Some resources are left out, as with `-target`.
    pub is_targeted: bool,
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
        arguments.for_each(|argument| words.push(argument));
        let (mut words, mut found) = (words.into_iter(), Self { is_apply: command == "apply", ..Self::default() });
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--").or(word.strip_prefix('-')) else { continue };
            let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            match name {
                "target" | "target-file" | "exclude" | "exclude-file" => found.is_targeted = true,
                "parallelism" => found.has_one_slot = value.or_else(|| words.next()) == Some("1"),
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
            ("plan -out=target", ("", ""), (false, false, false)),
            ("-chdir=a apply -target=a.b", ("", ""), (true, true, false)),
            ("plan --exclude a.b -parallelism 1", ("", ""), (false, true, true)),
            ("plan -parallelism=10", ("TF_CLI_ARGS", "-parallelism=1"), (false, false, false)),
            ("plan", ("TF_CLI_ARGS_plan", "'-target=a.b' -parallelism=1"), (false, true, true)),
            ("apply saved", ("TF_CLI_ARGS_plan", "-target=a.b"), (true, false, false)),
            ("", ("", ""), (false, false, false)),
        ] {
            let variable = |asked: &str| if asked == name { value.to_owned() } else { String::new() };
            let found = Invocation::parse(line.split_whitespace(), variable);
            assert_eq!((found.is_apply, found.is_targeted, found.has_one_slot), expected, "{line}");
        }
    }
}
