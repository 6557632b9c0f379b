//! Rules about credentials and personal data: one for each kind of value.

catalogue! {
    PHONE = "sensitive.phone", Mask, Mistake,
        "holds a phone number",
        "Leave the number out, or use a made-up one.";
}
