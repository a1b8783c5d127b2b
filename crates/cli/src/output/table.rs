//! Aligned columns. Cells are escaped here.

use console::{Alignment, Style, Term, measure_text_width, pad_str, style};

use super::text;

/// The last column is cut to fit the terminal, but to no less than this.
const NARROWEST: usize = 16;
/// How wide the last column may be in a pipe.
const PIPED: usize = 100;

pub struct Table<const COLUMNS: usize> {
    rows: Vec<[(String, Style); COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(|heading| (heading.to_owned(), Style::new().bold()))] }
    }

    pub fn row(&mut self, cells: [&str; COLUMNS]) -> &mut Self {
        self.rows.push(cells.map(|cell| (text::line(cell), Style::new())));
        self
    }

    /// Indents the latest row.
    pub fn indent(&mut self, columns: usize) -> &mut Self {
        if let Some(row) = self.rows.last_mut() {
            row[0].0.insert_str(0, &" ".repeat(columns));
        }
        self
    }

    /// Styles one cell of the latest row.
    pub fn style(&mut self, column: usize, style: Style) {
        if let Some(row) = self.rows.last_mut() {
            row[column].1 = style;
        }
    }

    /// Empty if there are no rows.
    pub fn render(&self) -> String {
        if self.rows.len() == 1 {
            return String::new();
        }
        let width = |column: usize| {
            self.rows.iter().map(|row| measure_text_width(&row[column].0)).max().unwrap_or(0) + 2
        };
        let widths: Vec<_> = (0..COLUMNS - 1).map(width).collect();
        let room = Term::stdout().size_checked().map_or(PIPED, |(_, columns)| {
            usize::from(columns).saturating_sub(widths.iter().sum()).max(NARROWEST)
        });
        let lines = self.rows.iter().map(|row| {
            let cells = row.iter().enumerate().map(|(column, (cell, style))| {
                let fitted = match widths.get(column) {
                    Some(&width) => pad_str(cell, width, Alignment::Left, None).into_owned(),
                    None => text::clipped(cell, room),
                };
                style.apply_to(fitted).to_string()
            });
            cells.collect::<String>().trim_end().to_owned() + "\n"
        });
        lines.collect()
    }
}

/// Names and values, one pair a line. Empty values are left out.
pub fn details(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    let width = pairs.clone().map(|(name, _)| name.len()).max().unwrap_or(0) + 2;
    let lines = pairs.map(|(name, value)| {
        let value = text::escaped(value.trim_end()).replace('\n', &format!("\n{:width$}", ""));
        format!("{}{value}\n", style(format!("{name:width$}")).dim())
    });
    lines.collect()
}
