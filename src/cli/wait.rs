//! `wait`: its flags, and what it prints.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;

use super::asking::{ClusterFlags, Format, Refusal, print, show_plugin_output};
use crate::inspect::follow::Pace;
use crate::inspect::terminal::{self, Terminal, Tone, safe};
use crate::inspect::{Exit, wait};
use crate::syntax::duration;

#[derive(Args)]
pub struct WaitFlags {
    /// Wait until no job holds quota, and none waits in a queue that admits
    #[arg(long, required = true)]
    idle: bool,
    /// Give up after this long, as in 6h; 0 looks once [default: never]
    #[arg(long, value_name = "DURATION", value_parser = zero_or_more)]
    timeout: Option<Duration>,
    /// The pause between two readings of a cluster
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::positive)]
    interval: Duration,
    /// How to print the answer
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    clusters: ClusterFlags,
}

fn zero_or_more(text: &str) -> Result<Duration, String> {
    if duration::nanoseconds(text)? == 0 { Ok(Duration::ZERO) } else { duration::positive(text) }
}

pub async fn run(flags: WaitFlags) -> Result<Exit, Refusal> {
    let targets = flags.clusters.connect()?;
    let pace = Pace { interval: flags.interval, request_timeout: flags.clusters.request_timeout };
    let tell = |news: &str| _ = writeln!(io::stderr(), "{} {}", jiff::Timestamp::now().strftime("%TZ"), safe(news));
    let waited = wait::until_idle(&targets, pace, flags.timeout, tell).await;
    waited.errors().for_each(|(cluster, error)| show_plugin_output(cluster, error));
    let (exit, screen) = (waited.exit(), Terminal::stdout());
    let tone = if exit == Exit::Yes { Tone::Good } else { Tone::Plain };
    let text = match flags.output {
        Format::Text => waited.sentences().map(|sentence| screen.paragraph("", tone, sentence)).collect(),
        Format::Json => terminal::json(&waited.json()),
    };
    print(&text).map(|()| exit)
}
