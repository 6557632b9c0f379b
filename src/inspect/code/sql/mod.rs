//! The checks on SQL.

use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::scan::Scan;

pub fn check(_scan: &mut Scan, text: &str) -> bool {
    is_sql(text)
}

pub fn is_sql(text: &str) -> bool {
    text.len() < 4096 && Parser::parse_sql(&GenericDialect, text).is_ok()
}
