//! Masks credentials in a server's stderr, which comes a line at a time.

use std::borrow::Cow;

use super::{BUILT_IN, Class, kinds};

/// Replaces credentials and the values of sensitive headers, with the built-in detectors.
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    BUILT_IN.scan(text, None, Class::Credential | Class::Header).replace_all()
}

/// Remembers that a private key has begun, since its later lines don't show what they are.
#[derive(Debug, Default)]
pub struct LineMasker {
    in_key: bool,
}

impl LineMasker {
    pub fn mask<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        if line.contains("PRIVATE KEY-----") {
            self.in_key = !line.contains("-----END");
        } else if self.in_key {
            return line.replace(line.trim(), &kinds::PRIVATE_KEY.placeholder).into();
        }
        mask_credentials(line)
    }
}
