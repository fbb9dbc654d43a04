//! YAML in annotations and configuration, where a repeated key is a mistake.

use serde_json::Value;

use crate::json::Invalid;
use crate::text::shortened;

/// JSON is YAML too.
pub fn parse(text: &str) -> Result<Value, Invalid> {
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Invalid::new("", format!("not valid YAML: {}", shortened(&error.to_string(), 120))))
}
