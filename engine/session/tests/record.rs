//! A session from Rust. It takes over the signals of its process, so this test has no harness.

use std::fs;

use rocsys_session::{Ending, Session, Silent};

fn main() {
    if std::env::args().any(|word| word == "--list") {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let session = Session::new(Silent)
        .with_settings(vec![("output_path", directory.path().display().to_string())]);
    let outcome = session.record_command(["sh", "-c", "exit 3"].map(Into::into).into()).unwrap();

    let Ending::Recorded(disposition) = outcome.ending else { panic!("the program has not run") };
    assert!(!disposition.has_succeeded());
    let summary = outcome.summary.unwrap();
    assert!(summary.errors.is_empty() && summary.losses().is_none());
    assert!(summary.to_string().contains("exit status 3"));

    summary.files.iter().for_each(|path| fs::remove_file(path).unwrap());
    session.report(directory.path(), None, None).unwrap();
    assert!(summary.files.len() >= 4 && summary.files.iter().all(|path| path.exists()));
}
