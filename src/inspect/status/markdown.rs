//! `status -o markdown`, for a pull request or a job's summary.

use std::fmt::{self, Display};

use super::pools::{FIGURES, PoolRow};
use super::{CLUSTER_COLUMNS, FleetView};
use crate::inspect::terminal::safe;
use crate::syntax::markdown::{code, prose, table};

pub fn render(fleet: &FleetView<'_>) -> String {
    fmt::from_fn(|f| write(f, fleet)).to_string()
}

fn name(text: impl Display) -> String {
    code(safe(text))
}

fn write(f: &mut fmt::Formatter<'_>, fleet: &FleetView<'_>) -> fmt::Result {
    writeln!(f, "## {}", prose(&safe(fleet.verdict().1)))?;
    for (position, (sign, _, text)) in fleet.notes().enumerate() {
        writeln!(f, "{}- {sign} {}", if position == 0 { "\n" } else { "" }, prose(&safe(text)))?;
    }
    let clusters =
        fleet.cluster_rows().map(|([cluster, role, kubernetes, kueue, jobset, running, waiting, state], _)| {
            [name(cluster), role, name(kubernetes), name(kueue), name(jobset), running, waiting, state]
        });
    table(f, CLUSTER_COLUMNS, Vec::from_iter(clusters).into_iter(), usize::MAX)?;
    for (cluster, pool) in &fleet.pools {
        writeln!(
            f,
            "\n### {} {} {}, {}",
            name(cluster),
            name(&pool.of.flavor),
            name(&pool.of.resource),
            pool.summary()
        )?;
        let rows = pool.rows.iter().map(|row| after(label(row), pool.figures(row)));
        table(f, after("queue", FIGURES), rows, usize::MAX)?;
    }
    Ok(())
}

fn after<T>(first: T, [a, b, c, d, e, f]: [T; 6]) -> [T; 7] {
    [first, a, b, c, d, e, f]
}

fn label(row: &PoolRow) -> String {
    // Markdown would run ordinary spaces together.
    let branches = row.branches.replace(' ', "\u{2002}");
    match (row.state, row.remark()) {
        (None, _) => format!("{branches}**{}**", name(&row.name)),
        (_, Some(remark)) => format!("{branches}{} ({remark})", name(&row.name)),
        (_, None) => format!("{branches}{}", name(&row.name)),
    }
}
