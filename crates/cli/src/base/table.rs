use mcp_verify_policy::Escaped;

use crate::base::terminal::Page;

/// Adds a table under a blank line, unless it has no rows. The first `labels` columns are text,
/// and the rest are aligned as figures.
pub fn write<const N: usize>(
    page: &mut Page,
    labels: usize,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let shown = |row: [String; N]| row.map(|cell| format!("{:.60}", Escaped(cell)));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).map(shown).collect();
    if rows.len() == 1 {
        return;
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    page.line("");
    for row in &rows {
        let cell = |column: usize| match (&row[column], widths[column]) {
            (text, width) if column < labels => format!("{text:<width$}"),
            (figure, width) => format!("{figure:>width$}"),
        };
        page.line((0..N).map(cell).collect::<Vec<_>>().join("  "));
    }
}
