//! Keeps secrets out of the recording, since outputs get mailed and attached to bug reports.

mod arguments;
mod variables;

pub use self::arguments::{masked_command, masked_text};
pub use self::variables::recorded_value;

/// What stands for a value that is not recorded.
const MASK: &str = "***";

/// These give a name away wherever they stand in it.
const TELLING_STEMS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "authorization",
    "signature",
    "cookie",
    "storepass",
    "keypass",
];
/// These do so only as words of their own. They also name harmless things that are small numbers.
const TELLING_WORDS: &[&str] =
    &["pass", "pwd", "pw", "key", "auth", "sig", "pat", "jwt", "creds", "bearer", "sas", "otp"];
/// A name that ends so says where a secret is, or of which kind.
const HARMLESS_ENDINGS: &[&str] = &["file", "path", "dir", "type", "stdin", "fd", "env"];

/// The words of `snake_case`, `kebab-case`, `dotted.names` and `camelCase`, in lower case.
fn words(name: &str) -> Vec<String> {
    let parts = name.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    let words = parts
        .flat_map(|it| it.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())));
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}

/// Whether a value under this name may be a secret.
fn is_secret(name: &str, value: &str) -> bool {
    let words = words(name);
    let is_small_number = value.len() <= 5 && value.parse::<f64>().is_ok();
    let is_telling = |word: &String| TELLING_WORDS.contains(&&**word) || word.ends_with("token");
    let joined = words.concat();
    !value.is_empty()
        && !words.last().is_some_and(|last| HARMLESS_ENDINGS.contains(&&**last))
        && (TELLING_STEMS.iter().any(|stem| joined.contains(stem))
            || !is_small_number && words.iter().any(is_telling))
}
