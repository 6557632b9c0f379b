//! The walk over shell.

use super::scan::Scan;
use super::tree::Grammar;
use super::value::Value;

pub fn check(scan: &mut Scan, text: &str) -> bool {
    scan.parse(Grammar::Bash, text).is_some_and(|tree| tree.is_clean())
}

pub fn check_argv(_scan: &mut Scan, _argv: &[&str], _offset: usize) {}

pub fn check_values(_scan: &mut Scan, _argv: &[Value], _offset: usize) {}
