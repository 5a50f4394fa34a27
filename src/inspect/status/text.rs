//! `status` for a terminal. Where it is narrow, the bars go first, then the columns that say least.

use comfy_table::{CellAlignment, Table, presets};
use console::{Alignment, measure_text_width, pad_str};

use super::pools::{FIGURES, Pool, PoolRow};
use super::{CLUSTER_COLUMNS, FleetView};
use crate::inspect::terminal::{Terminal, Tone, shortened};
use crate::scheduler::amount::Amount;

const GAP: usize = 2;
/// Columns are left out to give a name this much room.
const NAME_ROOM: usize = 24;
/// Beyond this a name gives way to the bar, so that one long name does not cost every queue its bar.
const NAME_ROOM_BESIDE_BAR: usize = 40;
const SHORTEST_BAR: usize = 6;
const LONGEST_BAR: usize = 20;
/// The parts of [`PoolRow::bar`].
const BAR: [(&str, Tone, &str); 3] =
    [("█", Tone::Accent, "used"), ("▓", Tone::Warning, "borrowed"), ("░", Tone::Faint, "unused")];

pub fn render(fleet: &FleetView<'_>, terminal: Terminal) -> String {
    let (tone, verdict) = fleet.verdict();
    let notes = fleet
        .notes()
        .map(|(sign, tone, text)| terminal.paragraph(&format!("  {} ", terminal.paint(tone, sign)), Tone::Plain, text));
    let head = terminal.paragraph("", tone, verdict) + &notes.collect::<String>();
    let width = terminal.width.unwrap_or(usize::MAX);
    let tables = [vec![String::new()], clusters(fleet, terminal, width), pools(fleet, terminal, width)].concat();
    tables.iter().fold(head, |text, line| text + &shortened(line.trim_end(), width) + "\n")
}

/// Painted cells, of which some columns may be left out.
struct Columns {
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
    shown: Vec<usize>,
}

impl Columns {
    /// Leaves out the `spare` columns, in order, until the others fit.
    fn fitted(rows: Vec<Vec<String>>, spare: &[usize], room: usize) -> Self {
        let count = rows.first().map_or(0, Vec::len);
        let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        let mut columns = Self { widths: (0..count).map(widest).collect(), shown: (0..count).collect(), rows };
        for spare in spare {
            if columns.width() > room {
                columns.shown.retain(|column| column != spare);
            }
        }
        columns
    }

    fn width(&self) -> usize {
        self.shown.iter().map(|column| self.widths[*column] + GAP).sum::<usize>().saturating_sub(GAP)
    }

    /// One line for each row.
    fn lines(&self, is_figure: impl Fn(usize) -> bool) -> Vec<String> {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        table.add_rows(self.rows.iter().map(|row| self.shown.iter().map(|column| &row[*column]).collect::<Vec<_>>()));
        for (column, shown) in table.column_iter_mut().zip(&self.shown) {
            let alignment = if is_figure(*shown) { CellAlignment::Right } else { CellAlignment::Left };
            column.set_padding((0, GAP as u16)).set_cell_alignment(alignment);
        }
        table.lines().collect()
    }
}

fn clusters(fleet: &FleetView<'_>, terminal: Terminal, width: usize) -> Vec<String> {
    let mut rows = vec![CLUSTER_COLUMNS.map(|title| terminal.paint(Tone::Faint, title)).to_vec()];
    for ([name, middle @ .., state], tone) in fleet.cluster_rows() {
        let name = shortened(&terminal.paint(Tone::Strong, name), NAME_ROOM.max(width / 3));
        let middle = middle.map(|cell| terminal.paint(Tone::Plain, cell));
        rows.push([name].into_iter().chain(middle).chain([terminal.paint(tone, state)]).collect());
    }
    // Kubernetes, role, JobSet, Kueue, running, waiting.
    Columns::fitted(rows, &[2, 1, 4, 3, 5, 6], width).lines(|column| matches!(column, 5 | 6))
}

/// All pools share their columns, so that the eye can run down them.
fn pools(fleet: &FleetView<'_>, terminal: Terminal, width: usize) -> Vec<String> {
    let rows = || fleet.pools.iter().flat_map(|(_, pool)| pool.rows.iter().map(move |row| (*pool, row)));
    let names: Vec<_> = rows().map(|(_, row)| name(row, terminal)).collect();
    let Some(longest) = names.iter().map(|name| measure_text_width(name)).max() else { return Vec::new() };
    let titles = FIGURES.map(|title| terminal.paint(Tone::Faint, title)).to_vec();
    let cells = [titles].into_iter().chain(rows().map(|(pool, row)| figures(pool, row, terminal))).collect();
    // Idle, nominal, borrowed, guaranteed.
    let columns = Columns::fitted(cells, &[4, 0, 3, 1], width.saturating_sub(longest.min(NAME_ROOM) + GAP));
    let room = width.saturating_sub(columns.width() + GAP).max(1);
    let name_width = longest.min(room).min(NAME_ROOM_BESIDE_BAR.max(room.saturating_sub(GAP + LONGEST_BAR / 2)));
    let bar_width = match room.saturating_sub(name_width + GAP) {
        ..SHORTEST_BAR => 0,
        left => left.min(LONGEST_BAR),
    };

    let headings: Vec<_> = fleet.pools.iter().map(|(cluster, pool)| heading(cluster, pool, terminal)).collect();
    let widest_heading = headings.iter().map(|heading| measure_text_width(heading)).max().unwrap_or(0);
    let label_width = if bar_width == 0 { name_width } else { name_width + GAP + bar_width };
    let shares_a_line = widest_heading <= room;
    let label_width = if shares_a_line { label_width.max(widest_heading) } else { label_width };
    let line = |label: &str, figures: &str| {
        format!("{}{:GAP$}{figures}", pad_str(label, label_width, Alignment::Left, None), "")
    };

    let mut figures = columns.lines(|_| true).into_iter();
    let titles = figures.next().unwrap_or_default();
    let (mut lines, mut cells) = (Vec::new(), names.iter().zip(figures));
    for ((cluster, pool), heading) in fleet.pools.iter().zip(headings) {
        lines.push(String::new());
        if measure_text_width(&heading) > width {
            let plain = self::heading(cluster, pool, Terminal::default());
            lines.extend(terminal.paragraph("", Tone::Strong, plain).lines().map(str::to_owned));
        } else if !shares_a_line {
            lines.push(heading.clone());
        }
        lines.push(line(if shares_a_line { &heading } else { "" }, &titles));
        let scale = pool.scale();
        for (row, (name, figures)) in pool.rows.iter().zip(&mut cells) {
            let mut label = pad_str(&shortened(name, name_width), name_width, Alignment::Left, None).into_owned();
            if bar_width > 0 && row.state.is_some() {
                label += &format!("{:GAP$}{}", "", bar(row.bar(), scale, bar_width, terminal));
            }
            lines.push(line(&label, &figures));
        }
    }
    if bar_width > 0 {
        let legend = BAR
            .map(|(sign, tone, word)| format!("{} {}", terminal.paint(tone, sign), terminal.paint(Tone::Faint, word)));
        lines.extend([String::new(), legend.join("  ")]);
    }
    lines
}

fn heading(cluster: &str, pool: &Pool, terminal: Terminal) -> String {
    let title = terminal.paint(Tone::Strong, format!("{cluster}  {} {}", pool.of.flavor, pool.of.resource));
    format!("{title}, {}", pool.summary())
}

fn name(row: &PoolRow, terminal: Terminal) -> String {
    let name = terminal.paint(if row.state.is_some() { Tone::Plain } else { Tone::Strong }, &row.name);
    let remark = row.remark().map(|remark| terminal.paint(Tone::Warning, format!(" ({remark})")));
    format!("  {}{name}{}", terminal.paint(Tone::Faint, &row.branches), remark.unwrap_or_default())
}

fn figures(pool: &Pool, row: &PoolRow, terminal: Terminal) -> Vec<String> {
    let paint = |(figure, title): (String, &str)| match title {
        _ if figure == "0" => terminal.paint(Tone::Faint, figure),
        "borrowed" => terminal.paint(Tone::Warning, figure),
        "waiting" => terminal.paint(Tone::Strong, figure),
        _ => figure,
    };
    pool.figures(row).into_iter().zip(FIGURES).map(paint).collect()
}

/// Any part above zero gets a cell, however small it is.
fn bar(parts: [Amount; 3], scale: Amount, width: usize, terminal: Terminal) -> String {
    let (mut text, mut sum, mut drawn) = (String::new(), 0, 0);
    for (position, (part, (sign, tone, _))) in parts.into_iter().zip(BAR).enumerate().filter(|(_, (part, _))| *part > 0)
    {
        sum += part;
        let later = parts[position + 1..].iter().filter(|part| **part > 0).count();
        let end = ((sum as f64 / scale as f64 * width as f64).round() as usize).min(width - later).max(drawn + 1);
        text += &terminal.paint(tone, sign.repeat(end - drawn));
        drawn = end;
    }
    text
}
