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
    let prefix = format!("{name}=");
    let rlib = env::args_os().find_map(|it| Some(it.to_str()?.strip_prefix(&prefix)?.to_owned()));
    let library = rlib.map(|path| Path::new(&path).with_extension("so"));
    let makes_code = env::args_os()
        .any(|it| it.to_str().is_some_and(|it| it.starts_with("--emit=") && it.contains("link")));
    let code = match library {
        // A check, rustdoc or an editor builds no library, and runs nothing.
        _ if !makes_code => "&[]".into(),
        Some(path) => format!("include_bytes!({path:?})"),
        None => format!("compile_error!(\"{name} must be a dependency, as an rlib and a cdylib\")"),
    };
    code.parse().expect("it is an expression")
}
