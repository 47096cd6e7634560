//! `--load-instr`: the lists of an earlier run as the selection.

use std::fs;
use std::path::Path;

use quick_xml::escape::unescape;
use regex::Regex;
use rocsys_patch::Selector;
use serde_json::Value;

use crate::Error;

/// A longer pattern would pass the limit on its size.
const NAMES_PER_PATTERN: usize = 100;

/// The name of the list, and those of its functions.
type List = (String, Vec<String>);

fn json(text: &str) -> Option<List> {
    let document: Value = text.parse().ok()?;
    let (name, list) = document.as_object()?.values().next()?.as_object()?.iter().next()?;
    let names = list["module_functions"]
        .as_array()?
        .iter()
        .map(|it| it["function"].as_str().map(str::to_owned));
    Some((name.clone(), names.collect::<Option<_>>()?))
}

fn xml(text: &str) -> Option<List> {
    let name = text[..text.find("<module_functions")?].rsplit_once('<')?.1.split('>').next()?;
    let names = text
        .split("<function>")
        .skip(1)
        .map(|rest| Some(unescape(rest.split_once('<')?.0).ok()?.into()));
    Some((name.into(), names.collect::<Option<_>>()?))
}

/// The list `excluded` names what to leave out, and any other all that is to be selected.
pub fn add(path: &Path, selector: &mut Selector) -> Result<(), Error> {
    let fault = |cause: &dyn ToString| Error::NoList(path.into(), cause.to_string());
    let text = fs::read_to_string(path).map_err(|error| fault(&error))?;
    let (list, mut names) =
        json(&text).or_else(|| xml(&text)).ok_or_else(|| fault(&"it is no list of functions"))?;
    let patterns = if list == "excluded" {
        &mut selector.function_exclude
    } else {
        &mut selector.function_restrict
    };
    // No function has this name, so an empty list selects none.
    names.push(String::new());
    for some in names.chunks(NAMES_PER_PATTERN) {
        let pattern = Vec::from_iter(some.iter().map(|name| regex::escape(name))).join("|");
        patterns.push(Regex::new(&format!("^({pattern})$")).map_err(|error| fault(&error))?);
    }
    Ok(())
}
