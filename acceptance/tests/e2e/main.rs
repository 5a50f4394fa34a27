//! The end-to-end tests: one module per subject, each with its list of tests.

mod backends;
mod chaos;
mod common;
mod configuration;
mod cost;
mod credentials;
mod destroy;
mod install;
mod lab;
mod manifests;
mod multikueue;
mod outages;
mod queues;
mod rollout;
mod takeover;
mod upgrades;

fn main() -> std::process::ExitCode {
    let subjects = [
        backends::tests(),
        chaos::tests(),
        configuration::tests(),
        credentials::tests(),
        destroy::tests(),
        install::tests(),
        cost::tests(),
        lab::tests(),
        manifests::tests(),
        multikueue::tests(),
        outages::tests(),
        queues::tests(),
        rollout::tests(),
        takeover::tests(),
        upgrades::tests(),
    ];
    acceptance::harness::run(subjects.into_iter().flatten())
}
