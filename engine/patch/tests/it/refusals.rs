//! What cannot be rewritten gets a cause and a remedy, and no output.

use rocsys_patch::rewrite::{Error, rewrite};

use crate::files::{PROGRAM, all_ids, link, plan, rewrite_whole, section};

fn refusal(bytes: &[u8]) -> String {
    let (binary, mut output) = (plan(bytes).unwrap(), Vec::new());
    let error = rewrite(&binary, &all_ids(&binary), b"", &mut output).unwrap_err();
    assert!(output.is_empty());
    error.to_string()
}

#[test]
fn a_rewritten_file() {
    let expected = "it is instrumented already; instrument the original file instead";
    let mut copy = rewrite_whole(&PROGRAM);
    assert_eq!(refusal(&copy), expected);
    let mark = section(&copy, ".rocsys.data").end - 1;
    copy[mark] = 0;
    assert_eq!(refusal(&copy), expected);
}

#[test]
fn static_data_beyond_the_reach_of_a_jump() {
    let message = refusal(&link("-shared library.o -Wl,--section-start=.bss=0x7ffffff0"));
    assert!(message.contains("2 GiB") && message.contains("without -o"), "{message}");
}

#[test]
fn a_full_disk() {
    let binary = plan(&PROGRAM).unwrap();
    let result = rewrite(&binary, &all_ids(&binary), b"", &mut &mut [0; 100][..]);
    assert!(matches!(result, Err(Error::Write(_))), "{result:?}");
}
