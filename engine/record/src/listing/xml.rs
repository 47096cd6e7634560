//! JSON values as XML elements.

use std::io::{self, Write};

use rocsys_text::printable;
use serde_json::Value;

/// The items of an array are `<value>` elements. XML cannot hold control characters at all, so
/// they are spelt out.
pub fn write_element(output: &mut Vec<u8>, name: &str, value: &Value) -> io::Result<()> {
    write!(output, "<{name}>")?;
    match value {
        Value::Object(fields) => {
            fields.iter().try_for_each(|(name, field)| write_element(output, name, field))?
        }
        Value::Array(items) => {
            items.iter().try_for_each(|item| write_element(output, "value", item))?
        }
        Value::String(text) => {
            output.extend(
                printable(text)
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
                    .bytes(),
            );
        }
        scalar => write!(output, "{scalar}")?,
    }
    write!(output, "</{name}>")
}
