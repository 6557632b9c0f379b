//! Finds credentials and personal data in text.
