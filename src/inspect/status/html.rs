//! `status -o html`: one page that has no script and loads nothing else.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::pools::{FIGURES, Pool};
use super::{CLUSTER_COLUMNS, FleetView};
use crate::inspect::terminal::{Tone, safe};
use crate::scheduler::amount::{self, Amount};

/// The classes of the parts of a bar.
const PARTS: [&str; 3] = ["used", "borrowed", "unused"];

/// The pools after this many rows start closed, so that a large fleet opens as an overview.
const OPEN_ROWS: usize = 60;

pub fn render(fleet: &FleetView<'_>, now: Timestamp) -> String {
    let (tone, verdict) = fleet.verdict();
    let (headline, rest) = verdict.split_at(verdict.find(". ").map_or(verdict.len(), |end| end + 1));
    let has_devices = fleet.pools.iter().any(|(_, pool)| pool.is_of_devices());
    let pools = fleet.pools.iter().scan(0, |rows, (cluster, pool)| {
        let is_open = *rows < OPEN_ROWS && pool.is_of_devices() == has_devices;
        *rows += pool.rows.len();
        Some(pool_section(cluster, pool, is_open))
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Kueue: " (safe(&verdict)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.when { "Kueue at " time datetime=(now.strftime("%FT%TZ")) { (now.strftime("%F %R UTC")) } }
                    h1 { span class=(class(tone)) { (safe(headline)) } (safe(rest)) }
                    ul.notes {
                        @for (sign, tone, text) in fleet.notes() {
                            li { b class=(class(tone)) { (sign) } span { (safe(text)) } }
                        }
                    }
                }
                h2 { "Clusters" }
                (clusters(fleet))
                @if !fleet.pools.is_empty() {
                    div.title {
                        h2 { "Pools" }
                        p.legend { @for part in PARTS { span { i class=(part) {} (part) } } }
                    }
                    @for pool in pools { (pool) }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
        Tone::Accent => "accent",
        Tone::Plain | Tone::Strong | Tone::Faint => "plain",
    }
}

fn clusters(fleet: &FleetView<'_>) -> Markup {
    html! {
        table.clusters {
            thead { tr { @for title in CLUSTER_COLUMNS { th scope="col" { (title) } } } }
            tbody {
                @for (cells, tone) in fleet.cluster_rows() {
                    @let [name, middle @ .., state] = cells;
                    tr {
                        th scope="row" { (safe(name)) }
                        @for (cell, title) in middle.iter().zip(&CLUSTER_COLUMNS[1..]) {
                            td data-title=(title) { (safe(cell)) }
                        }
                        td { span class={ "state " (class(tone)) } { (state) } }
                    }
                }
            }
        }
    }
}

fn pool_section(cluster: &str, pool: &Pool, is_open: bool) -> Markup {
    let whole =
        if amount::is_unlimited(pool.nominal) { [0; 3] } else { [pool.used, 0, (pool.nominal - pool.used).max(0)] };
    let scale = pool.scale();
    html! {
        details open[is_open] {
            summary {
                span.name { b { (safe(cluster)) } " " (safe(&pool.of.flavor)) " " span.resource { (safe(&pool.of.resource)) } }
                (bar(whole, whole.iter().sum::<Amount>().max(1)))
                span.sum { (pool.summary()) }
            }
            table.pool {
                thead { tr { th scope="col" colspan="2" { "queue" } @for title in FIGURES { th scope="col" { (title) } } } }
                tbody {
                    @for row in &pool.rows {
                        tr.cohort[row.state.is_none()] {
                            th scope="row" style={ "--depth:" (row.depth) } {
                                (safe(&row.name))
                                @if let Some(remark) = row.remark() { " " span.state.warning { (remark) } }
                            }
                            td { @if row.state.is_some() { (bar(row.bar(), scale)) } }
                            @for figure in pool.figures(row) { td.zero[figure == "0"] { (figure) } }
                        }
                    }
                }
            }
        }
    }
}

/// The figures beside it say the same, so a screen reader skips it.
fn bar(parts: [Amount; 3], scale: Amount) -> Markup {
    html! {
        span.bar aria-hidden="true" {
            @for (part, class) in parts.into_iter().zip(PARTS).filter(|(part, _)| *part > 0) {
                i class=(class) style=(format!("width:{:.1}%", part as f64 * 100.0 / scale as f64)) {}
            }
        }
    }
}
