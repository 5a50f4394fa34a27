//! `status`: prints a fleet's state once, or again and again.

use std::io::{self, Write};
use std::time::Duration;

use clap::{Args, ValueEnum};
use console::Term;
use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::asking::{ClusterFlags, Refusal, print, show_plugin_output};
use crate::cluster::Error;
use crate::inspect::follow::{Pace, follow};
use crate::inspect::status::{self, Asked, ClusterView, FleetView};
use crate::inspect::terminal::{Terminal, Tone, shortened};
use crate::inspect::{Exit, Target, read_each};
use crate::syntax::duration;

/// The answers that come within this time share one redraw.
const GATHER_FOR: Duration = Duration::from_millis(300);

#[derive(Args)]
pub struct StatusFlags {
    /// How to print the answer
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: StatusFormat,
    /// Show only the pools of this resource, such as nvidia.com/gpu; repeat it for more
    #[arg(long, value_name = "NAME")]
    resource: Vec<String>,
    /// Keep reading, and redraw until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// The pause between two readings of a cluster, with --watch
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::positive, requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    clusters: ClusterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum StatusFormat {
    Text,
    Json,
    Markdown,
    Html,
}

type Answers = [Result<ClusterView, Error>];

pub async fn run(flags: StatusFlags) -> Result<Exit, Refusal> {
    if flags.watch && matches!(flags.output, StatusFormat::Markdown | StatusFormat::Html) {
        return Err(Refusal::new(Exit::Usage, "--watch prints only text or json."));
    }
    let targets = flags.clusters.connect()?;
    let mut answers = read_each(&targets, |target| status::read(&target.cluster)).await;
    for (target, answer) in targets.iter().zip(&answers) {
        if let Err(error) = answer {
            show_plugin_output(target.cluster.name(), error);
        }
    }
    if flags.watch {
        return watch(&flags, &targets, &mut answers).await;
    }
    let (text, exit) = render(&flags, &targets, &answers);
    print(&text).map(|()| exit)
}

fn render(flags: &StatusFlags, targets: &[Target], answers: &Answers) -> (String, Exit) {
    let asked = targets.iter().zip(answers);
    let asked =
        asked.map(|(target, answer)| Asked { name: target.cluster.name(), role: target.role, answer: answer.as_ref() });
    let fleet = FleetView::new(asked.collect(), &flags.resource);
    let text = match flags.output {
        StatusFormat::Text => status::text::render(&fleet, Terminal::stdout()),
        StatusFormat::Json => status::json::render(&fleet),
        StatusFormat::Markdown => status::markdown::render(&fleet),
        StatusFormat::Html => status::html::render(&fleet, Timestamp::now()),
    };
    (text, fleet.exit())
}

/// A terminal is redrawn in place. Anything else gets the whole answer again whenever it changes.
async fn watch(flags: &StatusFlags, targets: &[Target], answers: &mut Answers) -> Result<Exit, Refusal> {
    let pace = Pace { interval: flags.interval, request_timeout: flags.clusters.request_timeout };
    let (mut readings, mut last) = (follow(targets, pace, &status::read), String::new());
    let screen = Term::stdout();
    let is_redrawn = flags.output == StatusFormat::Text && screen.is_term() && !console::is_dumb();
    let mut lines_drawn = 0;
    loop {
        let (text, exit) = render(flags, targets, answers);
        let written = if is_redrawn {
            redraw(&text, &mut lines_drawn)
        } else if text == last {
            Ok(())
        } else {
            writeln!(io::stdout(), "{text}")
        };
        last = text;
        // Nobody reads the answer any more.
        if written.is_err() {
            return Ok(exit);
        }
        let mut next = readings.next().await;
        let gathered_by = Instant::now() + GATHER_FOR;
        while let Some((position, answer)) = next {
            answers[position] = answer;
            next = if Instant::now() < gathered_by {
                timeout_at(gathered_by, readings.next()).await.ok().flatten()
            } else {
                None
            };
        }
    }
}

/// Replaces the lines drawn last with as many as the screen holds, in one write. Ctrl-C leaves nothing to restore.
fn redraw(text: &str, lines_drawn: &mut usize) -> io::Result<()> {
    let screen = Term::buffered_stdout();
    let (height, width) = screen.size();
    let lines: Vec<_> = text.lines().collect();
    let shown = &lines[..lines.len().min(usize::from(height).saturating_sub(2))];
    let more = match lines.len() - shown.len() {
        0 => String::new(),
        hidden => format!("{hidden} more lines do not fit. "),
    };
    let footer = format!("{more}Read at {}. Ctrl-C ends.", Timestamp::now().strftime("%T UTC"));
    screen.move_cursor_up(*lines_drawn)?;
    screen.clear_to_end_of_screen()?;
    for line in shown.iter().copied().chain([Terminal::stdout().paint(Tone::Faint, footer).as_str()]) {
        // A line that wrapped would spoil the count.
        screen.write_line(&shortened(line, usize::from(width)))?;
    }
    *lines_drawn = shown.len() + 1;
    screen.flush()
}
