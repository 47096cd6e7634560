//! Embeds the shared library of a dependency, which stable cargo builds but does not point to.

use std::env;
use std::path::Path;

use proc_macro::TokenStream;

/// The bytes of the `cdylib` of the dependency with this name, as a `&[u8]`.
///
/// The dependency must be an `rlib` too. Cargo then gives rustc the path of that, and the other file
/// is beside it. Nothing of the `rlib` is linked unless other code names it.
#[proc_macro]
pub fn include_library(name: TokenStream) -> TokenStream {
    let arguments = Vec::from_iter(env::args_os().filter_map(|it| it.into_string().ok()));
    let value = |prefix: &str| arguments.iter().find_map(|it| it.strip_prefix(prefix));
    let makes_code = value("--emit=").is_some_and(|it| it.contains("link"));
    let code = match value(&format!("{name}=")) {
        // A check or rustdoc has built no library, and runs nothing.
        Some(path) if path.ends_with(".rmeta") && !makes_code => "&[]".into(),
        Some(path) => format!("include_bytes!({:?})", Path::new(path).with_extension("so")),
        None => format!("compile_error!(\"{name} must be a dependency, as an rlib and a cdylib\")"),
    };
    code.parse().expect("it is an expression")
}
