//! What the calls carry. No two neighbours are alike, so that nothing can gain from having seen one before.

use std::fs;
use std::path::Path;

use crate::Result;

/// The project's own files are real text, and a hard case: they speak of keys, tokens and passwords throughout.
#[derive(Clone, Copy)]
pub enum Text {
    Prose,
    Source,
    Chinese,
}

impl Text {
    pub const ALL: [Self; 3] = [Self::Prose, Self::Source, Self::Chinese];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prose => "prose",
            Self::Source => "source code",
            Self::Chinese => "Chinese",
        }
    }

    /// So many different pieces, each of about this many bytes.
    pub fn pieces(self, size: usize, count: usize) -> Result<Vec<String>> {
        let path = match self {
            Self::Prose => "docs",
            Self::Source => "src/daemon",
            Self::Chinese => "README.zh-CN.md",
        };
        let whole = read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path))?;
        let repeated = whole.repeat(2 + size / whole.len());
        let piece =
            |start| repeated[repeated.floor_char_boundary(start)..repeated.floor_char_boundary(start + size)].into();
        Ok((0..count).map(|number| piece(number * whole.len() / count)).collect())
    }
}

fn read_all(path: &Path) -> Result<String> {
    if path.is_file() {
        return Ok(fs::read_to_string(path)?);
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().map(|path| read_all(path)).collect()
}

/// About 1 KB.
pub fn python(number: usize) -> String {
    format!(
        r#"import csv
import json
import statistics
from collections import defaultdict
from pathlib import Path


def load_orders(folder):
    """Reads every export of batch {number}, oldest first."""
    rows = []
    for path in sorted(Path(folder).glob("orders-{number}-*.csv")):
        with path.open(newline="") as handle:
            rows.extend(csv.DictReader(handle))
    return rows


def summarize(rows, threshold={number}):
    totals = defaultdict(list)
    for row in rows:
        amount = float(row["amount"])
        if amount < threshold or row["status"] == "cancelled":
            continue
        totals[row["region"]].append(amount)
    return {{
        region: {{"count": len(values), "median": statistics.median(values)}}
        for region, values in totals.items()
    }}


summary = summarize(load_orders("data"))
Path("summary-{number}.json").write_text(json.dumps(summary, indent=2))
for region, figures in sorted(summary.items()):
    print(f"{{region:>12}}: {{figures['count']}} orders, median {{figures['median']:.2f}}")
"#
    )
}

/// About 1 KB.
pub fn sql(number: usize) -> String {
    format!(
        "WITH recent AS (
    SELECT o.id, o.customer_id, o.placed_at, SUM(l.quantity * l.unit_price) AS amount
    FROM orders AS o
    JOIN order_lines AS l ON l.order_id = o.id
    WHERE o.placed_at >= '2026-01-01' AND o.status <> 'cancelled' AND o.store_id = {number}
    GROUP BY o.id, o.customer_id, o.placed_at
), ranked AS (
    SELECT customer_id, amount, ROW_NUMBER() OVER (PARTITION BY customer_id ORDER BY placed_at DESC) AS position
    FROM recent
)
SELECT c.region,
       COUNT(DISTINCT c.id) AS customers,
       ROUND(AVG(r.amount), 2) AS average_amount,
       MAX(CASE WHEN r.position = 1 THEN r.amount ELSE 0 END) AS largest_latest_order
FROM customers AS c
LEFT JOIN ranked AS r ON r.customer_id = c.id AND r.position <= 5
WHERE c.segment IN ('retail', 'wholesale')
  AND NOT EXISTS (SELECT 1 FROM refunds AS f WHERE f.customer_id = c.id AND f.amount > {number})
GROUP BY c.region
HAVING COUNT(*) > 10
ORDER BY average_amount DESC, c.region
LIMIT 50"
    )
}
