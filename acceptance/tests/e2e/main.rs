//! The end-to-end tests: one module per subject, each with its list of tests.

mod backends;
mod configuration;
mod lab;
mod queues;

fn main() -> std::process::ExitCode {
    #[rustfmt::skip]
    let subjects = [
        backends::tests(),
        configuration::tests(),
        lab::tests(),
        queues::tests(),
    ];
    acceptance::harness::run(subjects.into_iter().flatten())
}
