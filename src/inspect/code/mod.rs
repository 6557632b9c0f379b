//! Judges code by its syntax tree.
