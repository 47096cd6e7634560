//! What the names of Python's calls stand for.

use std::path::{Component, Path};
use std::sync::Arc;

use _rocsys::protocol::{CALIBRATION, Call, Function, LineTable};
use rocsys_abi::names::Names;
use rustc_hash::FxHashMap;

/// A function that has been called.
pub struct Callee {
    /// That of its name in events.
    pub id: u32,
    pub label: String,
    /// For when other functions have that label too.
    pub longer_labels: Vec<String>,
    pub file: String,
    pub first_line: u32,
    pub lines: LineTable,
}

/// The calls that have one name.
#[derive(Clone)]
pub struct Calls {
    pub callee: Arc<Callee>,
    /// Their offset in the caller's bytecode, if that is known.
    pub site: Option<u32>,
    /// With the arguments, if those are shown. Otherwise it is the callee's.
    own_label: Option<Arc<str>>,
}

impl Calls {
    pub fn label(&self) -> &str {
        self.own_label.as_deref().unwrap_or(&self.callee.label)
    }

    pub fn longer_labels(&self) -> Vec<String> {
        let longer = self.callee.longer_labels.iter();
        match &self.own_label {
            Some(own) => longer.map(|longer| format!("{own} [{longer}]")).collect(),
            None => longer.cloned().collect(),
        }
    }

    /// Whether the hook makes them to measure its cost.
    pub fn are_for_calibration(&self) -> bool {
        self.callee.label == CALIBRATION
    }
}

/// A worker of `multiprocessing` may spell the script's path otherwise than its parent does.
fn normalized(path: &str) -> String {
    let mut parts = Vec::new();
    for part in Path::new(path).components().filter(|&it| it != Component::CurDir) {
        match (part, parts.last()) {
            (Component::ParentDir, Some(Component::Normal(_))) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    std::path::PathBuf::from_iter(parts).display().to_string()
}

/// From the qualified name, over ever more of the path, to the whole place. Each comes first without
/// the line and then with it, for the functions of one file.
fn longer_labels(Function { qualified, line, ordinal, .. }: &Function, file: &str) -> Vec<String> {
    let mut labels = vec![qualified.clone()];
    if file.is_empty() {
        return labels;
    }
    let starts = file.rmatch_indices('/').map(|(slash, _)| slash + 1).filter(|&it| it > 1);
    // The name of a package's file says nothing without its directory.
    let ends = starts.chain([0]).map(|start| &file[start..]).filter(|&it| it != "__init__.py");
    let place = if *ordinal == 0 { format!(":{line}") } else { format!(":{line}#{}", ordinal + 1) };
    for end in ends {
        labels.extend([format!("{qualified} ({end})"), format!("{qualified} ({end}{place})")]);
    }
    labels
}

/// By their ids.
#[derive(Default)]
pub struct Callees(FxHashMap<u32, Arc<Callee>>);

impl Callees {
    fn callee(&mut self, id: u32, names: Names<'_>) -> Option<Arc<Callee>> {
        if let Some(known) = self.0.get(&id) {
            return Some(known.clone());
        }
        let (_, text) = names.read(id)?;
        let plain = || {
            let label = String::from_utf8_lossy(&text).into_owned();
            Function { qualified: label.clone(), label, ..Function::default() }
        };
        let function = Function::from_bytes(&text).unwrap_or_else(plain);
        let file = normalized(&function.file);
        let callee = Callee {
            id,
            longer_labels: longer_labels(&function, &file),
            label: function.label,
            file,
            first_line: function.line,
            lines: function.lines,
        };
        Some(self.0.entry(id).or_insert(Arc::new(callee)).clone())
    }

    /// For a name of the category `python`, with its text.
    pub fn calls(&mut self, id: u32, text: &[u8], names: Names<'_>) -> Option<Calls> {
        let plain = Call { function: id, site: None, label: String::new() };
        let Call { function, site, label } = Call::from_bytes(text).unwrap_or(plain);
        let own_label = (!label.is_empty()).then(|| label.into());
        Some(Calls { callee: self.callee(function, names)?, site, own_label })
    }
}
